"""One optimization step, and the state that must survive between steps."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.training.optimizer import learning_rate, make_optimizers
from ShuffleMixerCore.training.planning.plan import Optimization

MAX_GRADIENT_NORM = 2.0


class Trainer:
    def __init__(self, network: nn.Module, loss: nn.Module, settings: Optimization, device: Device) -> None:
        self.network, self.loss = network.to(device.torch_device).train(), loss.to(device.torch_device)
        self.settings, self.device = settings, device
        self.optimizers = make_optimizers(network, settings, device.precision)
        self.scaler = torch.amp.GradScaler(
            device.torch_device.type, enabled=device.precision == torch.float16
        )
        self.norms = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
        shared = torch.distributed.is_available() and torch.distributed.is_initialized()
        self.forward = DistributedDataParallel(network) if shared else network

    def step(self, images: Tensor, truth: Tensor, fraction: float) -> float:
        """Learn from one batch, `fraction` of the way through the run. Returns the loss."""
        for norm in self.norms:
            norm.train(not self.freezes_norms(fraction))
        with self.device.autocast():
            outputs = self.forward(images)
        loss = self.loss(outputs, truth)
        self.network.zero_grad()
        self.scaler.scale(loss).backward()
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        gradient_norm = nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM, foreach=True)
        # Read together, so that the host waits for a GPU once, and then goes on while the optimizers run.
        loss_value, norm_value = torch.stack([loss.detach(), gradient_norm]).tolist()
        # After a float16 overflow, clipping makes every gradient NaN. `scaler.step` would skip only the
        # optimizer whose gradients overflowed, so all are skipped here.
        if math.isfinite(norm_value):
            for optimizer in self.optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = learning_rate(self.settings, fraction)
                optimizer.step()
        self.scaler.update()
        return loss_value

    def freezes_norms(self, fraction: float) -> bool:
        """Batch norm over a few patches differs much from the average that inference uses.

        So a run ends with the norms fixed at that average, and the weights adapt to it.
        """
        return fraction >= 1 - self.settings.frozen_norms

    @torch.no_grad()
    def settle_norms(self, batches: Iterable[Tensor]) -> None:
        """Measure the norms' statistics afresh: their running averages lag behind the weights."""
        with self.device.autocast():
            torch.optim.swa_utils.update_bn(batches, self.network)

    @torch.no_grad()
    def loss_on(self, images: Tensor, truth: Tensor) -> float:
        """The loss as at inference. Changes nothing."""
        self.network.eval()
        with self.device.autocast():
            outputs = self.network(images)
        self.network.train()
        return self.loss(outputs, truth).item()

    def is_finite(self) -> bool:
        return bool(torch.stack([each.isfinite().all() for each in self.network.state_dict().values()]).all())

"""Fine-tuning that keeps what the starting model knew, by holding the network to that model's output.

The labels say which classes a voxel may have. Among those, the starting model says how likely each of its own
is. So it never contradicts a label, and says nothing of a class that it does not have.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.networks.freezing import frozen
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.training.data.cached_case import CachedCase
from ShuffleMixerCore.training.initial import head_of
from ShuffleMixerCore.training.planning.plan import NO_AUGMENTATION, Plan
from ShuffleMixerCore.training.sampling import Sampler
from ShuffleMixerCore.training.segmentation.learning import SegmentationLearning
from ShuffleMixerCore.training.segmentation.sampling import LabelSampler

_TEMPERATURE = 2.0
_UNLIKELY = -1e4  # the logit of a class that the starting model lacks
_FOREGROUND_WEIGHT = 10.0  # of a voxel in a structure, against one in the background
_PROBING_BATCHES = 6
_HEAD_START = -3.0  # a new label's logit against those that it is split from


class DistillingLearning(SegmentationLearning):
    """If any case leaves something unlabeled, a truth is (B, class, X, Y, Z) of the starting model's logits.

    It is minus infinity where the labels rule a class out.
    """

    def __init__(self, start: Model, plan: Plan, device: Device) -> None:
        self._network, self._device = frozen(start.network, device.torch_device, device.precision), device
        outputs = self.inherited_outputs(plan.model, start.card)
        classes = range(plan.model.output_count())
        self._is_old = torch.tensor([each in outputs for each in classes], device=device.torch_device)
        self._sources = torch.tensor([outputs.get(each, 0) for each in classes], device=device.torch_device)

    def sampler(
        self, cases: Sequence[CachedCase], plan: Plan, torch_device: torch.device, rank: int = 0
    ) -> Sampler:
        sampler = _DistillingSampler(cases, plan, torch_device, rank)
        sampler.learning = self
        return sampler

    def loss(self, plan: Plan) -> nn.Module:
        return _DistillingLoss(super().loss(plan), self._is_old, plan.optimization.distillation)

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        """The starting model's, in the order of the new model's classes."""
        with self._device.autocast():
            logits = self._network(images)
        return logits[:, self._sources].float().masked_fill_(~self._is_old.view(-1, 1, 1, 1), _UNLIKELY)

    @torch.no_grad()
    def start_new_outputs(self, network: nn.Module, cases: Sequence[CachedCase], plan: Plan) -> None:
        """A new label starts as what the starting model takes its voxels for, as a tumor for its organ.

        From nothing, most of a short run would pass before it could win a voxel against the trained classes.
        """
        if self._is_old.all():
            return
        settings = replace(plan.optimization, foreground_share=1.0)
        sampler = LabelSampler(cases, Plan(plan.model, settings, NO_AUGMENTATION), self._device.torch_device)
        count = len(self._is_old)
        votes = torch.zeros(count, count, device=self._device.torch_device)
        for images, truth in map(sampler.batch, range(_PROBING_BATCHES)):
            if truth.dtype != torch.bool:
                truth = truth[:, None] == torch.arange(count, device=truth.device).view(-1, 1, 1, 1)
            certain = (truth & (truth.sum(dim=1, keepdim=True) == 1)).float()
            votes += torch.einsum("bnxyz,boxyz->no", certain, self.logits(images).softmax(dim=1))
        weight, bias = head_of(network)
        for new in (each for each in range(count) if not self._is_old[each]):
            likeliest = int(votes[new].argmax())
            weight[new], bias[new] = weight[likeliest], bias[likeliest] + _HEAD_START


class _DistillingSampler(LabelSampler):
    learning: DistillingLearning

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        images, truth = super().batch(step)
        if truth.dtype != torch.bool:
            return images, truth
        return images, self.learning.logits(images).masked_fill_(~truth, -torch.inf)


class _DistillingLoss(nn.Module):
    def __init__(self, of_labels: nn.Module, is_old: Tensor, weight: float) -> None:
        super().__init__()
        self.of_labels, self.is_old, self.weight = of_labels, is_old.view(-1, 1, 1, 1), weight

    def forward(self, logits: Tensor, truth: Tensor) -> Tensor:
        if not truth.is_floating_point():
            return self.of_labels(logits, truth)
        candidates = truth > -torch.inf
        excluded = ~(candidates & self.is_old)
        wanted, found = (
            F.log_softmax(each.float().masked_fill(excluded, _UNLIKELY) / _TEMPERATURE, dim=1)
            for each in (truth, logits)
        )
        shares = wanted.exp()
        divergence = (shares * (wanted - found)).sum(dim=1)
        weights = _FOREGROUND_WEIGHT - (_FOREGROUND_WEIGHT - 1) * shares[:, 0]
        return self.of_labels(logits, candidates) + self.weight * (weights * divergence).mean()

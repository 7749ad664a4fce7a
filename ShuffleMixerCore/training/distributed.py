"""The processes that train together under `torchrun`. Without it there is one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from ShuffleMixerCore.runtime.device import Device, choose_device
from ShuffleMixerCore.runtime.errors import InputError, RunError

T = TypeVar("T")
_TIMEOUT = timedelta(hours=12)  # the others wait while rank zero prepares the data


@dataclass(frozen=True)
class DistributedContext:
    device: Device
    rank: int = 0
    size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def from_rank_zero(self, work: Callable[[], T]) -> T:
        """Only rank zero does `work`. Everyone gets its result, or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.is_rank_zero:
            try:
                outcome = [work()]
            except (InputError, RunError) as error:
                outcome = [error]
        dist.broadcast_object_list(outcome, device=torch.device("cpu"))
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def mean(self, value: float) -> float:
        total = torch.tensor(value, dtype=torch.float64)
        if self.size > 1:
            dist.all_reduce(total)
        return total.item() / self.size


@contextmanager
def distributed_context(device_request: str) -> Iterator[DistributedContext]:
    size = int(os.environ.get("WORLD_SIZE", "1"))
    if size == 1:
        yield DistributedContext(choose_device(device_request))
        return
    # Each process touches only its own GPU, and none may fall back to the CPU while the others do not.
    on_gpus = device_request.startswith("cuda") or (device_request == "auto" and torch.cuda.is_available())
    device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else device_request)
    if on_gpus:
        torch.cuda.set_device(device.torch_device)
    backend = "cpu:gloo,cuda:nccl" if on_gpus and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, timeout=_TIMEOUT)
    yield DistributedContext(device, dist.get_rank(), size)
    # Not after an error: NCCL would wait for the other ranks, which are waiting for this one's gradients.
    # The process ends instead, and torchrun then stops the others.
    dist.destroy_process_group()

"""Batches of random patches from the cached cases."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import torch
from torch import Tensor

from ShuffleMixerCore.training.data.cached_case import CachedCase
from ShuffleMixerCore.training.planning.plan import Plan

_GPU_LOADERS = 4


class Sampler(ABC):
    """A batch depends only on the seed, the step and the rank, so a resumed run sees the same patches."""

    def __init__(
        self, cases: Sequence[CachedCase], plan: Plan, torch_device: torch.device, rank: int = 0
    ) -> None:
        self.cases, self.plan, self.torch_device, self.rank = cases, plan, torch_device, rank
        self._chances = None
        if (weights := plan.optimization.set_weights) and cases:
            sets = np.array([case.set_index for case in cases])
            chances = np.array(weights)[sets] / np.bincount(sets)[sets]
            self._chances = chances / chances.sum()

    @abstractmethod
    def patch(self, case: CachedCase, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """One augmented input (channel, X, Y, Z), and its truth in the form that the task's loss takes."""

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        """The inputs and the truths, each stacked along a new first axis."""
        rng = np.random.default_rng([self.plan.optimization.seed, step, self.rank])
        with torch.autocast(self.torch_device.type, enabled=False):  # 16 bits are too few for coordinates
            patches = [self.patch(self._case(rng), rng) for _ in range(self.plan.optimization.batch)]
        inputs, truths = zip(*patches, strict=True)
        return torch.stack(inputs), torch.stack(truths)

    def _case(self, rng: np.random.Generator) -> CachedCase:
        if self._chances is None:
            return self.cases[int(rng.integers(len(self.cases)))]
        return self.cases[int(rng.choice(len(self.cases), p=self._chances))]

    def batches_from(self, first_step: int) -> Generator[tuple[Tensor, Tensor], None, None]:
        """The batches of all later steps. For a GPU, threads cut them while the network is busy."""
        steps = count(first_step)
        if self.torch_device.type == "cpu":
            # A second thread would start its own OpenMP threads. With more threads than cores, OpenMP
            # sleeps between all operations, and a step takes twice as long.
            yield from map(self.batch, steps)
        with ThreadPoolExecutor(_GPU_LOADERS) as loaders:
            queue = deque(loaders.submit(self.batch, next(steps)) for _ in range(_GPU_LOADERS))
            for step in steps:
                batch = queue.popleft().result()
                queue.append(loaders.submit(self.batch, step))
                yield batch

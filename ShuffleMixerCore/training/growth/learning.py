"""The sampler, the loss and the head of a growth model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ShuffleMixerCore.growth.field import integrate, velocity_from, warp
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.training.augmentation.intensity import vary_intensity
from ShuffleMixerCore.training.augmentation.spatial import deformed_patch
from ShuffleMixerCore.training.data.cached_case import CachedCase
from ShuffleMixerCore.training.planning.plan import Plan
from ShuffleMixerCore.training.sampling import Sampler

# The channels of a cached pair. The first two are the network's input.
EXCESS, BASELINE, MOBILITY, CT, FOLLOW_UP_CT, FOLLOW_UP, COVERED = range(7)
_LESION_WEIGHT, _IMAGE_WEIGHT, _SMOOTHNESS_WEIGHT = 0.5, 2.0, 0.1


class GrowthLearning:
    def sampler(
        self, cases: Sequence[CachedCase], plan: Plan, torch_device: torch.device, rank: int = 0
    ) -> Sampler:
        return PairSampler(cases, plan, torch_device, rank)

    def loss(self, plan: Plan) -> nn.Module:
        return GrowthLoss()

    def initialize_head(self, weight: Tensor, bias: Tensor) -> None:
        """The outputs are corrections to even growth in all directions, so they start near zero."""
        weight.mul_(0.1)
        bias.zero_()

    def inherited_outputs(self, card: ModelCard, source: ModelCard) -> dict[int, int]:
        return {output: output for output in range(card.output_count())}


class PairSampler(Sampler):
    """Batches of inputs (B, 2, X, Y, Z) and truths (B, 7, X, Y, Z) around the baseline hematoma."""

    def patch(self, case: CachedCase, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        points = case.points[0]
        center = (points.mean(axis=0) + points[rng.integers(len(points))]) / 2
        center += rng.uniform(-0.25, 0.25, 3) * self.plan.model.patch_size
        pair, classes, outside = deformed_patch(case, center, self.plan, self.torch_device, rng)
        pair = pair.masked_fill(outside.any(dim=0), 0)
        excess = vary_intensity(pair[EXCESS, None], classes, self.plan, rng)
        inputs = torch.cat([excess, pair[BASELINE, None]])
        if self.plan.augmentation.mirror and rng.random() < 0.5:
            return inputs.flip(1), pair.flip(1)
        return inputs, pair


class GrowthLoss(nn.Module):
    """Soft Dice of the new region and of the warped mask, the warped CT's error, and roughness."""

    def forward(self, outputs: Tensor, truth: Tensor) -> Tensor:
        velocity = velocity_from(outputs, truth)
        mobility, baseline, follow_up = truth[:, MOBILITY], truth[:, BASELINE], truth[:, FOLLOW_UP]
        before = torch.stack([truth[:, CT], baseline], dim=1)
        ct, mask = warp(before, integrate(velocity * mobility[:, None])).unbind(1)
        new = _dice_loss((mask - baseline).relu(), (follow_up - baseline).relu())
        seen = mobility * truth[:, COVERED]
        image = ((ct - truth[:, FOLLOW_UP_CT]).abs() * seen).sum() / seen.sum().clamp(min=1)
        roughness = torch.stack([velocity.diff(dim=axis).square().mean() for axis in (2, 3, 4)]).sum()
        lesion = _dice_loss(mask, follow_up)
        return new + _LESION_WEIGHT * lesion + _IMAGE_WEIGHT * image + _SMOOTHNESS_WEIGHT * roughness


def _dice_loss(predicted: Tensor, true: Tensor) -> Tensor:
    """Per patch. Both masks grow into a voxel from the same side, so they overlap by the smaller share."""
    axes, shared = (1, 2, 3), torch.minimum(predicted, true)
    return (1 - (2 * shared.sum(axes) + 1) / ((predicted + true).sum(axes) + 1)).mean()

"""Masses, cysts and calcifications, painted into the organs of a CT. They keep their organ's label."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ShuffleMixerCore.imaging.tensors import to_device
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.training.augmentation.intensity import blurred
from ShuffleMixerCore.training.augmentation.interpolation import upsampled
from ShuffleMixerCore.training.augmentation.regions import class_sizes, median_within, nth_voxel

_MIN_ORGAN_ML = 20.0  # within the patch
_MIN_RADIUS_MM = 4.0
_LARGEST_RADIUS = 0.85  # of the radius of a ball with the organ's volume
_KINDS = {"dark": 0.5, "cyst": 0.2, "bright": 0.17, "calcified": 0.13}


def with_lesions(image: Tensor, classes: Tensor, card: ModelCard, rng: np.random.Generator) -> Tensor:
    """`image` is (channel, R, A, S), and only a first channel with an intensity window is painted.

    All that depends on the patch's voxels stays in tensors, so that the host never waits for a GPU.
    """
    if (window := card.normalizations[0].intensity_window()) is None:
        return image
    organs_ml = (
        class_sizes(classes.clamp(min=0), len(card.labels) + 1)[1:] * math.prod(card.spacing_mm) / 1000
    )
    chances = organs_ml.sqrt() * (organs_ml >= _MIN_ORGAN_ML)
    if image.is_cpu and not chances.any():  # a GPU paints all the same, and the result is dropped
        return image
    chosen = (chances.cumsum(dim=0)[:-1] <= rng.random() * chances.sum()).sum()
    organ, (low, high) = classes == chosen + 1, window
    largest_mm = _LARGEST_RADIUS * 10 * (organs_ml.take(chosen) * 3 / (4 * np.pi)) ** (1 / 3)
    hu, kind = image[0] * (high - low) + low, str(rng.choice(list(_KINDS), p=list(_KINDS.values())))
    # Partial volume at the organ's surface is left as it is, or a painted edge would give the label away.
    inside = (2 * blurred(organ[None].to(hu))[0] - 1).clamp(min=0)
    level, size = median_within(hu, organ), organ.sum()
    for _ in range(rng.choice((1, 1, 2, 5))):
        radius_mm = _MIN_RADIUS_MM + (largest_mm - _MIN_RADIUS_MM) * rng.random() ** 1.5
        center = nth_voxel(organ, size * int(rng.integers(2**32)) // 2**32)
        depth = _depth(hu, center, [radius_mm / length for length in card.spacing_mm], rng)
        weight = (depth * rng.uniform(3, 12)).clamp(0, 1) * inside
        hu = hu + weight * _change_hu(kind, level, depth, rng)
    painted = ((hu - low) / (high - low)).where(chances.take(chosen) > 0, image[0])
    return torch.cat([painted[None], image[1:]])


def _smooth_noise(like: Tensor, knots: int, rng: np.random.Generator) -> Tensor:
    control = to_device(rng.standard_normal((1, knots, knots, knots)).astype(np.float32), like.device)
    return upsampled(control, like.shape, align_corners=True)[0]


def _depth(
    like: Tensor, center: Sequence[Tensor], radii: Sequence[Tensor], rng: np.random.Generator
) -> Tensor:
    """About 1 at the center of a lumpy ellipsoid, 0 on its surface and negative outside."""
    x, y, z = (
        ((torch.arange(size, device=like.device) - middle) / (radius * rng.uniform(0.75, 1.3))).square()
        for size, middle, radius in zip(like.shape, center, radii, strict=True)
    )
    return 1 - (x[:, None, None] + y[:, None] + z).sqrt() + 0.15 * _smooth_noise(like, 9, rng)


def _change_hu(kind: str, organ_hu: Tensor, depth: Tensor, rng: np.random.Generator) -> Tensor:
    if kind == "cyst":
        return rng.uniform(0, 20) - organ_hu
    texture = _smooth_noise(depth, 20, rng)
    if kind == "calcified":
        return rng.uniform(0, 70) - organ_hu + 300 * (texture - rng.uniform(-0.3, 0.8)).clamp(min=0)
    necrosis = ((depth - rng.uniform(0.2, 0.9)) * 5).clamp(0, 1)
    if kind == "bright":
        solid = organ_hu + rng.uniform(20, 90)
    else:
        solid = 25 + rng.random() * ((organ_hu - 10).clamp(min=30) - 25)
    return solid + necrosis * (rng.uniform(10, 35) - solid) + rng.uniform(0, 18) * texture - organ_hu

"""Masses, cysts and calcifications, painted into the organs of a CT. They keep their organ's label."""

import numpy as np
import torch
from torch import Tensor

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.training.augmentation.intensity import blurred
from ShuffleMixerCore.training.augmentation.interpolation import upsampled

_MIN_ORGAN_ML = 20.0  # within the patch
_MIN_RADIUS_MM = 4.0
_LARGEST_RADIUS = 0.85  # of the radius of a ball with the organ's volume
_KINDS = {"dark": 0.5, "cyst": 0.2, "bright": 0.17, "calcified": 0.13}


def with_lesions(image: Tensor, classes: Tensor, card: ModelCard, rng: np.random.Generator) -> Tensor:
    """`image` is (channel, R, A, S), and only a first channel with an intensity window is painted."""
    window = card.normalizations[0].intensity_window()
    organs_ml = torch.bincount(classes[classes > 0]).cpu().numpy() * np.prod(card.spacing_mm) / 1000
    chances = np.where(organs_ml >= _MIN_ORGAN_ML, np.sqrt(organs_ml), 0)
    if window is None or not chances.any():
        return image
    chosen = int(rng.choice(len(chances), p=chances / chances.sum()))
    organ, (low, high) = classes == chosen, window
    largest_mm = _LARGEST_RADIUS * 10 * np.cbrt(organs_ml[chosen] * 3 / (4 * np.pi))
    hu, kind = image[0] * (high - low) + low, str(rng.choice(list(_KINDS), p=list(_KINDS.values())))
    # Partial volume at the organ's surface is left as it is, or a painted edge would give the label away.
    inside = (2 * blurred(organ[None].to(hu))[0] - 1).clamp(min=0)
    level, voxels = float(hu[organ].median()), organ.nonzero()
    for _ in range(rng.choice((1, 1, 2, 5))):
        radius_mm = _MIN_RADIUS_MM + (largest_mm - _MIN_RADIUS_MM) * rng.random() ** 1.5
        depth = _depth(hu, voxels[rng.integers(len(voxels))], radius_mm / np.array(card.spacing_mm), rng)
        weight = (depth * rng.uniform(3, 12)).clamp(0, 1) * inside
        hu = hu + weight * _change_hu(kind, level, depth, rng)
    return torch.cat([((hu - low) / (high - low))[None], image[1:]])


def _smooth_noise(like: Tensor, knots: int, rng: np.random.Generator) -> Tensor:
    control = torch.from_numpy(rng.standard_normal((1, knots, knots, knots))).to(like)
    return upsampled(control, like.shape, align_corners=True)[0]


def _depth(like: Tensor, center: Tensor, radii: np.ndarray, rng: np.random.Generator) -> Tensor:
    """About 1 at the center of a lumpy ellipsoid, 0 on its surface and negative outside."""
    x, y, z = (
        ((torch.arange(size).to(like) - middle) / (radius * rng.uniform(0.75, 1.3))).square()
        for size, middle, radius in zip(like.shape, center, radii.tolist(), strict=True)
    )
    return 1 - (x[:, None, None] + y[:, None] + z).sqrt() + 0.15 * _smooth_noise(like, 9, rng)


def _change_hu(kind: str, organ_hu: float, depth: Tensor, rng: np.random.Generator) -> Tensor | float:
    if kind == "cyst":
        return rng.uniform(0, 20) - organ_hu
    texture = _smooth_noise(depth, 20, rng)
    if kind == "calcified":
        return rng.uniform(0, 70) - organ_hu + 300 * (texture - rng.uniform(-0.3, 0.8)).clamp(min=0)
    necrosis = ((depth - rng.uniform(0.2, 0.9)) * 5).clamp(0, 1)
    solid = organ_hu + rng.uniform(20, 90) if kind == "bright" else rng.uniform(25, max(organ_hu - 10, 30))
    return solid + necrosis * (rng.uniform(10, 35) - solid) + rng.uniform(0, 18) * texture - organ_hu

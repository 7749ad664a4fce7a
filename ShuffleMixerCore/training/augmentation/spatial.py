"""Cutting a rotated, scaled and elastically deformed patch from a cached case."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torch import Tensor

from ShuffleMixerCore.imaging.tensors import to_device
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.training.augmentation.interpolation import upsampled
from ShuffleMixerCore.training.data.cached_case import CachedCase
from ShuffleMixerCore.training.planning.plan import Plan

_CONTROL_POINTS = 5  # per axis; the patch's grid is interpolated between them
_THINNEST_SLAB = 0.2  # of the patch


def deformed_patch(
    case: CachedCase, center: np.ndarray, plan: Plan, torch_device: torch.device, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """The image (channel, X, Y, Z) and the classes (X, Y, Z) around `center`, which is in voxels.

    The third tensor, (3, X, Y, Z), says along which axes a voxel lies outside the scan. Such a voxel
    repeats the scan's border.
    """
    points, classes = center + _control_offsets(plan, rng), case.classes
    if plan.augmentation.in_plane:
        points[..., 2] -= points[0, 0, 0, 2] - points[0, 0, 0, 2].round()
    shape = np.array(classes.shape)
    low = np.clip(np.floor(points.min(axis=(0, 1, 2))), 0, shape - 1).astype(int)
    high = np.clip(np.ceil(points.max(axis=(0, 1, 2))), 0, shape - 1).astype(int) + 1
    box = tuple(map(slice, low, high))

    def tensor(array: np.ndarray) -> Tensor:
        return to_device(array, torch_device).float()

    # grid_sample takes coordinates from -1 to 1 across the box, with the last axis first.
    control = tensor(np.moveaxis(((points - low + 0.5) * 2 / (high - low) - 1)[..., ::-1], -1, 0))
    grid = upsampled(control, plan.model.patch_size, align_corners=True)
    # On a CPU, grid_sample spreads only a batch over the threads. So each slice is one item of a batch.
    slices = grid.movedim(0, -1)[:, None]

    def sample(block: np.ndarray, mode: str) -> Tensor:
        repeated = tensor(block).expand(len(slices), *block.shape)
        return F.grid_sample(repeated, slices, mode, "border", align_corners=False)[:, :, 0].transpose(0, 1)

    image = sample(case.image[:, *box], "bilinear")
    return image, sample(classes[None, *box], "nearest")[0].long(), (grid.abs() > 1).flip(0)


def beyond_slab(card: ModelCard, rng: np.random.Generator) -> np.ndarray:
    """bool (Z): the slices that a short scan leaves empty. As at inference, it lies in the patch's middle."""
    edge = card.patch_size[2]
    gap = int(rng.uniform(0, 1 - _THINNEST_SLAB) * edge)
    slices = np.arange(edge)
    return (slices < gap // 2) | (slices >= edge - (gap + 1) // 2)


def _control_offsets(plan: Plan, rng: np.random.Generator) -> np.ndarray:
    """The control points (N, N, N, 3) in voxels from the patch's center."""
    card, augmentation = plan.model, plan.augmentation
    lines = [np.linspace(-1, 1, _CONTROL_POINTS) * (edge - 1) / 2 for edge in card.patch_size]
    offsets = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    strength = min(1, rng.uniform(0, 2))
    angles = rng.uniform(-1, 1, 3) * augmentation.rotation_degrees * strength
    scales = (1 + augmentation.scaling) ** (rng.uniform(-1, 1) + rng.uniform(-0.5, 0.5, 3))
    elastic = rng.normal(size=offsets.shape) * augmentation.elastic_voxels * strength
    if augmentation.in_plane:
        angles[:2], scales[2], elastic = 0, 1, elastic[:, :, :1] * (1, 1, 0)
    rotation = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    return (offsets * card.spacing_mm * scales) @ rotation.T / card.spacing_mm + elastic

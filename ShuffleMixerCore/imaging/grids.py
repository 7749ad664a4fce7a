"""Boxes and distances on a scan's own grid, in mm."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ShuffleMixerCore.imaging.resampling import bounding_box
from ShuffleMixerCore.imaging.volume import Volume

Box = tuple[slice, ...]


def box_around(mask: np.ndarray, spacing: np.ndarray, margin_mm: float) -> Box:
    margins = np.ceil(margin_mm / spacing).astype(int).tolist()
    return tuple(
        slice(max(part.start - margin, 0), min(part.stop + margin, size))
        for part, margin, size in zip(bounding_box(mask), margins, mask.shape, strict=True)
    )


def shared_box(first: Box, second: Box) -> Box:
    return tuple(
        slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True)
    )


def affine_of_box(affine: np.ndarray, box: Box) -> np.ndarray:
    moved = affine.astype(float)
    moved[:, 3] = affine @ [*(part.start for part in box), 1]
    return moved


def cropped(volume: Volume, box: Box) -> Volume:
    return Volume(volume.voxels[box], affine_of_box(volume.affine, box), volume.name)


def placed(block: np.ndarray, box: Box, shape: Sequence[int]) -> np.ndarray:
    """The inverse of cropping to `box`: an array of `shape` with `block` in the box and zeros elsewhere."""
    whole = np.zeros((*shape, *block.shape[3:]), block.dtype, order="F")
    whole[box] = block
    return whole


def shape_at(volume: Volume, spacing_mm: float, refine: bool = False) -> tuple[int, ...]:
    """The shape that spans the volume at this spacing. Coarser axes stay as they are, unless `refine`."""
    shape = np.maximum(np.round(volume.spacing * volume.voxels.shape / spacing_mm + 1e-3), 2).astype(int)
    return tuple((shape if refine else np.minimum(shape, volume.voxels.shape)).tolist())


def affine_at(volume: Volume, shape: Sequence[int]) -> np.ndarray:
    """The affine of the volume once it is resized to `shape`."""
    scale = np.divide(volume.voxels.shape, shape)
    to_own = np.diag([*scale, 1])
    to_own[:3, 3] = (scale - 1) / 2
    return volume.affine @ to_own


def distance_to(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """From each voxel to the nearest one of `mask`, in mm. Infinite when the mask is empty."""
    if not mask.any():
        return np.full(mask.shape, np.inf, np.float32)
    return ndimage.distance_transform_edt(~mask, spacing).astype(np.float32)

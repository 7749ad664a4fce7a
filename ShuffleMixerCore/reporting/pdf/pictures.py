"""Pictures of a scan's planes in patient space, with outlines, as radiologists view them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from contourpy import contour_generator
from PIL import Image
from scipy import ndimage

from ShuffleMixerCore.imaging.masks import Mask
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.reporting.measurements import Line, Point

View = Literal["axial", "coronal", "sagittal"]
Color = tuple[int, int, int]

# The directions in RAS of a picture's right and bottom, and the letters at its left, right, top and bottom.
_VIEWS: dict[View, tuple[Point, Point, str]] = {
    "axial": ((-1, 0, 0), (0, -1, 0), "RLAP"),
    "coronal": ((-1, 0, 0), (0, 0, -1), "RLSI"),
    "sagittal": ((0, -1, 0), (0, 0, -1), "APSI"),
}
_PIXELS = 420
_TINT = 0.6
_SOFT_TISSUE_HU, _BRAIN_HU, _LUNG_HU = (-160.0, 240.0), (-10.0, 100.0), (-1000.0, 200.0)
_BONE_HU, _AIR_HU = 300.0, -300.0
_RAYS, _RAY_MM = np.linspace(0, 2 * np.pi, 32, endpoint=False), np.arange(0, 200, 0.5)
_MIN_BONY_RAYS = 0.7  # the others may leave through an orbit or a craniectomy
_MIN_MEAN_RAY_MM = 20.0  # the spinal canal and marrow are enclosed more tightly
_SAMPLED_VOXELS = 20_000


class Outline(NamedTuple):
    mask: Mask
    color: Color
    filled: bool = False


class Field(NamedTuple):
    """The cube of patient space that pictures show."""

    center: Point
    size_mm: float


@dataclass(frozen=True)
class Picture:
    """Square. The points (n, 2) of `outlines` and `lines` run from 0 to 1, to the right and down."""

    image: Image.Image
    outlines: tuple[tuple[Color, np.ndarray], ...]
    lines: tuple[np.ndarray, ...]
    sides: str
    size_mm: float
    caption: str


def slice_picture(
    scan: Volume,
    view: View,
    through: Point,
    field: Field,
    intensity_window: tuple[float, float],
    outlines: Sequence[Outline],
    caption: str,
    lines: Sequence[Line] = (),
) -> Picture:
    right, down, sides = _VIEWS[view]
    axes = np.array([right, down], float)
    normal = np.cross(*axes)
    center = field.center + normal * (normal @ np.subtract(through, field.center))
    plane = np.eye(4)  # from (row, column, 0, 1) to RAS
    plane[:3, :3] = np.column_stack([*axes[::-1], normal]) * field.size_mm / _PIXELS
    plane[:3, 3] = center - plane[:3, :2].sum(axis=1) * (_PIXELS - 1) / 2
    low, high = intensity_window
    gray = _sampled(scan.voxels, scan.affine, plane, "nearest")
    covered = _sampled(np.broadcast_to(np.uint8(1), scan.voxels.shape), scan.affine, plane) >= 0.5
    pixels = np.repeat(np.nan_to_num(covered * (gray - low) / (high - low)).clip(0, 1)[..., None] * 255, 3, 2)
    drawn = []
    for mask, color, filled in outlines:
        if mask.count and _crosses(mask, center, normal):
            share = _sampled(mask.voxels.view(np.uint8), mask.affine, plane)
            if filled:
                pixels[share >= 0.5] += _TINT * (color - pixels[share >= 0.5])
            drawn += [
                (color, (np.asarray(line) + 0.5) / _PIXELS)
                for line in contour_generator(z=share).lines(0.499)
            ]
    measured = tuple((np.array(line) - center) @ axes.T / field.size_mm + 0.5 for line in lines)
    image = Image.fromarray(pixels.round().astype(np.uint8))
    return Picture(image, tuple(drawn), measured, sides, field.size_mm, caption)


def field_around(masks: Sequence[Mask], scan: Volume, min_mm: float) -> Field:
    """The masks with their surroundings. Along an axis where the scan is no larger, all of the scan."""
    corners = np.concatenate([mask.corners_ras_mm() for mask in masks if mask.count])
    whole = Mask(np.broadcast_to(True, scan.voxels.shape), scan.affine).corners_ras_mm()
    size = min(max(1.2 * np.ptp(corners, axis=0).max(), min_mm), np.ptp(whole, axis=0).max())
    half = np.minimum(size, np.ptp(whole, axis=0)) / 2
    center = (corners.min(axis=0) + corners.max(axis=0)) / 2
    right, anterior, superior = center.clip(whole.min(axis=0) + half, whole.max(axis=0) - half).tolist()
    return Field((right, anterior, superior), float(size))


def fullest_point(masks: Sequence[Mask]) -> Point:
    """Where the three planes cross that show the most of the masks, each relative to its largest section."""
    spans = []
    for mask in filter(lambda mask: mask.count, masks):
        indices = np.flatnonzero(mask.voxels.T)[:: mask.count // _SAMPLED_VOXELS + 1]
        points = mask.affine[:3, :3] @ np.unravel_index(indices, mask.voxels.shape[::-1])[::-1]
        spans.append((np.sort(points + mask.affine[:3, 3:]), np.abs(mask.affine[:3, :3]).sum(axis=1) / 2))
    point = []
    for axis in range(3):
        places = np.unique(
            np.concatenate([points[axis, :: points.shape[1] // 200 + 1] for points, _ in spans])
        )
        fullness = np.zeros(len(places))
        for points, reach in spans:
            below, above = (np.searchsorted(points[axis], places + side * reach[axis]) for side in (-1, 1))
            fullness += np.sqrt((above - below) / (above - below).max())
        best = places[fullness == fullness.max()]
        point.append(float(best[len(best) // 2]))
    return point[0], point[1], point[2]


def intensity_window(scan: Volume, is_ct: bool, through: Point, masks: Sequence[Mask]) -> tuple[float, float]:
    """For CT, a brain window if `through` lies in a skull, and else that for lung or for soft tissue.

    For any other scan, the window also spans the `masks`, so that an enhancing tumor is not plain white.
    """
    sample = scan.voxels[::2, ::2, ::2] if scan.voxels.size < 10**7 else scan.voxels[::5, ::5, ::5]
    sample = sample[np.isfinite(sample)].astype(np.float32)
    low, high = np.percentile(sample, (0.5, 99.95)).tolist() if sample.size else (0.0, 1.0)
    inner = [
        values[:: values.size // _SAMPLED_VOXELS + 1].astype(float)
        for box, inside in (mask.within(scan) for mask in masks)
        if (values := scan.voxels[box][inside]).size
    ]
    if is_ct:
        if inner and np.median([np.median(values) for values in inner]) < _AIR_HU:
            usual = _LUNG_HU
        else:
            usual = _BRAIN_HU if _lies_in_skull(scan, through, min(_BONE_HU, high)) else _SOFT_TISSUE_HU
        low, high = (max(low, usual[0]), min(high, usual[1])) if low < 0 < high else usual
    else:
        high = max([high, *(float(np.nanpercentile(values, 99)) for values in inner)])
    return low, high if high > low else low + 1


def _lies_in_skull(scan: Volume, point: Point, bone_hu: float) -> bool:
    """Whether most rays from the point, on its axial plane, meet bone before they meet air."""
    directions = np.column_stack([np.cos(_RAYS), np.sin(_RAYS), np.zeros_like(_RAYS)])
    to_voxels = np.linalg.inv(scan.affine)
    places = (point + directions[:, None] * _RAY_MM[:, None]) @ to_voxels[:3, :3].T + to_voxels[:3, 3]
    indices = places.round().astype(int).clip(0, np.subtract(scan.voxels.shape, 1))
    values = scan.voxels[tuple(np.moveaxis(indices, -1, 0))]
    ends = ((values >= bone_hu) | (values < _AIR_HU)).argmax(axis=1)
    is_bone = values[np.arange(len(ends)), ends] >= bone_hu
    return bool(is_bone.mean() >= _MIN_BONY_RAYS and _RAY_MM[ends[is_bone]].mean() >= _MIN_MEAN_RAY_MM)


def _sampled(
    voxels: np.ndarray, affine: np.ndarray, plane: np.ndarray, mode: str = "grid-constant"
) -> np.ndarray:
    to_voxels, shape = np.linalg.solve(affine, plane), (_PIXELS, _PIXELS, 1)
    voxels = voxels.astype(np.float32) if voxels.dtype == np.float16 else voxels
    return ndimage.affine_transform(voxels, to_voxels, 0, shape, np.float32, 1, mode)[..., 0]


def _crosses(mask: Mask, point: np.ndarray, normal: np.ndarray) -> bool:
    depths = (mask.corners_ras_mm() - point) @ normal
    return bool(depths.min() <= 0 <= depths.max())

"""How well registered channels fit inside the body, as they are and mirrored left to right.

The surface is left out, since registration fits it to a mirror image or another patient nearly as well.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ShuffleMixerCore.imaging.grids import distance_to
from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.segmentation.checks.alignment import edge_field
from ShuffleMixerCore.segmentation.checks.body import tissue_of

_DEPTH_MM = 22  # under the scalp and the skull
_CLOSING_MM = 5
_MIN_VOXELS = 2000


class EdgeFit(NamedTuple):
    """The correlation of two channels' edges, `plain` and with one of the two `mirrored`."""

    plain: float
    mirrored: float


class _Edges(NamedTuple):
    """For each of N voxels inside the body, the edge `field` (6, N), and whether the scan `shows` it."""

    field: np.ndarray
    shows: np.ndarray


def edge_fits(first: Volume, others: list[Volume]) -> list[EdgeFit | None]:
    """`others` lie on the grid of `first`. None where the two have too little in common to tell."""
    from ShuffleMixerCore.preprocessing.registration import register  # no other check needs SimpleITK

    axis, inside = Orientation.of(first.affine).axes[0], _interior(first)
    try:
        moved, _ = register(
            {"first": first, "flipped": first.with_voxels(np.flip(first.voxels, axis))}, SILENT
        )
    except InputError:  # nothing in it is symmetric, so no mirrored channel would have fitted
        return [None] * len(others)

    def with_mirror_image(sample: Volume) -> list[_Edges]:
        flipped = Volume(np.flip(sample.voxels, axis), moved["flipped"].affine)
        return [
            _Edges(edge_field(each)[:, inside], ndimage.minimum_filter(each.voxels != 0, 3)[inside])
            for each in (sample, first.with_voxels(onto_grid(flipped, first, 0)[0]))
        ]

    first_edges = with_mirror_image(first)
    return [_fit([*first_edges, *with_mirror_image(other)]) for other in others]


def _interior(sample: Volume) -> np.ndarray:
    body = ndimage.gaussian_filter(tissue_of(sample).astype(np.float32), _CLOSING_MM / sample.spacing) > 0.5
    # Slice by slice, since a cavity may be open where the scan ends.
    for axial in np.moveaxis(body, Orientation.of(sample.affine).axes[2], 0):
        axial[:] = ndimage.binary_fill_holes(axial)
    depth = distance_to(~body, sample.spacing)
    return depth > min(_DEPTH_MM, depth.max() / 3)


def _fit(edges: list[_Edges]) -> EdgeFit | None:
    """`edges` are of the first channel, its mirror image, the other channel and its mirror image."""
    common = np.all([each.shows for each in edges], axis=0)
    if common.sum() < _MIN_VOXELS:
        return None
    fields = np.stack([each.field[:, common] for each in edges])
    fields = (fields - fields.mean(axis=2, keepdims=True)).reshape(len(edges), -1)
    lengths = np.linalg.norm(fields, axis=1, keepdims=True)
    if not lengths.all():
        return None
    fits = ((fields / lengths) @ (fields / lengths).T).clip(0)
    # Interpolation smooths, which raises a fit. So both products hold one mirror image of each volume.
    return EdgeFit(float(np.sqrt(fits[0, 2] * fits[1, 3])), float(np.sqrt(fits[1, 2] * fits[0, 3])))

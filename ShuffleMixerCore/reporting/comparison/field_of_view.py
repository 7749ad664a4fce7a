"""Which places a scan shows."""

import numpy as np

from ShuffleMixerCore.imaging.masks import Mask
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.segmentation.checks.body import subsampled

_MAX_POINTS = 20_000
_MIN_ZEROS = 0.1  # of a scan that was masked or padded with 0


class FieldOfView:
    """A place is shown if it lies on the scan's grid, and not in its padding.

    A scan that was resliced, or a CT's circle, is padded with the scan's lowest value or with 0.
    """

    def __init__(self, scan: Volume) -> None:
        self._scan = scan
        sample = subsampled(scan).voxels
        corners = scan.voxels[np.ix_(*[(0, -1)] * 3)]
        has_zeros = bool((sample == 0).mean() >= _MIN_ZEROS)
        lowest = [value for value in np.unique(corners) if value <= np.nanmin(sample)]
        self._padding = [*lowest, 0] if has_zeros else lowest

    def shows(self, points: np.ndarray) -> np.ndarray:
        """For each of the points (N, 3) in RAS."""
        values, on_grid = values_at(self._scan.voxels, self._scan.affine, points)
        return on_grid & ~np.isin(values, self._padding) & np.isfinite(values)

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Whether they lie on its grid. In a stripped scan, the padding begins right at the brain."""
        return values_at(self._scan.voxels, self._scan.affine, points)[1]


def values_at(voxels: np.ndarray, affine: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest voxel's value for each point, and whether the point lies on the grid."""
    indices = np.rint(transformed(points, np.linalg.inv(affine))).astype(int)
    clipped = indices.clip(0, np.subtract(voxels.shape, 1))
    return voxels[tuple(clipped.T)], (indices == clipped).all(axis=1)


def points_of(mask: Mask, at_most: int | None = _MAX_POINTS) -> np.ndarray:
    """The centers (N, 3) of its voxels in RAS, or of a random sample of them."""
    indices = np.flatnonzero(mask.voxels.T)
    if at_most and len(indices) > at_most:
        indices = np.random.default_rng(0).choice(indices, at_most)
    return transformed(np.column_stack(np.unravel_index(indices, mask.voxels.shape[::-1])[::-1]), mask.affine)


def transformed(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]

"""Voxels under parent transforms that may warp, as Slicer gives a CT with gantry tilt or uneven gaps.

A warp is only sampled here. Resampling a whole scan would hold the window, so the worker does that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ShuffleMixerCore.imaging.limits import check_size

from .Scans import Scan, matrixOf, shifted

_FIT_SAMPLES = (96, 9, 9)  # along K, J and I
_LINEAR_WITHIN_MM = 0.01
_LATTICE_MM = (2, 8, 8)  # finest along K, where uneven gaps put kinks into the warp
_THINNEST_PERCENTILE = 10  # one thin slice does not set the spacing
_SPLIT_MM, _MAX_SPLIT_SLICES = 1, 200


@dataclass(frozen=True)
class Resampling:
    """Where the voxels of a regular grid lie in a warped array. The axes are in the order K, J, I."""

    ijkToRas: np.ndarray
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    indices: np.ndarray  # (K, J, I, 3): the array's index at every `steps`-th voxel of the grid


def transformedPoints(transform: Any, points: np.ndarray) -> np.ndarray:
    """`points` is (..., 3)."""
    before, after = vtk.vtkPoints(), vtk.vtkPoints()
    before.SetData(numpy_to_vtk(points.reshape(-1, 3), deep=True))
    after.SetDataTypeToDouble()
    transform.TransformPoints(before, after)
    return vtk_to_numpy(after.GetData()).reshape(points.shape).copy()


def regularGrid(scan: Scan, transform: Any) -> np.ndarray:
    """The IJK to RAS matrix of a grid that follows the transformed scan, and keeps its thinnest slices."""
    ijkToRas, isExact = _fitted(scan, transform)
    if not isExact:
        slices = np.outer(np.arange(len(scan.voxels)), (0, 0, 1))
        middles = slices + np.array([*scan.voxels.shape[:0:-1], 0]) // 2
        places = transformedPoints(transform, _applied(scan.ijkToRas, middles))
        depths = _applied(np.linalg.inv(ijkToRas), places)[:, 2]
        extent = depths[-1] - depths[0]
        ijkToRas = shifted(ijkToRas, (0, 0, depths[0]))
        thinnest = np.percentile(np.abs(np.diff(depths)), _THINNEST_PERCENTILE)
        # Thick slices are split, since each end of a structure is rounded to a whole slice of the grid.
        split = min(abs(extent) * np.linalg.norm(ijkToRas[:3, 2]) / _SPLIT_MM, _MAX_SPLIT_SLICES)
        ijkToRas[:, 2] *= extent / round(max(1, split, extent / max(thinnest, 0.1)))
    return ijkToRas


def matrixWithin(scan: Scan, transform: Any) -> np.ndarray | None:
    """The transform as a matrix if it is linear throughout the scan, as the correction of a tilt is."""
    if (matrix := matrixOf(transform)) is not None:
        return matrix
    ijkToRas, isExact = _fitted(scan, transform)
    return ijkToRas @ np.linalg.inv(scan.ijkToRas) if isExact else None


def resamplingOf(scan: Scan, transform: Any, grid: np.ndarray, name: str) -> Resampling:
    """Onto the part of the grid with the IJK to RAS matrix `grid` that the transformed voxels reach."""
    faces = _lattice([(-0.5, size - 0.5) for size in scan.voxels.shape])
    reached = _applied(np.linalg.inv(grid), transformedPoints(transform, _applied(scan.ijkToRas, faces)))
    start, stop = np.floor(reached.min(axis=0) + 0.99), np.floor(reached.max(axis=0) + 1.01)
    shape = np.maximum(stop - start, 1).astype(int)[::-1]
    ijkToRas, spacing = shifted(grid, start), np.linalg.norm(grid[:3, :3], axis=0)[::-1]
    check_size(shape.tolist(), spacing, name)
    steps = np.maximum(_LATTICE_MM // spacing, 1).astype(int)
    axes = [np.arange(0, size + step, step) for size, step in zip(shape, steps, strict=True)]
    nodes = np.stack(np.meshgrid(*axes, indexing="ij")[::-1], axis=-1)
    sources = transformedPoints(transform.GetInverse(), _applied(ijkToRas, nodes))
    indices = _applied(np.linalg.inv(scan.ijkToRas), sources)[..., ::-1]
    return Resampling(ijkToRas, tuple(shape.tolist()), tuple(steps.tolist()), indices)


def _fitted(scan: Scan, transform: Any) -> tuple[np.ndarray, bool]:
    """The matrix that comes closest to the transformed voxels, and whether it is exact, as for a tilt."""
    if (matrix := matrixOf(transform)) is not None:
        return matrix @ scan.ijkToRas, True
    # Slicer's correction of a tilt holds only up to the centers of the first and the last slice.
    indices = _lattice([(0, size - 1) for size in scan.voxels.shape])
    places = transformedPoints(transform, _applied(scan.ijkToRas, indices))
    ijkToRas = np.eye(4)
    ijkToRas[:3] = np.linalg.lstsq(np.pad(indices, ((0, 0), (0, 1)), constant_values=1), places, None)[0].T
    return ijkToRas, bool(np.abs(_applied(ijkToRas, indices) - places).max() < _LINEAR_WITHIN_MM)


def _lattice(ranges: list[tuple[float, float]]) -> np.ndarray:
    """Points (I, J, K) that fill the ranges along K, J and I."""
    axes = [np.linspace(*ends, count) for ends, count in zip(ranges, _FIT_SAMPLES, strict=True)]
    return np.stack(np.meshgrid(*axes, indexing="ij")[::-1], axis=-1).reshape(-1, 3)


def _applied(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]

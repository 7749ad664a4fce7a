"""Resampling an array that Slicer shows under a warping transform."""

import numpy as np
from scipy import ndimage


def resampled(
    voxels: np.ndarray, indices: np.ndarray, steps: tuple[int, ...], shape: tuple[int, ...]
) -> np.ndarray:
    """`indices` (K, J, I, 3) holds the index into `voxels` of every `steps`-th voxel of the result.

    Each takes the nearest voxel, so that a segment keeps the intensities that it was drawn on. Outside the
    array lies its lowest value.
    """
    is_mask = voxels.dtype == bool
    source = voxels.view(np.uint8) if is_mask else voxels
    result, outside = np.empty(shape, source.dtype), 0 if is_mask else np.nanmin(voxels)
    along_k, along_j, along_i = map(_weights, shape, steps, indices.shape)
    last = np.reshape(voxels.shape, (3, 1, 1)) - 0.5
    for k, weights in enumerate(along_k):
        at = along_j @ np.tensordot(weights, indices, 1).transpose(2, 0, 1) @ along_i.T
        ndimage.map_coordinates(source, at, result[k], order=0, mode="nearest")
        result[k][((at < -0.5) | (at >= last)).any(axis=0)] = outside
    return result.view(voxels.dtype)


def _weights(size: int, step: int, samples: int) -> np.ndarray:
    """(size, samples): linear interpolation between samples that lie `step` apart."""
    return np.maximum(1 - np.abs(np.arange(size)[:, None] / step - np.arange(samples)), 0)

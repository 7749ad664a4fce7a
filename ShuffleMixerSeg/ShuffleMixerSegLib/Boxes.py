"""The bounding box of each label in an array, fast enough for the application's own thread."""

import zlib

import numpy as np

Box = tuple[slice, ...]

_SLICES_AT_ONCE = 8
_REMEMBERED = 32
_known: dict[object, dict[int, Box]] = {}


def rememberedBoxes(labels: np.ndarray) -> dict[int, Box]:
    """For a contiguous array. It is recognized by its content, since a script may edit it unannounced."""
    key = (labels.shape, labels.dtype, zlib.crc32(labels.data))
    if key not in _known:
        if len(_known) == _REMEMBERED:
            _known.clear()
        _known[key] = labelBoxes(labels)
    return _known[key]


def labelBoxes(labels: np.ndarray) -> dict[int, Box]:
    """By positive value, for a (K, J, I) array. Looks at runs of equal voxels, which are few in a mask."""
    found: dict[int, list[np.ndarray]] = {}
    for first in range(0, len(labels), _SLICES_AT_ONCE):
        slab = labels[first : first + _SLICES_AT_ONCE]
        isStart = np.ones(slab.shape, bool)
        np.not_equal(slab[..., 1:], slab[..., :-1], out=isStart[..., 1:])
        starts = np.flatnonzero(isStart)
        lasts = np.append(starts[1:], slab.size) - 1
        values = slab.ravel()[starts]
        for value in np.unique(values[values > 0]):
            runs = np.flatnonzero(values == value)
            ends = np.array(np.unravel_index(np.append(starts[runs], lasts[runs]), slab.shape))
            ends[0] += first
            found.setdefault(int(value), []).extend([ends.min(axis=1), ends.max(axis=1)])
    return {
        value: tuple(map(slice, np.min(corners, axis=0).tolist(), (np.max(corners, axis=0) + 1).tolist()))
        for value, corners in found.items()
    }

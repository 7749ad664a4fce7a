"""Measures of label maps."""

from collections import Counter

import numpy as np


def count_values(labels: np.ndarray) -> dict[int, int]:
    """The voxels of each value in an unsigned label map, counted slice by slice to spare memory."""
    counts: Counter[int] = Counter()
    for plane in labels.T if labels.flags.f_contiguous else labels:
        found = np.bincount(plane[plane != 0], minlength=1)
        found[0] = plane.size - found.sum()
        counts.update({int(value): int(found[value]) for value in np.flatnonzero(found)})
    return dict(counts)

"""From scores at the model's spacing to labels on the scan's own grid."""

from collections.abc import Sequence

import numpy as np

from ShuffleMixerCore.imaging.resampling import apply_weights, axis_weights, bounding_box, slabs, support
from ShuffleMixerCore.runtime.progress import SILENT, Progress


def restore_labels(
    scores: np.ndarray, values: Sequence[int], shape: Sequence[int], progress: Progress = SILENT
) -> np.ndarray:
    """The label whose interpolated score is highest at each voxel of `shape`.

    `scores` is (class, i, j, k), sums to 1 over the classes and has the background first; `values` are
    the other classes' label values. One score of one slab exists at a time, and only in the box where it
    can win: a winner has at least the mean score, and so has one of the voxels it is interpolated from.
    """
    labels = np.zeros(shape, np.min_scalar_type(max(values)), order="F")
    along_i, along_j, along_k = map(axis_weights, scores.shape[1:], shape)
    for slab in slabs(scores.shape[1:], shape, progress):
        source = support(along_k[slab].any(axis=0))
        weights, best = (along_i, along_j, along_k[slab, source]), None
        for value, score in zip(values, scores[1:, :, :, source], strict=True):
            contending = score >= 0.99 / len(scores)
            if not contending.any():
                continue
            if best is None:
                best = apply_weights(scores[0, :, :, source], weights)
            box = [
                support(w[:, part].any(axis=1))
                for w, part in zip(weights, bounding_box(contending), strict=True)
            ]
            needed = [support(w[part].any(axis=0)) for w, part in zip(weights, box, strict=True)]
            fine = apply_weights(
                score[*needed], [w[a, b] for w, a, b in zip(weights, box, needed, strict=True)]
            )
            np.copyto(labels[:, :, slab][*box], value, where=fine > best[*box])
            np.maximum(best[*box], fine, out=best[*box])
    return labels

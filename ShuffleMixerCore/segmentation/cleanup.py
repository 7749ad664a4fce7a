"""Removing stray pieces of the structures that a body has only one of."""

import numpy as np
from scipy import ndimage

from ShuffleMixerCore.imaging.resampling import bounding_box
from ShuffleMixerCore.models.card import ModelCard

_REACH_MM = 6.0  # pieces up to twice this far apart count as one, since thin vessels come out broken


def remove_strays(scores: np.ndarray, card: ModelCard) -> None:
    """In place on (class, R, A, S). Away from its main part, a `single` label yields to background."""
    winners = scores.argmax(axis=0)
    size = [2 * max(round(_REACH_MM / spacing), 1) + 1 for spacing in card.spacing_mm]
    for index, label in enumerate(card.labels, 1):
        if not label.single:
            continue
        own, main = winners == index, np.zeros(winners.shape, bool)
        if own.any():
            box = tuple(
                slice(max(part.start - margin, 0), part.stop + margin)
                for part, margin in zip(bounding_box(own), size, strict=True)
            )
            parts, _ = ndimage.label(ndimage.maximum_filter(own[box], size))
            weights = np.bincount(parts[own[box]], scores[index][box][own[box]])
            main[box] = parts == weights.argmax()
        scores[0] += np.where(main, 0, scores[index])
        scores[index] *= main

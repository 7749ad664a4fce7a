"""Where the sliding windows lie, and how much each counts."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

Quality = Literal["fast", "standard", "best"]
OVERLAPS: dict[Quality, float] = {"fast": 0.25, "standard": 0.5, "best": 0.7}
_SIGMA = 1 / 8  # of the window's edge


class Span(NamedTuple):
    """A window's place along one axis. At each voxel, the weights of all spans sum to 1."""

    place: slice
    weights: np.ndarray


def spans(size: int, window: int, overlap: float) -> list[Span]:
    """Evenly spread windows with Gaussian weights. `size` is at least `window`."""
    count = math.ceil((size - window) / (window * (1 - overlap))) + 1
    places = [
        slice(start, start + window) for start in np.linspace(0, size - window, count).round().astype(int)
    ]
    bell = np.exp(-0.5 * ((np.arange(window) - (window - 1) / 2) / (window * _SIGMA)) ** 2)
    total = np.zeros(size)
    for place in places:
        total[place] += bell
    return [Span(place, (bell / total[place]).astype(np.float32)) for place in places]


def tiles(shape: Sequence[int], window: int, overlap: float) -> list[tuple[Span, ...]]:
    """The windows form a grid, so the products of their spans' weights sum to 1 as well."""
    return list(product(*(spans(max(size, window), window, overlap) for size in shape)))

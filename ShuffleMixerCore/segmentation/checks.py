"""Input that a model would turn into a plausible but meaningless mask."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard


def objections(volumes: Mapping[str, Volume], card: ModelCard) -> list[str]:
    """Each names the volume, the cause and the remedy."""
    found = [
        f"{first.name} is given as {a}, but has the same voxels as {second.name}, given as {b}. "
        "Give each channel its own sequence."
        for (a, first), (b, second) in combinations(volumes.items(), 2)
        if np.array_equal(first.voxels, second.voxels)
    ]
    if card.modality == "CT" and card.normalization.method == "window" and card.normalization.low < 0:
        found += [
            f"{volume.name} has no negative values, so it is not a CT in Hounsfield units, which the model "
            f"{card.name} needs. Choose a CT as the scanner stored it, or another model."
            for volume in volumes.values()
            if volume.voxels.min() >= 0
        ]
    first = volumes[card.channels[0].name]
    extent = (first.spacing * first.voxels.shape).max()
    if card.largest_extent_mm and extent > card.largest_extent_mm:
        found.append(
            f"{first.name} is {extent:.0f} mm long, and the model {card.name} only knows crops of up to "
            f"{card.largest_extent_mm:g} mm. Crop it around the structure, as with Slicer's Crop Volume."
        )
    return found

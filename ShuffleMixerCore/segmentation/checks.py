"""Input that a model would turn into a plausible but meaningless mask."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.runtime.errors import InputError


class UnsuitableError(InputError):
    """A refusal that `force` overrules."""


def _share_between(volume: Volume, low: float, high: float) -> float:
    sample = volume.voxels[::3, ::3, ::2]
    return float(((sample >= low) & (sample <= high)).mean())


def looks_like_hounsfield(volume: Volume) -> bool:
    """Even a clipped CT shows air or fat. Padding lies lower, and resampled MR barely dips below 0."""
    return _share_between(volume, -1100, -15) >= 0.02


def needs_hounsfield(card: ModelCard) -> bool:
    return card.modality == "CT" and card.normalization.method == "window" and card.normalization.low < -15


def repeated_channels(volumes: Mapping[str, Volume]) -> list[str]:
    return [
        f"{first.name} is given as {a}, but has the same voxels as {second.name}, given as {b}. "
        "Give each channel its own sequence."
        for (a, first), (b, second) in combinations(volumes.items(), 2)
        if np.array_equal(first.voxels, second.voxels)
    ]


def objections(volumes: Mapping[str, Volume], card: ModelCard) -> list[str]:
    """Each names the volume, the cause and the remedy."""
    found = repeated_channels(volumes)
    for volume in volumes.values():
        if needs_hounsfield(card) and not looks_like_hounsfield(volume):
            found.append(
                f"{volume.name} shows no air or fat in Hounsfield units, and the model {card.name} needs "
                "a CT in those. Choose a CT as the scanner stored it, or another model."
            )
        if card.modality == "MR" and _share_between(volume, -1100, -900) >= 0.05:
            found.append(
                f"{volume.name} looks like a CT, and the model {card.name} needs MR. Choose another."
            )
    first = volumes[card.channels[0].name]
    extent = (first.spacing * first.voxels.shape).max()
    if card.largest_extent_mm and extent > card.largest_extent_mm:
        found.append(
            f"{first.name} is {extent:.0f} mm long, and the model {card.name} only knows crops of up to "
            f"{card.largest_extent_mm:g} mm. Crop it around the structure, as with Slicer's Crop Volume."
        )
    return found

"""Input that cannot be right, which a model would turn into a plausible but meaningless mask."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.preprocessing.network_input import lacking_channels
from ShuffleMixerCore.segmentation.checks.calibration import is_clipped_trunk, storage_offset
from ShuffleMixerCore.segmentation.checks.hounsfield import (
    is_ct,
    is_hollow_phantom,
    looks_like_hounsfield,
    needs_hounsfield,
    shows_air,
    shows_soft_tissue,
)
from ShuffleMixerCore.segmentation.checks.sequences import are_copies


def repeated_channels(volumes: Mapping[str, Volume]) -> list[str]:
    return [
        _repeat(volumes, a, b, "the same voxels as")
        for a, b in combinations(volumes, 2)
        if np.array_equal(volumes[a].voxels, volumes[b].voxels)
    ]


def is_too_long(volume: Volume, card: ModelCard) -> bool:
    return _length_mm(volume) > (card.largest_extent_mm or np.inf)


def refusals(volumes: Mapping[str, Volume], samples: Mapping[str, Volume], card: ModelCard) -> list[str]:
    """`volumes` are in the card's order. Each refusal names the volume, the cause and the remedy."""
    found = repeated_channels(volumes) or [
        _repeat(volumes, a, b, "the same voxels, but for their scale or order, as")
        for a, b in combinations(samples, 2)
        if are_copies(samples[a], samples[b])
    ]
    if problem := lacking_channels(volumes, card):
        found.append(f"{problem} A volume that holds only zeros counts as missing. Give the sequence itself.")
    for volume in volumes.values():
        if needs_hounsfield(card) and not (is_ct(volume) or is_hollow_phantom(volume)):
            found.append(_not_hounsfield(volume, card))
        # The background of a masked MR may have been moved to any value.
        if card.modality == "MR" and (
            (shows_air(volume) and (not card.expects.masked or shows_soft_tissue(volume)))
            or is_clipped_trunk(volume)
        ):
            found.append(
                f"{volume.name} looks like a CT, and the model {card.name} needs MR. Choose another."
            )
    return found


def length_refusals(volume: Volume, card: ModelCard) -> list[str]:
    if not is_too_long(volume, card):
        return []
    other = f" For the whole scan, choose the model {card.for_whole_scans}." if card.for_whole_scans else ""
    return [
        f"{volume.name} is {_length_mm(volume):.0f} mm long, and the model {card.name} only knows crops of "
        f"up to {card.largest_extent_mm:g} mm. Crop it around the structure, or give an ROI that small."
        + other
    ]


def _not_hounsfield(volume: Volume, card: ModelCard) -> str:
    lacking = "soft tissue" if looks_like_hounsfield(volume) else "air or fat"
    remedy = "Choose a CT as the scanner stored it, or another model."
    if offset := storage_offset(volume):
        remedy = (
            f"Its values seem to be about {offset} too high, as in a CT that lost its rescale intercept. "
            "Convert it again from its source, or subtract the offset."
        )
    return (
        f"{volume.name} shows no {lacking} in Hounsfield units, and the model {card.name} needs "
        f"a CT in those. {remedy}"
    )


def _length_mm(volume: Volume) -> float:
    return float((volume.spacing * volume.voxels.shape).max())


def _repeat(volumes: Mapping[str, Volume], a: str, b: str, relation: str) -> str:
    return (
        f"{volumes[a].name} is given as {a}, but has {relation} {volumes[b].name}, given as {b}. "
        "Give each channel its own sequence."
    )

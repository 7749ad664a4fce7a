"""How a scan differs from those that the model was trained on. The run goes on, with a warning."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from statistics import fmean

import numpy as np

from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard, listed_dice
from ShuffleMixerCore.models.expectations import LAYOUT_SHAPE, MIN_TRUNK_CM2
from ShuffleMixerCore.models.stages import Mask
from ShuffleMixerCore.models.volumetry import merges
from ShuffleMixerCore.segmentation.checks.body import Body
from ShuffleMixerCore.segmentation.checks.calibration import find_peaks
from ShuffleMixerCore.segmentation.checks.coverage import can_tell_coverage, partial_coverage
from ShuffleMixerCore.segmentation.checks.findings import Finding, Kind
from ShuffleMixerCore.segmentation.checks.hounsfield import (
    is_ct,
    is_hollow_phantom,
    needs_hounsfield,
    visible_range,
)
from ShuffleMixerCore.segmentation.checks.layout import likelier_orientation
from ShuffleMixerCore.segmentation.checks.omissions import not_assessed_sentences
from ShuffleMixerCore.segmentation.checks.orientations import orientation_message
from ShuffleMixerCore.segmentation.checks.sequence_warnings import sequence_warnings
from ShuffleMixerCore.segmentation.checks.skull import content_ml, is_masked

_MAX_THICKNESS_RATIO = 1.75
_MAX_TILT_DEGREES = 20
_CLIPPED_SHARE = 0.05  # of the intensity window; losing less at one end changes little


def scan_warnings(
    volumes: Mapping[str, Volume], samples: Mapping[str, Volume], body: Body, card: ModelCard
) -> Iterator[Finding]:
    """`volumes` are in the card's order. `samples` come from `on_one_grid`, and `body` is the first's."""
    first, unmasked = next(iter(volumes.values())), _unmasked(volumes, card)
    coverage = partial_coverage(samples, unmasked) if can_tell_coverage(card) else {}
    cut_off = [] if next(iter(volumes)) in coverage else list(_cut_off(first, body, card))
    yield from cut_off
    yield from sequence_warnings(samples, coverage, card)
    yield from _unknown_axes(first, card)
    yield from _missing(volumes, card)
    yield from _tilted(first, body, card)
    yield from _wrong_values(first, card)
    yield from _thick_slices(volumes.values(), card)
    # A blank part that is not 0 would be mistaken for a skull, so partial sequences are left out.
    yield from _skull([each for name, each in unmasked.items() if name not in coverage], card)
    yield from _other_region(first, body, card)
    # The layout is comparable only for the whole anatomy and, unless it is masked, the same sequence.
    is_whole = not cut_off and next(iter(volumes)) not in coverage
    if is_whole and (card.expects.masked or card.channels[0].name in volumes):
        yield from _wrong_orientation(first, body, card)


def _names(volumes: Iterable[Volume]) -> str:
    return ", ".join(dict.fromkeys(volume.name for volume in volumes))


def _unknown_axes(volume: Volume, card: ModelCard) -> Iterator[Finding]:
    if card.resample.axes == "file":
        yield Finding(
            Kind.UNKNOWN_AXES,
            f"The model {card.name} does not know how its training scans were stored, and reads "
            f"{volume.name} in that scan's own order, {Orientation.of(volume.affine).code()}. If theirs "
            "differed, the mask is wrong, and left and right may be exchanged. Import the model again with "
            "one of its training scans.",
        )


def _missing(volumes: Mapping[str, Volume], card: ModelCard) -> Iterator[Finding]:
    absent = [channel for channel in card.channels if channel.name not in volumes]
    if not absent or not (card.needs_one_of or card.runs_on(volumes)):
        return
    merged, (*others, last) = merges(card, volumes), (channel.title for channel in absent)
    titles, shows = (
        (f"{', '.join(others)} and {last}", "those alone show") if others else (last, "that alone shows")
    )
    sentences = [f"The model {card.name} ran without {titles}, and only guesses at what {shows}."]
    sentences += not_assessed_sentences(card, merged)
    unscored = {target.name for target in card.targets() if set(target.values) <= merged.keys()}
    scores = card.provenance.dice_without
    # Of several missing channels, the one whose loss costs most.
    costliest = min(absent, key=lambda channel: fmean(scores.get(channel.name, {}).values() or [1]))
    known, without = (
        listed_dice({name: dice for name, dice in each.items() if name not in unscored})
        for each in (card.provenance.dice, scores.get(costliest.name, {}))
    )
    if without and others:
        sentences.append(
            f"Lacking only {costliest.title}, its Dice is {without}, against {known}. "
            "With fewer sequences it may miss much more."
        )
    elif without:
        sentences.append(f"Its Dice is then {without}, against {known}.")
    sentences.append(
        "Add the missing sequences if there are any." if others else "Add the sequence if there is one."
    )
    yield Finding(Kind.MISSING_SEQUENCE, " ".join(sentences))


def _tilted(volume: Volume, body: Body, card: ModelCard) -> Iterator[Finding]:
    """A trunk lies along a CT's table, whereas the oblique grid of an MR or of a head follows the anatomy."""
    if card.modality != "CT" or body.section_cm2 < MIN_TRUNK_CM2:
        return
    directions = volume.affine[:3, :3] / volume.spacing
    cosines = np.abs(directions[(0, 1, 2), Orientation.of(volume.affine).axes])
    degrees = round(np.degrees(np.arccos(min(cosines.min(), 1))))
    if degrees > _MAX_TILT_DEGREES:
        yield Finding(
            Kind.TILTED,
            f"The grid of {volume.name} is tilted by {degrees} degrees against the patient's axes, so the "
            f"model {card.name} sees a tilted body. Expect a worse mask; use the original axial series, or "
            "resample the scan along the patient's axes.",
        )


def _wrong_values(volume: Volume, card: ModelCard) -> Iterator[Finding]:
    if not needs_hounsfield(card):
        return
    if not is_ct(volume):
        if is_hollow_phantom(volume):
            yield Finding(
                Kind.VALUES_OFF,
                f"{volume.name} seems to show a phantom, and not in Hounsfield units, which the model "
                f"{card.name} needs. Whatever is drawn is false.",
            )
        return
    yield from _miscalibrated(volume, card)
    yield from _clipped(volume, card)


def _miscalibrated(volume: Volume, card: ModelCard) -> Iterator[Finding]:
    peaks = find_peaks(volume)
    if peaks.are_off():
        tissues = (("air", peaks.air, -1000), ("fat", peaks.fat, -100), ("soft tissue", peaks.soft, 50))
        seen = ", ".join(
            f"{name} at {at:.0f} (usually {usual})" for name, at, usual in tissues if at is not None
        )
        yield Finding(
            Kind.VALUES_OFF,
            f"Air, fat and water seem to be off their Hounsfield values in {volume.name}: it has {seen}. "
            f"Expect a wrong mask from the model {card.name}; check the rescale slope and intercept, or "
            "convert the scan again from its source.",
        )


def _clipped(volume: Volume, card: ModelCard) -> Iterator[Finding]:
    normalization, (low, high) = card.normalization, visible_range(volume)
    slack = _CLIPPED_SHARE * (normalization.high - normalization.low)
    ends = []
    if low > normalization.low + slack:
        ends.append(f"below {low:.0f}")
    if high < normalization.high - slack:
        ends.append(f"above {high:.0f}")
    if ends:
        yield Finding(
            Kind.CLIPPED,
            f"{volume.name} is clipped {' and '.join(ends)} HU, and the model {card.name} reads "
            f"{normalization.low:g} to {normalization.high:g} HU. "
            "The mask may be wrong; use the unclipped scan.",
        )


def _thick_slices(volumes: Iterable[Volume], card: ModelCard) -> Iterator[Finding]:
    if (known := card.expects.thickest_slice_mm) is None:
        return
    limit = _MAX_THICKNESS_RATIO * max(known, *card.spacing_mm)
    if thick := [volume for volume in volumes if volume.spacing.max() > limit]:
        yield Finding(
            Kind.THICK_SLICES,
            f"The slices of {_names(thick)} are {max(v.spacing.max() for v in thick):.3g} mm thick, and the "
            f"model {card.name} was trained on up to {known:.3g} mm. Small structures and volumes are "
            "unreliable; use thinner slices if there are any.",
        )


def _unmasked(volumes: Mapping[str, Volume], card: ModelCard) -> dict[str, Volume]:
    if not card.expects.masked or any(isinstance(stage, Mask) for stage in card.preprocessing):
        return {}
    largest = card.expects.largest_content_ml or float("inf")
    return {name: each for name, each in volumes.items() if not is_masked(each) or content_ml(each) > largest}


def _skull(unmasked: Collection[Volume], card: ModelCard) -> Iterator[Finding]:
    if unmasked:
        yield Finding(
            Kind.SKULL,
            f"There seems to be a skull or other surroundings in {_names(unmasked)}, and the model "
            f"{card.name} only knows scans in which those are 0. It may draw in them; "
            "strip the skull first.",
        )


def _other_region(volume: Volume, body: Body, card: ModelCard) -> Iterator[Finding]:
    limits = card.expects.section_cm2
    if limits and not limits[0] <= body.section_cm2 <= limits[1]:
        yield Finding(
            Kind.BODY_SIZE,
            f"{volume.name} seems to show another body region than the model {card.name} knows: its "
            f"largest cross section is {body.section_cm2:.0f} cm2, not {limits[0]:g} to {limits[1]:g}. "
            "Whatever is drawn may be false. Check the model, the scan and its voxel size.",
        )


def _cut_off(volume: Volume, body: Body, card: ModelCard) -> Iterator[Finding]:
    if card.expects.enclosed and body.is_cut_off and is_masked(volume):
        yield Finding(
            Kind.PARTIAL,
            f"{volume.name} covers only a part of the anatomy: it ends in a flat cut. "
            "Volumes count only that part; use the whole scan.",
        )


def _wrong_orientation(volume: Volume, body: Body, card: ModelCard) -> Iterator[Finding]:
    typical = card.expects.layout
    if typical and (orientation := likelier_orientation(body.layout, np.reshape(typical, LAYOUT_SHAPE))):
        yield Finding(Kind.ORIENTATION, orientation_message(volume.name, orientation, knows_sides=False))

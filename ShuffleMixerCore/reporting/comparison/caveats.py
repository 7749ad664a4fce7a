"""The warnings of a comparison. They name no file, node or patient."""

from collections.abc import Iterator, Sequence

import numpy as np

from ShuffleMixerCore.reporting.comparison.changes import DATES, Changes, Date
from ShuffleMixerCore.reporting.comparison.pairing import Pair
from ShuffleMixerCore.reporting.report import Report

_MAX_THICKNESS_RATIO = 1.5
_AT_THE_EDGE = "At the scan's edge:"  # how measuring tells what `_of_structures` tells here


def caveats(changes: Changes, pairs: Sequence[Pair], reports: dict[Date, Report]) -> Iterator[str]:
    if changes.interval_days is not None and changes.interval_days < 0:
        yield (
            "The dates are in the wrong order: by their DICOM, the prior scan was made after the current "
            "one. Growth then reads as shrinking, and a new lesion as gone. Swap the two."
        )
    yield from _of_scans(reports)
    yield from _of_structures(changes, pairs, reports)
    before, after = (
        [text for text in reports[date].all_warnings() if not text.startswith(_AT_THE_EDGE)] for date in DATES
    )
    yield from (f"{'Both scans' if text in after else 'Prior scan'}: {text}" for text in before)
    yield from (f"Current scan: {text}" for text in after if text not in before)


def unevenly_assessed(reports: dict[Date, Report]) -> set[str]:
    """The labels that took in another one's voxels at one date only, for want of a sequence."""
    prior, current = (reports[date].segments for date in DATES)
    uneven = set(prior.not_assessed) ^ set(current.not_assessed)
    labels = [label for each in (prior, current) if each.card for label in each.card.labels]
    taking = {label.merges_into for label in labels if label.name in uneven}
    return {label.name for label in labels if label.value in taking}


def _of_scans(reports: dict[Date, Report]) -> Iterator[str]:
    prior, current = reports["prior"], reports["current"]
    if prior.scan.shares_grid(current.scan) and np.array_equal(prior.scan.voxels, current.scan.voxels):
        yield "The two scans are the same image, so this compares two outlines and not two dates."
    before, after = (float(each.scan.spacing.max()) for each in (prior, current))
    if max(before, after) > _MAX_THICKNESS_RATIO * min(before, after):
        yield (
            f"The slices are {before:.2g} mm apart in the prior scan and {after:.2g} mm in the current one. "
            "That alone changes volumes, and thick slices hide small lesions."
        )
    if (first := prior.segments.card) and (second := current.segments.card) and first.name != second.name:
        yield f"Two models outlined the scans, {first.name} and {second.name}. That alone changes volumes."
    elif len({prior.segments.model_sha256, current.segments.model_sha256} - {None}) > 1:
        yield (
            "Two versions of the model outlined the scans. That alone changes volumes, so segment the "
            "prior scan again."
        )
    for date, report in reports.items():
        if not any(each.volume_ml for each in report.measurements.structures):
            yield f"The {date} segmentation is empty. Check that this scan was segmented."


def _of_structures(changes: Changes, pairs: Sequence[Pair], reports: dict[Date, Report]) -> Iterator[str]:
    cutting: dict[tuple[Date, ...], str] = {
        ("prior",): "The prior scan cuts",
        ("current",): "The current scan cuts",
        DATES: "Both scans cut",
    }
    for dates, subject in cutting.items():
        if cut := [each.name for each in changes.structures if each.cut_in == dates]:
            yield f"{subject} {', '.join(cut)}. A change there may only reflect what each scan covers."
    for date in DATES:
        if unknown := [pair.name for pair in pairs if pair.unknown_at == date]:
            yield (
                f"Not compared, since the {date} segmentation has no such structure or could not assess it: "
                f"{', '.join(unknown)}. If it has one under another name, give both the same name."
            )
        absent = [
            each.name for each in changes.structures if getattr(each, f"{date}_ml") == 0 and each.largest_ml
        ]
        if absent and any(each.volume_ml for each in reports[date].measurements.structures):
            yield (
                f"Not in the {date} segmentation: {', '.join(absent)}. Check that the scan covers that "
                "place, and that nothing was missed there."
            )
    if uneven := sorted(unevenly_assessed(reports)):
        yield f"Not compared, since one date lacks a sequence that tells it apart: {', '.join(uneven)}."
    if unseen := [each.name for each in changes.structures if each.lesions_out_of_view]:
        yield (
            f"A lesion lies partly or wholly outside the other scan's field of view: {', '.join(unseen)}. "
            "It counts as neither new nor gone, but the structure's volume includes it."
        )

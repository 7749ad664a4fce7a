"""Comparing two measured scans, structure by structure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ShuffleMixerCore.models.noise import Noise
from ShuffleMixerCore.reporting.comparison.alignment import Alignment, align
from ShuffleMixerCore.reporting.comparison.bleeds import expansion_of
from ShuffleMixerCore.reporting.comparison.caveats import caveats, unevenly_assessed
from ShuffleMixerCore.reporting.comparison.changes import (
    DATES,
    Changes,
    Date,
    StructureChange,
    percent_change,
)
from ShuffleMixerCore.reporting.comparison.pairing import Pair, pair_structures
from ShuffleMixerCore.reporting.comparison.registered import RegisteredScans
from ShuffleMixerCore.reporting.report import Report
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress

_NO_NOISE = (
    "No figure for noise is shown. There is one only where a built-in model is known to have segmented "
    "both scans, at the standard quality and from all of its sequences. A small change may be chance."
)


@dataclass(frozen=True, eq=False)
class Comparison:
    """`pairs` holds the masks behind `changes.structures`, by name. `scans` is None unless registered."""

    prior: Report
    current: Report
    changes: Changes
    pairs: dict[str, Pair]
    scans: RegisteredScans | None
    are_head_cts: bool


def compare(
    prior: Report,
    current: Report,
    progress: Progress = SILENT,
    *,
    noise: Noise | None = None,
    interval_days: float | None = None,
    warnings: Sequence[str] = (),
) -> Comparison:
    """`noise` is that of the model which made both segmentations. `warnings` go into the result."""
    if not any(each.volume_ml for report in (prior, current) for each in report.measurements.structures):
        raise InputError(
            f"Nothing to compare: {prior.segments.name} and {current.segments.name} are both empty. "
            "Segment the scans or draw a segment first."
        )
    pairs, of_pairing = pair_structures(prior, current)
    alignment = align(prior.scan, current.scan, progress.part(0, 0.7, "Registering the scans"))
    matrix = alignment.to_current
    scans = None if matrix is None else RegisteredScans(prior.scan, current.scan, matrix)
    reports: dict[Date, Report] = {"prior": prior, "current": current}
    structures, matching = [], progress.part(0.7, 1, "Comparing")
    for index, pair in enumerate(pairs):
        matching.update(index / len(pairs))
        structures.append(_with_noise(_change(pair, reports, alignment, scans), noise))
    changes = Changes(
        structures=tuple(structures),
        prior_to_current=None if matrix is None else tuple(map(tuple, matrix.tolist())),
        not_registered=alignment.reason,
        interval_days=interval_days,
        noise=_describe_noise(noise),
        warnings=(),
    )
    changes = replace(changes, warnings=(*warnings, *of_pairing, *caveats(changes, pairs, reports)))
    return Comparison(
        prior, current, changes, {pair.name: pair for pair in pairs}, scans, alignment.are_head_cts
    )


def _change(
    pair: Pair, reports: dict[Date, Report], alignment: Alignment, scans: RegisteredScans | None
) -> StructureChange:
    present = pair.present()
    prior_ml, current_ml = (present[date].mask.volume_ml if date in present else 0.0 for date in DATES)
    cut_in = {
        date
        for date, structure in present.items()
        if any(each.cut and each.name == structure.name for each in reports[date].measurements.structures)
    }
    cut_in.update(scans.cutting(pair) if scans else ())
    change = StructureChange(
        name=pair.name,
        prior_ml=None if pair.unknown_at == "prior" else prior_ml,
        current_ml=None if pair.unknown_at == "current" else current_ml,
        kind=pair.kind,
        parts=pair.parts,
        cut_in=_in_order(cut_in),
        edited=any(each.edited for each in present.values()),
    )
    is_missed_organ = pair.kind == "anatomy" and not (prior_ml and current_ml)
    if pair.unknown_at or is_missed_organ or pair.name in unevenly_assessed(reports):
        return change
    lesions, unseen = scans.lesions(pair) if scans and pair.kind != "anatomy" else ((), ())
    head_cts = {date: each.scan for date, each in reports.items()} if alignment.are_head_cts else None
    return replace(
        change,
        cut_in=_in_order(cut_in | {date for date in DATES for each in unseen if each.seen_in != date}),
        change_ml=current_ml - prior_ml,
        change_percent=percent_change(prior_ml, current_ml),
        expansion=expansion_of(pair, prior_ml, current_ml, head_cts) if change.largest_ml else None,
        lesions=lesions,
        lesions_out_of_view=unseen,
    )


def _in_order(dates: set[Date]) -> tuple[Date, ...]:
    return tuple(date for date in DATES if date in dates)


def _with_noise(change: StructureChange, noise: Noise | None) -> StructureChange:
    """The model's noise says nothing of a person's outline, nor of a structure that a scan cuts."""
    own = noise.structures.get(change.name) if noise else None
    if own is None or change.change_percent is None or change.edited or change.cut_in:
        return change
    if not own.holds_for(change.prior_ml or 0):
        return change
    return replace(change, noise_percent=own.percent, within_noise=abs(change.change_percent) <= own.percent)


def _describe_noise(noise: Noise | None) -> str:
    if noise is None:
        return _NO_NOISE
    return (
        f"Noise: how far the model's volumes differ when nothing has changed, measured on "
        f"{noise.measured_on}. Another scanner or protocol adds to it, so a larger change need not be real. "
        "None is given for a structure that was edited, is cut, or is of a size that was not measured."
    )

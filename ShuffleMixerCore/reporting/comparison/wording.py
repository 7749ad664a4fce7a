"""A comparison as text, for the PDF, the terminal and the panel. It needs the standard library alone."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ShuffleMixerCore.growth.figures import THRESHOLD_ML, THRESHOLD_PERCENT
from ShuffleMixerCore.models.volumetry import volume_text
from ShuffleMixerCore.reporting.comparison.changes import Changes, LesionChange, StructureChange
from ShuffleMixerCore.reporting.measurements import Point, decimals_for

TITLES = ("Structure", "Prior (mL)", "Current (mL)", "Change (mL)", "Change", "Noise", "Notes")
# The colors differ in lightness too, for those who cannot tell their hues apart.
CHANGE_COLORS = {"grew": (255, 120, 30), "shrank": (50, 130, 255), "unchanged": (225, 225, 225)}
NO_CATEGORY = "These are measurements, and no response category."
_LISTED_LESIONS = 12
_MAX_PICTURED = 4  # structures that are not known to be lesions; more than that are organs


class TableRow(NamedTuple):
    """`cells` go with `TITLES`. A row with a `place` is one lesion of the `structure`."""

    cells: tuple[str, ...]
    structure: StructureChange
    is_detail: bool = False
    place: Point | None = None


def table_rows(changes: Changes) -> list[TableRow]:
    rows, listed = [], listed_structures(changes)
    for each in changes.structures:
        noise = "" if each.noise_percent is None else f"±{each.noise_percent:.1f}%"
        rows.append(TableRow((each.name, *_figures(each), noise, ", ".join(_notes(each))), each))
        if each in listed:
            rows += _lesion_rows(each)
    return rows


def shown_structures(changes: Changes) -> list[StructureChange]:
    """Those whose change is drawn, bleeds first.

    A tumor's total stands for its parts, since the pieces of its necrosis are not as many lesions.
    """
    compared = [each for each in changes.structures if each.change_ml is not None and each.largest_ml]
    lesions = [each for each in compared if each.kind == "lesion"]
    others = [each for each in compared if each.kind != "lesion" and not each.parts]
    shown = [each for each in lesions if not _is_within_another(each, lesions)]
    shown += [each for each in others if len(others) <= _MAX_PICTURED or each.expansion]
    return sorted(shown, key=lambda each: each.expansion is None)


def listed_structures(changes: Changes) -> list[StructureChange]:
    """Those whose lesions are listed. A new focus within the edema shows only in an inner total."""
    shown = shown_structures(changes)
    return shown + [
        each
        for each in changes.structures
        if each.parts and each not in shown and _has_hidden_lesion(each, shown)
    ]


def _has_hidden_lesion(total: StructureChange, shown: list[StructureChange]) -> bool:
    """Whether it has a new or gone lesion, and lies within a total that is shown."""
    is_inner = any(set(total.parts) < set(each.parts) for each in shown)
    return is_inner and any(each.status != "matched" for each in total.lesions)


def findings(changes: Changes) -> list[tuple[str, str]]:
    """The few sentences that stand above the table, with a heading each."""
    found = [("Bleed", _expansion(each, changes)) for each in changes.structures if each.expansion]
    if changes.not_registered:
        return [*found, ("Volumes only", f"Lesions were not compared one by one. {changes.not_registered}")]
    counted = [each for each in listed_structures(changes) if each.kind == "lesion" or each.expansion]
    return [*found, *(("Lesions", f"{each.name}: {text}.") for each in counted if (text := _counts(each)))]


def interval_text(days: float) -> str:
    order = "later" if days >= 0 else "EARLIER"
    if days == 0:
        return "The scans are of the same day."
    hours = abs(days) * 24
    span = f"{hours:.1f} hours" if hours < 72 and hours % 24 else f"{abs(days):.0f} day{'s' * (hours > 36)}"
    return f"The current scan was made {span} {order}."


def status_text(lesion: LesionChange) -> str:
    before, after = lesion.prior_count, lesion.current_count
    if before > 1 and after > 1:
        return f"matched, {before} became {after}"
    return f"merged from {before}" if before > 1 else f"split into {after}" if after > 1 else lesion.status


def _is_within_another(structure: StructureChange, lesions: list[StructureChange]) -> bool:
    """A bleed never is, and a total that holds one gives way to its parts."""
    bleeds = {each.name for each in lesions if each.expansion}
    own = set(structure.parts or [structure.name])
    if own & bleeds:
        return bool(structure.parts)
    totals = (set(each.parts) for each in lesions if each is not structure and not bleeds & set(each.parts))
    return any(own < parts or (own == parts and not structure.parts) for parts in totals)


def _figures(change: StructureChange | LesionChange) -> tuple[str, ...]:
    places = decimals_for(max(change.prior_ml or 0, change.current_ml or 0))
    return (
        *("?" if ml is None else volume_text(ml, places) for ml in (change.prior_ml, change.current_ml)),
        "" if change.change_ml is None else f"{change.change_ml:+z.{places}f}",
        "" if change.change_percent is None else f"{change.change_percent:+z.1f}%",
    )


def _notes(structure: StructureChange) -> Iterator[str]:
    if structure.change_ml is None:
        yield "not compared"
    if structure.within_noise:
        yield "within noise"
    if structure.cut_in:
        yield f"cut in {'both' if len(structure.cut_in) > 1 else structure.cut_in[0]}"
    if structure.edited:
        yield "edited"


def _lesion_rows(structure: StructureChange) -> Iterator[TableRow]:
    """The largest, and also the largest that are new or gone, which a reader must not miss."""
    lesions = structure.lesions
    if len(lesions) == 1 and status_text(lesions[0]) == "matched" and not structure.lesions_out_of_view:
        return
    unmatched = [each for each in lesions[_LISTED_LESIONS:] if each.status != "matched"]
    listed = [*lesions[:_LISTED_LESIONS], *unmatched[:_LISTED_LESIONS]]
    for each in listed:
        notes = status_text(each) + ", cut" * each.cut
        yield TableRow((each.name, *_figures(each), "", notes), structure, True, each.center_ras_mm)
    if rest := [each for each in lesions if each not in listed]:
        volumes = (sum(each.prior_ml for each in rest), sum(each.current_ml for each in rest))
        cells = (f"{len(rest)} smaller", *(volume_text(ml, decimals_for(ml)) for ml in volumes), "", "", "")
        yield TableRow((*cells, _tally(Counter(each.status for each in rest))), structure, True)
    for unseen in structure.lesions_out_of_view[:_LISTED_LESIONS]:
        volume = volume_text(unseen.volume_ml, decimals_for(unseen.volume_ml))
        figures, other = ((volume, "?"), "current") if unseen.seen_in == "prior" else (("?", volume), "prior")
        notes = f"outside the {other} scan"
        yield TableRow(("out of view", *figures, "", "", "", notes), structure, True, unseen.center_ras_mm)


def _counts(structure: StructureChange) -> str:
    counts = Counter[str](each.status for each in structure.lesions)
    return _tally(counts + Counter({"out of view": len(structure.lesions_out_of_view)}))


def _tally(counts: Counter[str]) -> str:
    return ", ".join(
        f"{counts[each]} {each}" for each in ("matched", "new", "gone", "out of view") if counts[each]
    )


def _expansion(structure: StructureChange, changes: Changes) -> str:
    assert structure.expansion
    _, _, change_ml, change_percent = _figures(structure)
    verdicts = (
        (f"{THRESHOLD_ML:g} mL", structure.expansion.passes_6_ml),
        (f"{THRESHOLD_PERCENT:g}%", structure.expansion.passes_33_percent),
    )
    return " ".join(
        [
            f"{structure.name}{' (taken for blood by its density)' * structure.expansion.by_density}:",
            f"measured change {change_ml} mL, {change_percent or 'from none'}.",
            *(
                f"Passes +{limit}: {'yes' if passes else 'no'}."
                for limit, passes in verdicts
                if passes is not None
            ),
            *["A scan cuts it, so this is not reliable."] * bool(structure.cut_in),
            *["The dates are in the wrong order."] * ((changes.interval_days or 0) < 0),
        ]
    )

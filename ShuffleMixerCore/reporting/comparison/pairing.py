"""Which structure of the prior segmentation is which of the current one."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.models.label_names import name_key
from ShuffleMixerCore.models.lesions import Kind
from ShuffleMixerCore.reporting.comparison.changes import DATES, Date
from ShuffleMixerCore.reporting.report import Report
from ShuffleMixerCore.reporting.structures import Structure, structures_of
from ShuffleMixerCore.runtime.errors import InputError

_NUMBERED = re.compile(r"label \d+")
_UNNAMED = re.compile(r"(label|segment)[ _]?\d*", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Pair:
    """A structure that one segmentation lacks has 0 mL there, unless that date is `unknown_at`."""

    prior: Structure | None
    current: Structure | None
    unknown_at: Date | None = None

    def present(self) -> dict[Date, Structure]:
        return {date: each for date, each in zip(DATES, (self.prior, self.current), strict=True) if each}

    @property
    def name(self) -> str:
        names = [each.name for each in self.present().values()]
        return names[0] if _UNNAMED.fullmatch(names[-1]) else names[-1]

    @property
    def kind(self) -> Kind:
        kinds = {each.kind for each in self.present().values()}
        return "lesion" if "lesion" in kinds else "anatomy" if "anatomy" in kinds else "unknown"

    @property
    def parts(self) -> tuple[str, ...]:
        totals = [each for each in self.present().values() if each.is_total]
        return tuple(dict.fromkeys(segment.name for total in totals for segment in total.segments))


def pair_structures(prior: Report, current: Report) -> tuple[list[Pair], list[str]]:
    """The pairs, with the totals last, and warnings about how they were made."""
    before, after = (structures_of(each.segments, each.scan) for each in (prior, current))
    has_one_model = have_one_model(prior.segments, current.segments)
    partners = _partners(before, after, has_one_model)
    warnings = []
    if not partners and len(before) == len(after) == 1 and _may_be_one(before[0].name, after[0].name):
        partners = {before[0]: after[0]}
        warnings.append(f'"{before[0].name}" and "{after[0].name}" were taken for the same structure.')
    left = [each for each in before if each not in partners]
    right = [each for each in after if each not in partners.values()]

    def is_named_alike(structure: Structure) -> bool:
        """Whether the other segmentation would have given it the same name."""
        if structure.is_total or (has_one_model and structure.segments[0].value):
            return has_one_model
        return all(_NUMBERED.fullmatch(each.name) for each in (*before, *after))

    strangers = [[each for each in side if not is_named_alike(each)] for side in (left, right)]
    if all(strangers) and not partners:
        raise InputError(
            f"{prior.segments.name} and {current.segments.name} have no structure in common: one has "
            f"{_first_names(before)}, the other {_first_names(after)}. Give the segments the same names, "
            "name a label map's values, or name the model whose labels both hold."
        )

    def unknown_at(structure: Structure, date: Date, other: SegmentSet) -> Date | None:
        is_doubtful = not is_named_alike(structure) and (all(strangers) or structure.is_total)
        return date if structure.name in other.not_assessed or (is_doubtful and other.segments) else None

    pairs = [
        Pair(each, partners[each])
        if each in partners
        else Pair(each, None, unknown_at(each, "current", current.segments))
        for each in before
    ]
    pairs += [Pair(None, each, unknown_at(each, "prior", prior.segments)) for each in right]
    return sorted(pairs, key=lambda pair: bool(pair.parts)), warnings


def have_one_model(prior: SegmentSet, current: SegmentSet) -> bool:
    return prior.card is not None and prior.card == current.card


def _partners(
    before: Sequence[Structure], after: Sequence[Structure], has_one_model: bool
) -> dict[Structure, Structure]:
    """By name first: a user's corrected segment keeps its name when the model is run again."""
    keys: list[Callable[[Structure], Hashable]] = [
        lambda each: each.name,
        lambda each: has_one_model and not each.is_total and each.segments[0].value,
        lambda each: name_key(each.name),
    ]
    partners: dict[Structure, Structure] = {}
    for key in keys:
        free = {key(each): each for each in reversed(after) if each not in partners.values()}
        for each in before:
            if each not in partners and key(each) and key(each) in free:
                partners[each] = free.pop(key(each))
    return partners


def _may_be_one(first: str, second: str) -> bool:
    """Two values of label maps are not, unless they are the two in which tools save a binary mask."""
    names = (first, second)
    if set(names) == {"label 1", "label 255"}:
        return True
    return any(map(_UNNAMED.fullmatch, names)) and not all(map(_NUMBERED.fullmatch, names))


def _first_names(structures: Sequence[Structure]) -> str:
    return ", ".join(each.name for each in structures[:3]) + " and more" * (len(structures) > 3)

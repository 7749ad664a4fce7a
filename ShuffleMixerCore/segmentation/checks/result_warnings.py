"""What is odd about a result: structures that are missing, cut, doubtful, or of a strange size or side."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.expectations import Structure
from ShuffleMixerCore.segmentation.checks.body import Body
from ShuffleMixerCore.segmentation.checks.findings import Finding, Kind
from ShuffleMixerCore.segmentation.checks.structures import OFF_MIDLINE_MM, MeasuredStructure

_MIN_USUAL_STRUCTURES = 3  # fewer structures say nothing about which body region the scan shows


class _Measured(NamedTuple):
    name: str
    expected: Structure
    actual: MeasuredStructure

    def is_implausible(self) -> bool:
        """A structure that the scan's edge cuts may be too small, but never too large."""
        low, high = self.expected.volume_ml or (0, float("inf"))
        return self.actual.volume_ml > high or (self.actual.volume_ml < low and not self.actual.cut)

    def is_on_wrong_side(self, body: Body) -> bool:
        if self.expected.side is None or self.actual.center_r is None:
            return False
        rightward = self.actual.center_r - body.midline
        return (rightward if self.expected.side == "left" else -rightward) > OFF_MIDLINE_MM


def usual_structures(card: ModelCard) -> dict[int, tuple[float, float]]:
    """The range of volumes in mL of each label that every training case had, by value."""
    limits = {
        label.value: card.expects.structure(label.name, *label.aliases).volume_ml for label in card.labels
    }
    return {value: limit for value, limit in limits.items() if limit and limit[0]}


def _measured(structures: Mapping[int, MeasuredStructure], card: ModelCard) -> dict[int, _Measured]:
    return {
        label.value: _Measured(
            label.name, card.expects.structure(label.name, *label.aliases), structures[label.value]
        )
        for label in card.labels
        if label.value in structures
    }


def count_plausible(structures: Mapping[int, MeasuredStructure], body: Body, card: ModelCard) -> int:
    """The number of usual structures that have a plausible size and side."""
    usual = usual_structures(card)
    return sum(
        value in usual and not each.is_implausible() and not each.is_on_wrong_side(body)
        for value, each in _measured(structures, card).items()
    )


def result_warnings(
    structures: Mapping[int, MeasuredStructure],
    kept: Collection[int] | None,
    body: Body,
    card: ModelCard,
    scan: str,
    used: Collection[int] | None = None,
) -> Iterator[Finding]:
    """`structures` are of the whole scan. For a region, only the values in `kept` are named.

    For a stage's model, only those in `used` are.
    """
    if not (structures if kept is None else kept):
        yield Finding(Kind.FOUND_NOTHING, card.expects.found_nothing(card.name))
        return
    measured, usual = _measured(structures, card), usual_structures(card)
    plausible = sum(value in structures and not measured[value].is_implausible() for value in usual)
    if len(usual) >= _MIN_USUAL_STRUCTURES and plausible <= len(usual) / 2:
        yield Finding(
            Kind.FEW_STRUCTURES,
            f"Only {plausible} of the {len(usual)} usual structures came out at a plausible size, so {scan} "
            f"may show another body region than the model {card.name} knows, or have a wrong orientation in "
            "its header. Whatever is drawn may be false.",
        )
    named = [label for label in card.labels if used is None or label.value in used]
    measured = {label.value: measured[label.value] for label in named if label.value in measured}
    missing = [label.name for label in named if label.value in usual and label.value not in structures]
    if missing and kept is None:
        which = "each" if len(missing) > 1 else "it"
        yield Finding(
            Kind.NOT_FOUND,
            f"Not found: {', '.join(missing)}. Check whether {which} is outside the scan, absent or missed.",
        )
    yield from _implausible_structures(
        [each for value, each in measured.items() if kept is None or value in kept], body
    )


def doubtful_structures(confidence: Mapping[str, float], card: ModelCard) -> Iterator[Finding]:
    """`confidence` is by the name of a label or a total. The lowest comes first.

    A label that is scored only within a total, as edema is, has no warning of its own.
    """
    in_totals = {value for total in card.totals for value in total.values}
    scored = {target.name for target in card.targets()}
    parts = {label.name for label in card.labels if label.value in in_totals} - scored
    ranked = sorted((each for each in confidence.items() if each[0] not in parts), key=lambda each: each[1])
    if low := [f"{name} {value:.2f}" for name, value in ranked if value < card.expects.min_confidence]:
        yield Finding(
            Kind.DOUBTFUL,
            f"Low confidence: {', '.join(low)}. Check {'these outlines' if len(low) > 1 else 'this outline'} "
            "first, and look for parts that are left out.",
        )


def _rounded(volume_ml: float, places: int) -> str:
    """A tiny volume must not be shown as 0.0."""
    return f"{volume_ml:.{places}f}" if volume_ml >= 1 else f"{volume_ml:.2g}"


def _implausible_structures(measured: list[_Measured], body: Body) -> Iterator[Finding]:
    if cut := [each.name for each in measured if each.expected.enclosed and each.actual.cut]:
        yield Finding(
            Kind.CUT,
            f"Cut by the scan's edge: {', '.join(cut)}. The volume counts only the part within the scan.",
        )
    if sizes := [
        f"{each.name} {_rounded(each.actual.volume_ml, each.expected.decimals)} mL "
        f"(expected {limits[0]:g} to {limits[1]:g})"
        for each in measured
        if (limits := each.expected.volume_ml) and each.is_implausible()
    ]:
        yield Finding(
            Kind.VOLUME,
            f"Implausible volume: {', '.join(sizes)}. Check the outline, and the scan's voxel size.",
        )
    if sides := [each.name for each in measured if each.is_on_wrong_side(body)]:
        yield Finding(
            Kind.WRONG_SIDE,
            f"On the wrong side of the body: {', '.join(sides)}. "
            "Check the outline, and whether the scan's header exchanges left and right.",
        )

"""What a model may expect of later scans, from the cases that it is trained on."""

from collections.abc import Sequence
from statistics import fmean, median, stdev

from ShuffleMixerCore.models.card import Label
from ShuffleMixerCore.models.expectations import Expectations, Side, Structure
from ShuffleMixerCore.models.label_names import name_key
from ShuffleMixerCore.segmentation.checks.layout import layout_fits, likelier_orientation, mean_layout
from ShuffleMixerCore.segmentation.checks.structures import OFF_MIDLINE_MM
from ShuffleMixerCore.training.data.survey import CaseFacts

_MIN_CASES = 5  # fewer say nothing of a range
_MIN_SIDE_CASES = 10  # if the label's name gives no side; fewer lesions may share a side by chance
_LESION_SPREAD = 8  # the largest volume over the smallest, beyond which any small size is possible
_MIN_DEVIATION = 0.05
_MIN_LAYOUT_CASES = 10
_MIN_LAYOUT_FIT = 0.7  # the median correlation of the cases with their mean


def derive_expectations(facts: Sequence[CaseFacts], labels: Sequence[Label], is_ct: bool) -> Expectations:
    masked = not is_ct and all(case.masked for case in facts)
    thickest = _rounded(max(case.spacing.max() for case in facts))
    if len(facts) < _MIN_CASES:
        return Expectations(thickest_slice_mm=thickest, masked=masked)
    largest_content = max(case.content_ml for case in facts) * (1.15 + 2 / len(facts))
    return Expectations(
        thickest_slice_mm=thickest,
        section_cm2=widened([case.body.section_cm2 for case in facts]),
        masked=masked,
        largest_content_ml=_rounded(largest_content) if masked else None,
        contrasts=_contrasts([case.contrasts for case in facts if case.contrasts]),
        structures={label.name: _structure(label, facts) for label in labels},
        enclosed=masked and not any(case.body.is_cut_off for case in facts),
        layout=() if is_ct else _layout(facts),
    )


def widened(values: Sequence[float]) -> tuple[float, float] | None:
    """The range of the values with a margin, which is wider the fewer they are."""
    if len(values) < _MIN_CASES or max(values) <= 0:
        return None
    room = 1.4 + 2 / len(values)
    return _rounded(min(values) / room), _rounded(max(values) * room)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _contrasts(cases: Sequence[dict[str, float]]) -> dict[str, tuple[float, float]]:
    if len(cases) < _MIN_CASES:
        return {}
    names = dict.fromkeys(name for case in cases for name in case)
    measures = {name: [case[name] for case in cases if name in case] for name in names}
    return {
        name: (round(fmean(values), 3), _rounded(max(stdev(values), _MIN_DEVIATION)))
        for name, values in measures.items()
        if len(values) >= _MIN_CASES
    }


def _layout(facts: Sequence[CaseFacts]) -> tuple[float, ...]:
    """The mean layout, if the cases are framed alike and none of them would get a warning. Else empty."""
    layouts = [case.body.layout for case in facts]
    if len(layouts) < _MIN_LAYOUT_CASES:
        return ()
    typical = mean_layout(layouts)
    fit = median(layout_fits(layout, typical)[0] for layout in layouts)
    if fit < _MIN_LAYOUT_FIT or any(likelier_orientation(layout, typical) for layout in layouts):
        return ()
    return tuple(round(float(cell), 2) for cell in typical.ravel())


def _structure(label: Label, facts: Sequence[CaseFacts]) -> Structure:
    facts = [case for case in facts if label.value not in case.unlabeled and not case.is_sparse]
    cases = [(case.structures[label.value], case.body) for case in facts if label.value in case.structures]
    volumes = [structure.volume_ml for structure, _ in cases]
    if (limits := widened(volumes)) is None:
        return Structure()
    whole = [structure.volume_ml for structure, _ in cases if not structure.cut] or volumes
    if len(cases) < len(facts) or max(whole) > _LESION_SPREAD * min(whole):
        limits = (0, limits[1])
    offsets = [
        structure.center_r - body.midline for structure, body in cases if structure.center_r is not None
    ]
    return Structure(
        limits, sum(structure.cut for structure, _ in cases) <= len(cases) / 5, _side(label, offsets)
    )


def _side(label: Label, rightward_mm: Sequence[float]) -> Side | None:
    sides: dict[Side, int] = {"right": 1, "left": -1}
    for side, sign in sides.items():
        min_cases = _MIN_CASES if side in name_key(label.name) else _MIN_SIDE_CASES
        if len(rightward_mm) >= min_cases and all(sign * offset > OFF_MIDLINE_MM for offset in rightward_mm):
            return side
    return None

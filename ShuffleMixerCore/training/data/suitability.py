"""Whether the surveyed cases suit a model's card: their labels, sizes and intensities."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ShuffleMixerCore.preprocessing.grid import MAX_GRID_VOXELS
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.checks.hounsfield import needs_hounsfield
from ShuffleMixerCore.training.data.binding import Binding
from ShuffleMixerCore.training.data.components import SPACING_MARGIN, pooled
from ShuffleMixerCore.training.data.loading import FaultsError
from ShuffleMixerCore.training.data.survey import CaseFacts

_OFTEN_LACKING = 1 / 3  # of the label maps; an organ that was removed is missing from fewer


def check_for_training(
    bindings: Sequence[Binding], facts: dict[str, CaseFacts], training: Collection[str], progress: Progress
) -> None:
    if faults := [fault for each in bindings for fault in _training_faults(each, _of_set(facts, each))]:
        raise FaultsError(faults)
    for binding in bindings:
        own = _of_set(facts, binding)
        _warn_of_dropped_labels(binding, progress)
        _warn_of_missing_channels(binding, progress)
        _warn_of_empty_maps(binding, own, progress)
        _warn_of_lacking_labels(binding, own, training, progress)
        _warn_of_lost_components(binding, [own[name] for name in training if name in own], progress)


def require_every_label(bindings: Sequence[Binding]) -> None:
    labeled = set().union(*(binding.labeled for binding in bindings))
    if lacking := [label.name for label in bindings[0].card.labels if label.value not in labeled]:
        sources = " and ".join(str(binding.dataset.source) for binding in bindings)
        raise InputError(f"{sources} has no label named {', '.join(lacking)}. Match the recipe to it.")


def _of_set(facts: dict[str, CaseFacts], binding: Binding) -> dict[str, CaseFacts]:
    return {case.name: facts[case.name] for case in binding.dataset.cases}


def _training_faults(binding: Binding, facts: dict[str, CaseFacts]) -> list[str]:
    faults = _size_faults(binding, facts) + _channel_faults(binding)
    for case in binding.dataset.cases:
        own = facts[case.name]
        if not binding.dataset.labels and (unknown := own.values - set(binding.values)):
            faults.append(
                f"{case.label} holds the value {min(unknown)}, which is neither in a training case nor a "
                "label of the recipe. Correct the file, or name the labels in a dataset.json."
            )
        if needs_hounsfield(binding.card) and not own.hounsfield:
            faults.append(f"{case.images[0]} is not a CT in Hounsfield units. Convert it, or leave it out.")
    return faults


def _channel_faults(binding: Binding) -> list[str]:
    return [
        f"{case.label.parent} has only {', '.join(binding.dataset.channels_of(case))}, which is not enough "
        f"for the model {binding.card.name}. Add the other sequences, or leave the case out."
        for case in binding.dataset.cases
        if not binding.card.runs_on(binding.channels_of(case))
    ]


def _warn_of_missing_channels(binding: Binding, progress: Progress) -> None:
    cases = binding.dataset.cases
    for channel in binding.card.channels:
        if lacking := [case.name for case in cases if channel.name not in binding.channels_of(case)]:
            progress.warn(
                f"{len(lacking)} of the {len(cases)} cases in {binding.dataset.source}, such as "
                f"{lacking[0]}, have no {channel.name}. They are used without it."
            )


def for_scoring(binding: Binding, facts: dict[str, CaseFacts], progress: Progress) -> Binding:
    """The binding to score with. If the labels are unnamed, only the values that occur count as labeled."""
    facts = _of_set(facts, binding)
    if faults := _size_faults(binding, facts) + _channel_faults(binding):
        raise FaultsError(faults)
    _warn_of_dropped_labels(binding, progress)
    _warn_of_empty_maps(binding, facts, progress)
    if binding.dataset.labels:
        return binding
    present = frozenset().union(*(case.values for case in facts.values()))
    labels = [label for label in binding.card.labels if label.value in present]
    if not labels:
        raise InputError(
            f"No case in {binding.dataset.source} holds a value of the model's labels. Check them."
        )
    taken = ", ".join(f"{label.value} as {label.name}" for label in labels)
    progress.warn(f"The data does not name its labels. Taking {taken}; a dataset.json can say otherwise.")
    return replace(binding, values={label.value: label.value for label in labels})


def _warn_of_dropped_labels(binding: Binding, progress: Progress) -> None:
    known = {*binding.values, *binding.partial}
    if dropped := [label.name for label in binding.dataset.labels if label.value not in known]:
        progress.warn(
            f"The model has no label for {', '.join(dropped)}. In a label map that counts as background, "
            "even inside an organ."
        )


def _size_faults(binding: Binding, facts: dict[str, CaseFacts]) -> list[str]:
    """The cases that `Grid` would refuse at the card's spacing. One fault per cause lists them."""
    spacing = binding.card.spacing_mm
    with np.errstate(over="ignore"):
        shapes = {name: case.size_mm / spacing for name, case in facts.items()}
        large = [name for name, shape in shapes.items() if shape.round().prod() > MAX_GRID_VOXELS]
    thin = [name for name, shape in shapes.items() if shape.min() < 0.499]
    return [
        f"At a spacing of {_millimeters(spacing)}, {len(names)} of the cases in {binding.dataset.source}, "
        f"such as {names[0]} ({_millimeters(facts[names[0]].size_mm)}), {cause}. "
        "Check the spacing, and that the scans' voxel sizes are in millimeters."
        for names, cause in (
            (large, f"pass the limit of {MAX_GRID_VOXELS // 10**6} million voxels"),
            (thin, "are thinner than the limit of half a voxel"),
        )
        if names
    ]


def _warn_of_empty_maps(binding: Binding, facts: dict[str, CaseFacts], progress: Progress) -> None:
    if empty := [
        case for case in binding.dataset.cases if case.name in facts and not facts[case.name].values
    ]:
        progress.warn(
            f"{len(empty)} of {len(facts)} label maps are empty, such as {empty[0].label}. Their scans count "
            "as all background: leave out those that were never labeled."
        )


def _warn_of_lacking_labels(
    binding: Binding, facts: dict[str, CaseFacts], training: Collection[str], progress: Progress
) -> None:
    """Empty maps are left aside, since they have a warning of their own."""
    present_in = {
        name: {binding.values.get(value) for value in case.values}
        for name, case in facts.items()
        if case.values
    }
    checked_in = {case.name: binding.for_case(case).labeled for case in binding.dataset.cases}
    groups = {"training cases": [name for name in training if name in present_in], "cases": list(present_in)}
    for label in (each for each in binding.card.labels if each.value in binding.values.values()):
        for kind, group in groups.items():
            names = [name for name in group if label.value in checked_in[name]]
            lacking = [name for name in names if label.value not in present_in[name]]
            if lacking and len(lacking) >= _OFTEN_LACKING * len(names):
                progress.warn(
                    f"Only {len(names) - len(lacking)} of {len(names)} labeled {kind} have '{label.name}'. "
                    f"The others, such as {lacking[0]}, say that it is not there: check that it was drawn "
                    "wherever it is in view, and for a stray value or a misspelling."
                )
                break


def _warn_of_lost_components(binding: Binding, facts: list[CaseFacts], progress: Progress) -> None:
    spacing, names = np.array(binding.card.spacing_mm), {x.value: x.name for x in binding.card.labels}
    for value, components in pooled(case.components for case in facts).items():
        if value in binding.values and not components.survive(spacing):
            enough = spacing
            while not components.survive(enough):
                enough = np.minimum(enough, 0.98 * enough.max())
            enough = np.minimum(enough, enough.max() / SPACING_MARGIN)
            # Where the scans are coarser already, a finer spacing keeps nothing more.
            enough = np.minimum(np.maximum(enough, components.spacing.min(axis=0)), spacing)
            lost, name = max(round(components.lost_at(spacing)), 1), names[binding.values[value]]
            progress.warn(
                f"At a spacing of {_millimeters(spacing)}, about {lost} of the {len(components)} pieces of "
                f"'{name}' in the training cases are too small and vanish, so the model cannot learn them. "
                f"A recipe with a spacing_mm of {_millimeters(enough)} keeps them."
            )


def _millimeters(lengths: Iterable[float]) -> str:
    return " x ".join(f"{length:.3g}" for length in lengths) + " mm"

"""Naming the labels of a data set whose files do not: by the user's word, or by the values that occur."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from ShuffleMixerCore.imaging.measures import count_values
from ShuffleMixerCore.models.label_names import make_label, numbered_label
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.data.dataset import IGNORE, Dataset
from ShuffleMixerCore.training.data.loading import read_labels


def with_given_names(dataset: Dataset, names: Mapping[int, str]) -> Dataset:
    """Several values may share a name. Values that are not named keep the names that the data gives them.

    A label named `ignore`, by the user or by the data, marks unlabeled voxels.
    """
    every = {label.value: label.name for label in dataset.labels} | dict(names)
    ignored = {value for value, name in every.items() if name.casefold() == IGNORE}
    if dataset.ignored and dataset.ignored not in names:
        ignored.add(dataset.ignored)
    if len(ignored) > 1:
        raise InputError(f"Several values of {dataset.source} are named {IGNORE}. Give that name to one.")
    given = [make_label(value, name) for value, name in names.items() if value not in ignored]
    own = () if dataset.names_are_assumed and given else dataset.labels
    kept = [label for label in own if label.value not in {*names, *ignored}]
    values = {label.value for label in kept}
    return replace(
        dataset,
        labels=tuple(sorted([*kept, *given], key=lambda label: label.value)),
        regions=tuple(region for region in dataset.regions if values.issuperset(region.values)),
        ignored=min(ignored, default=None),
        names_are_assumed=dataset.names_are_assumed and not given,
    )


def with_checked_assumption(dataset: Dataset) -> Dataset:
    """In BraTS, 1 is the necrotic core. But masks that hold nothing else outline the whole tumor."""
    if not dataset.names_are_assumed:
        return dataset
    found: set[int] = set()
    for values in _values_by_case(dataset):
        if (found := found | values) - {1}:
            return dataset
    if not found:
        return dataset
    warning = (
        f"The label maps in {dataset.source} hold only the value 1, which is taken as the whole tumor. "
        "If it is something else, name it with --labels."
    )
    return replace(with_given_names(dataset, {1: "whole tumor"}), warnings=(*dataset.warnings, warning))


def with_numbered_names(dataset: Dataset) -> Dataset:
    values = sorted(set().union(*_values_by_case(dataset)))
    return replace(dataset, labels=tuple(numbered_label(value) for value in values))


def _values_by_case(dataset: Dataset) -> Iterator[set[int]]:
    for case in dataset.cases:
        with suppress(InputError):  # the survey lists a damaged file with all other faults
            yield set(count_values(read_labels(case).voxels)) - {0, dataset.ignored}

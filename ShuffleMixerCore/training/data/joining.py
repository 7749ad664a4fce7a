"""Several data sets as one: which channels and labels a model needs to learn from them all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ShuffleMixerCore.models.card import Channel, Label, ModelCard, Region
from ShuffleMixerCore.models.channels import MR_SEQUENCES
from ShuffleMixerCore.models.label_names import match_labels, name_key
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.data.dataset import Dataset, Listing
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.label_names import (
    with_checked_assumption,
    with_given_names,
    with_numbered_names,
)
from ShuffleMixerCore.training.data.naming import UNNAMED, match_regions


def find_datasets(listings: Sequence[Listing]) -> list[Dataset]:
    """Where there are several, all have named labels, and each case's name starts with that of its set."""
    datasets = [
        with_checked_assumption(with_given_names(find_dataset(path), names or {})) for path, names in listings
    ]
    if len(datasets) == 1:
        return datasets
    if not any(dataset.labels for dataset in datasets):
        datasets = list(map(with_numbered_names, datasets))
    for dataset in datasets:
        if not dataset.labels:
            raise InputError(
                f"{dataset.source} does not name its labels, so they cannot be matched with those of the "
                "other data. Add --labels after its --data, as in --labels 1=liver."
            )
    return [
        replace(dataset, cases=tuple(replace(case, name=f"{name}/{case.name}") for case in dataset.cases))
        for dataset, name in zip(datasets, set_names(datasets), strict=True)
    ]


def set_names(datasets: Sequence[Dataset]) -> list[str]:
    """The names of their folders or tables, numbered where they are equal."""
    paths = [dataset.source.resolve() for dataset in datasets]
    names = [path.parent.name if path.suffix.lower() == ".json" else path.name for path in paths]
    counts = Counter(names)
    return [f"{name} {n}" if counts[name] > 1 else name for n, name in enumerate(names, 1)]


def joined(datasets: Sequence[Dataset], start: ModelCard | None = None, keep_labels: bool = False) -> Dataset:
    """All cases, channels and labels. A label that names a region of other data or of `start` is left out.

    A label keeps its value unless an earlier one has that. With `keep_labels`, those of `start` come first.
    """
    labels, regions = _inherited(datasets, start) if start else ([], [])
    if start and keep_labels:
        labels, regions = list(start.labels), list(start.regions or regions)
    is_mixed = bool(labels) or len(datasets) > 1
    # Sets with regions come first, so that it does not matter in which order the user gives the sets.
    for dataset in sorted(datasets, key=lambda each: (not each.regions, not each.names_are_assumed)):
        whole = _only_as_regions(dataset, labels, regions)
        values = {value: match.value for value, match in match_labels(dataset.labels, labels).items()}
        for label in (each for each in dataset.labels if each.value not in {*values, *whole}):
            if twin := next((each for each in labels if each.name == label.name), None):
                values[label.value] = twin.value
            else:
                taken = {each.value for each in labels}
                values[label.value] = max(taken) + 1 if label.value in taken else label.value
                labels.append(replace(label, value=values[label.value]))
        known = {name_key(region.name) for region in regions}
        regions += [
            Region(region.name, tuple(values[value] for value in region.values))
            for region in dataset.regions
            if name_key(region.name) not in known and values.keys() >= set(region.values)
        ]
    if regions and is_mixed:  # a label in no region would not be scored
        covered = {value for region in regions for value in region.values}
        regions += [Region(label.name, (label.value,)) for label in labels if label.value not in covered]
    return Dataset(
        datasets[0].source,
        _channels(datasets),
        tuple(case for dataset in datasets for case in dataset.cases),
        tuple(sorted(labels, key=lambda label: label.value)),
        tuple(regions),
    )


def _inherited(datasets: Sequence[Dataset], start: ModelCard) -> tuple[list[Label], list[Region]]:
    """The labels and regions of `start` that lie within what the data labels only as a region."""
    regions = start.regions or start.totals
    covered = {
        own
        for dataset in datasets
        for value in _only_as_regions(dataset, start.labels, regions)
        for own in match_regions(dataset.labels, dataset.regions, regions)[value]
    }
    return (
        [label for label in start.labels if label.value in covered],
        [region for region in regions if covered.issuperset(region.values)],
    )


def without_labels_for_regions(card: ModelCard) -> ModelCard:
    """Drops the labels that only name a region of others, which a recipe may have added."""
    named = {name_key(region.name): region.values for region in (*card.regions, *card.totals)}
    labels = [each for each in card.labels if each.value in named.get(name_key(each.name), (each.value,))]
    return replace(card, labels=tuple(labels))


def _only_as_regions(dataset: Dataset, labels: Sequence[Label], regions: Sequence[Region]) -> set[int]:
    """The values of the data's labels that match none of `labels`, but lie in `regions`."""
    in_regions = match_regions(dataset.labels, dataset.regions, regions)
    return in_regions.keys() - match_labels(dataset.labels, labels).keys()


def _channels(datasets: Sequence[Dataset]) -> tuple[Channel, ...]:
    """A channel without a name is taken for the only named one."""
    if len(datasets) == 1:
        return datasets[0].channels
    named = {each.name: each for dataset in datasets for each in dataset.channels if each != UNNAMED}
    for dataset in datasets:
        if len(named) > 1 and UNNAMED in dataset.channels:
            raise InputError(
                f"{dataset.source} does not say which of {', '.join(named)} its scans are. "
                "Name its channel in a dataset.json."
            )
    if set(named.values()) <= set(MR_SEQUENCES):
        return tuple(each for each in MR_SEQUENCES if each.name in named) or (UNNAMED,)
    return tuple(named.values())

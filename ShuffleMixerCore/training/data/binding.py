"""Matching a data set's channels and labels to a model's: by name, never by position."""

from dataclasses import dataclass, field, replace

import numpy as np

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import MAX_LABEL_VALUE, ModelCard, Region
from ShuffleMixerCore.models.channels import match_channels
from ShuffleMixerCore.models.label_names import match_labels, numbered_label
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.data.dataset import Case, Dataset
from ShuffleMixerCore.training.data.loading import load_case
from ShuffleMixerCore.training.data.naming import match_regions


@dataclass(frozen=True)
class Binding:
    """`channels` maps the model's channel names to the data's; `values` the data's labels to the model's.

    `partial` has the data's labels that only say that a voxel has one of several values of the model.
    """

    dataset: Dataset
    card: ModelCard
    channels: dict[str, str]
    values: dict[int, int]
    partial: dict[int, tuple[int, ...]] = field(default_factory=dict)

    @property
    def labeled(self) -> set[int]:
        """The model's values that the data labels, alone or within a region."""
        return set(self.values.values()).union(*self.partial.values())

    @property
    def extra_values(self) -> dict[int, int]:
        """For the data's partial labels and `ignore`, values in the truth that follow the model's own."""
        own = [*self.partial, *filter(None, [self.dataset.ignored])]
        return {value: code for code, value in enumerate(own, max(x.value for x in self.card.labels) + 1)}

    @property
    def ignored(self) -> int | None:
        """The value that unlabeled voxels have in the truth."""
        return self.extra_values.get(self.dataset.ignored or 0)

    def candidates(self) -> dict[int, set[int]]:
        """For each value in the truth, the model's values that a voxel may have.

        What the data does not label may lie anywhere in its background.
        """
        known = [label.value for label in self.card.labels]
        return {
            0: {0, *known} - self.labeled,
            **{value: {value} for value in known},
            **{code: set(self.partial.get(value, (0, *known))) for value, code in self.extra_values.items()},
        }

    def truth_values(self, target: Region) -> list[int] | None:
        """The values in the truth that make up `target`. None if the data cannot tell where that is."""
        ignored, wanted = self.ignored, set(target.values)
        found = {value: own for value, own in self.candidates().items() if value != ignored and own & wanted}
        return list(found) if all(own <= wanted for own in found.values()) else None

    def for_case(self, case: Case) -> "Binding":
        """Without the labels that nobody has checked in that case."""
        if (checked := case.checked) is None:
            return self
        values = {value: own for value, own in self.values.items() if value in checked}
        partial = {value: own for value, own in self.partial.items() if value in checked}
        return replace(self, values=values, partial=partial)

    def channels_of(self, case: Case) -> dict[str, str]:
        present = self.dataset.channels_of(case)
        return {name: own for name, own in self.channels.items() if own in present}

    def load(self, case: Case) -> tuple[dict[str, Volume], np.ndarray]:
        """The model's input, and the truth on the grid of its first channel."""
        values = self.values | self.extra_values
        # drop the segments that the model lacks, which would cut holes into those they overlap
        if case.segments is not None:
            case = replace(case, segments=tuple(part for part in case.segments if part.value in values))
        loaded = load_case(case, self.dataset)
        if not self.dataset.labels and (unknown := loaded.values - set(values)):
            raise InputError(
                f"{case.label} holds the value {min(unknown)}, which the model {self.card.name} has no label "
                "for. Name the data's labels in a dataset.json."
            )
        volumes = {name: loaded.volumes[own] for name, own in self.channels_of(case).items()}
        table = np.zeros(MAX_LABEL_VALUE + 1, np.min_scalar_type(max(values.values(), default=0)))
        table[list(values)] = list(values.values())
        return volumes, np.asfortranarray(table[loaded.labels_on(next(iter(volumes.values())))])


def bind(dataset: Dataset, card: ModelCard) -> Binding:
    """Named labels that the model lacks become background. Unnamed labels are matched by value."""
    values, partial = {label.value: label.value for label in card.labels}, {}
    if (
        dataset.labels
        and all(each == numbered_label(each.value) for each in dataset.labels)
        and not match_labels(dataset.labels, card.labels)
    ):
        values = {each.value: each.value for each in dataset.labels if each.value in values}
    elif dataset.labels:
        values = {value: match.value for value, match in match_labels(dataset.labels, card.labels).items()}
        regions = match_regions(dataset.labels, dataset.regions, (*card.regions, *card.totals))
        values = {value: own[0] for value, own in regions.items() if len(own) == 1} | values
        partial = {value: own for value, own in regions.items() if value not in values}
    if not values and not partial:
        raise InputError(
            f"No label in {dataset.source} ({', '.join(label.name for label in dataset.labels)}) is named "
            f"like one of the model's ({', '.join(label.name for label in card.labels)}). "
            "Use the same names."
        )
    return Binding(dataset, card, bind_channels(dataset, card), values, partial)


def bind_channels(dataset: Dataset, card: ModelCard) -> dict[str, str]:
    names = [channel.name for channel in dataset.channels]
    if len(names) == len(card.channels) == 1:
        return {card.channels[0].name: names[0]}
    found = match_channels(card.channels, names)
    if not found or not card.runs_on(found):
        missing = [channel.name for channel in card.channels if channel.name not in found]
        raise InputError(
            f"The model needs the channel {' or '.join(card.needs_one_of) or ', '.join(missing)}, but "
            f"{dataset.source} has {', '.join(names)}. Name the data's channels as the model does."
        )
    return {name: names[index] for name, index in found.items()}

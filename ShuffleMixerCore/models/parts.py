"""The cards of a model's several networks, and the card for only some of its labels."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ShuffleMixerCore.models.card import Label, ModelCard
from ShuffleMixerCore.models.label_names import name_key
from ShuffleMixerCore.models.library import has_weights
from ShuffleMixerCore.models.stages import Crop
from ShuffleMixerCore.runtime.errors import InputError


def part_cards(card: ModelCard) -> list[ModelCard]:
    """Raises ValueError if a part does not fit the card."""
    labels = {label.value: label for label in card.labels}
    if unknown := {value for part in card.parts for value in part.values} - labels.keys():
        raise ValueError(f"a part names the value {min(unknown)}, which no label has")
    return [
        replace(
            _with_labels(card, [labels[value] for value in part.values]),
            network=part.network,
            preprocessing=part.preprocessing,
            inference=part.inference,
        )
        for part in card.parts
    ]


def subset_card(card: ModelCard, structures: Collection[str]) -> ModelCard:
    """With only the labels that `structures` name, and a crop to them if its locator is at hand."""
    if not structures:
        return card
    if card.subsets is None:
        raise InputError(f"The model {card.name} always draws all its structures. Name none.")
    chosen = {_label_named(card, name).value for name in structures}
    subset = _with_labels(card, [label for label in card.labels if label.value in chosen])
    locator = card.subsets.locator
    if locator is None or not has_weights(locator):
        return subset
    names = tuple(label.name for label in subset.labels)
    crop = Crop(model=locator, labels=names, margin_mm=card.subsets.margin_mm, optional=True)
    return replace(subset, preprocessing=(crop, *card.preprocessing))


def _label_named(card: ModelCard, name: str) -> Label:
    key = name_key(name)
    for label in card.labels:
        if key in map(name_key, (label.name, *label.aliases)):
            return label
    similar = [
        label.name for label in card.labels if set(key) - {"left", "right"} & set(name_key(label.name))
    ]
    remedy = (
        f"Name one of: {', '.join(similar)}."
        if similar
        else "The panel's Options list its labels, as does 'shufflemixer models'."
    )
    raise InputError(f"The model {card.name} has no structure '{name}'. {remedy}")


def _with_labels(card: ModelCard, labels: Sequence[Label]) -> ModelCard:
    values = {label.value for label in labels}
    return replace(
        card,
        labels=tuple(label if label.partner in values else replace(label, partner=None) for label in labels),
        regions=tuple(region for region in card.regions if values.issuperset(region.values)),
        totals=tuple(total for total in card.totals if values.issuperset(total.values)),
        parts=(),
    )

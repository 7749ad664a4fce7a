"""What a card says of a result's volumes: its totals, what is not assessed, and how figures are shown.

The panel uses it too, so it needs the standard library alone.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from ShuffleMixerCore.models.card import Label, ModelCard, Region
from ShuffleMixerCore.models.channels import words

NOT_ASSESSED = "not assessed"
ASYMMETRY_FORMULA = "200 (left - right) / (left + right)"
CONFIDENCE_MEANING = "The confidence ranks structures for review, from 0 to 1. It is not a probability."
_SIDE_CODES = {"7771000": "left", "24028007": "right"}  # SNOMED CT


@dataclass(frozen=True)
class Total:
    """`asymmetry_percent` is None unless the labels are a left and a right one, and both were found."""

    name: str
    values: tuple[int, ...]
    volume_ml: float
    asymmetry_percent: float | None = None


def reported_totals(card: ModelCard) -> tuple[Region, ...]:
    """The card's totals, or else its regions of several labels. None has the name of a label."""
    names = {label.name for label in card.labels}
    totals = card.totals or (region for region in card.regions if len(region.values) > 1)
    return tuple(replace(each, name=f"{each.name}, total") if each.name in names else each for each in totals)


def totals_of(
    card: ModelCard, volumes_ml: Mapping[int, float], not_assessed: Collection[str] = ()
) -> tuple[Total, ...]:
    """`volumes_ml` is by label value. A total that is not assessed is 0, as such a label is."""
    totals = []
    for region in reported_totals(card):
        own = {value: 0.0 if region.name in not_assessed else volumes_ml[value] for value in region.values}
        pair = left_and_right(card, region)
        asymmetry = asymmetry_percent(own[pair[0]], own[pair[1]]) if pair else None
        totals.append(Total(region.name, region.values, sum(own.values()), asymmetry))
    return tuple(totals)


def left_and_right(card: ModelCard, total: Region) -> tuple[int, int] | None:
    """The values of a total of exactly two partners, if the card tells which side each is on."""
    labels = [label for label in card.labels if label.value in total.values]
    if len(labels) != 2 or labels[0].partner != labels[1].value:
        return None
    by_side = {_side(card, label): label.value for label in labels}
    return (by_side["left"], by_side["right"]) if by_side.keys() == {"left", "right"} else None


def paired_totals(card: ModelCard) -> list[str]:
    """The names of the totals that have an asymmetry."""
    return [total.name for total in reported_totals(card) if left_and_right(card, total)]


def asymmetry_percent(left_ml: float, right_ml: float) -> float | None:
    """Positive if the left is larger. None if a side is missing."""
    return 200 * (left_ml - right_ml) / (left_ml + right_ml) if left_ml and right_ml else None


def _side(card: ModelCard, label: Label) -> str | None:
    modifier = label.terminology.modifier if label.terminology else None
    named = next((word for word in words(label.name) if word in _SIDE_CODES.values()), None)
    coded = _SIDE_CODES.get(modifier.value) if modifier else None
    return coded or named or card.expects.structure(label.name, *label.aliases).side


def merges(card: ModelCard, channels: Collection[str]) -> dict[int, int]:
    """For each label that these channels cannot show, the value that its voxels get. 0 is the background."""
    lacking = [label for label in card.labels if label.needs and label.needs not in channels]
    values = {label.value for label in lacking}
    return {label.value: 0 if label.merges_into in values else label.merges_into or 0 for label in lacking}


def not_assessed(card: ModelCard, merged: Mapping[int, int]) -> tuple[str, ...]:
    """The names of the `merged` labels, and of the totals that lose voxels or gain others' by that."""
    labels = [label.name for label in card.labels if label.value in merged]
    totals = [
        total.name
        for total in reported_totals(card)
        if any((value in total.values) != (into in total.values) for value, into in merged.items())
    ]
    return (*labels, *totals)


def decimals(card: ModelCard, values: Collection[int]) -> int:
    """For the volume of a label or a total: 2 if all of its labels are expected to be small, else 1."""
    labels = [label for label in card.labels if label.value in values]
    return min((card.expects.structure(label.name, *label.aliases).decimals for label in labels), default=1)


def volume_text(volume_ml: float, places: int) -> str:
    """Without the unit. What was found never reads as 0."""
    step = 10**-places
    return f"< {step:.{places}f}" if 0 < volume_ml < step else f"{volume_ml:.{places}f}"


def confidence_text(confidence: float, min_confidence: float) -> str:
    return f"{confidence:.2f}{' (low)' * (confidence < min_confidence)}"

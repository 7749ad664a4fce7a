"""Labels that have only a name or a number, and telling when two labels mean the same structure."""

import colorsys
import re
from collections.abc import Sequence

from ShuffleMixerCore.models.card import Label
from ShuffleMixerCore.models.channels import words

_SIDES = {"left": "left", "l": "left", "lt": "left", "right": "right", "r": "right", "rt": "right"}


def make_label(value: int, name: str) -> Label:
    """The hues step by the golden angle, so that neighbors differ."""
    red, green, blue = colorsys.hsv_to_rgb(value * 0.618 % 1, 0.65, 0.9)
    return Label(value, name, (round(255 * red), round(255 * green), round(255 * blue)))


def numbered_label(value: int) -> Label:
    return make_label(value, f"label {value}")


def name_key(name: str) -> tuple[str, ...]:
    """Equal for names that differ in case, punctuation or word order: `Kidney_L` and `left kidney`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(sorted(_SIDES.get(word, word) for word in words(spaced)))


def _name_keys(label: Label) -> set[tuple[str, ...]]:
    return set(map(name_key, (label.name, *label.aliases)))


def same_name(first: Label, second: Label) -> bool:
    return bool(_name_keys(first) & _name_keys(second))


def same_label(label: Label, others: Sequence[Label]) -> Label | None:
    """The one of `others` with this label's name or, failing that, the only one with its code and side."""

    def code_and_side(each: Label) -> object:
        sides = set(name_key(each.name)) & set(_SIDES.values())
        return each.terminology and (
            each.terminology.identity(),
            None if each.terminology.modifier else sides,
        )

    named = [other for other in others if name_key(other.name) == name_key(label.name)]
    named += [other for other in others if same_name(other, label)]
    coded = [other for other in others if label.terminology and code_and_side(other) == code_and_side(label)]
    if named:
        return named[0]
    return coded[0] if len(coded) == 1 else None


def match_labels(labels: Sequence[Label], others: Sequence[Label]) -> dict[int, Label]:
    """Each label's match in `others`, by its value. If several share a match, only a match by name counts."""
    matches = [same_label(label, others) for label in labels]
    return {
        label.value: match
        for label, match in zip(labels, matches, strict=True)
        if match and (matches.count(match) == 1 or same_name(label, match))
    }

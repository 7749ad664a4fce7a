"""A segmentation in any form, as a list of named masks. Segments may overlap and lie on different grids."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ShuffleMixerCore.imaging.masks import Mask, masks_by_value
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import MAX_LABEL_VALUE, Label, ModelCard, Terminology
from ShuffleMixerCore.models.label_names import numbered_label
from ShuffleMixerCore.models.lesions import Kind, kind_of
from ShuffleMixerCore.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Segment:
    """`value` is that of the card's label which it stands for, and makes it a part of the card's totals.

    `edited` is False for a model's untouched result, True once a person has drawn or changed it, and None
    if that is not known. `is_lesion` overrules what its terminology and its name say.
    """

    name: str
    color: tuple[int, int, int]
    mask: Mask
    terminology: Terminology | None = None
    value: int | None = None
    edited: bool | None = None
    is_lesion: bool = False

    @classmethod
    def of_label(cls, label: Label, mask: Mask, edited: bool | None = None) -> "Segment":
        return cls(label.name, label.color, mask, label.terminology, label.value, edited)

    @property
    def kind(self) -> Kind:
        return "lesion" if self.is_lesion else kind_of(self.name, self.terminology)


@dataclass(frozen=True, eq=False)
class SegmentSet:
    """`name` is for messages. Segments that share a name are numbered, so that a name identifies one.

    The rest is what is known of the run that made it: the model's `card`, the `confidence` by the name of a
    label or total, the names that were `not_assessed`, the run's `warnings`, and how many of its segments
    were `deleted`, where a file no longer has their names. With a `model_sha256`, the noise of those very
    weights holds for it.
    """

    segments: tuple[Segment, ...]
    name: str = "the segmentation"
    card: ModelCard | None = None
    confidence: Mapping[str, float] = field(default_factory=dict)
    not_assessed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    deleted: int = 0
    model_sha256: str | None = None

    def __post_init__(self) -> None:
        distinct: dict[str, Segment] = {}
        for segment in self.segments:
            name, number = segment.name, 1
            while name in distinct:
                number += 1
                name = f"{segment.name} ({number})"
            distinct[name] = replace(segment, name=name)
        object.__setattr__(self, "segments", tuple(distinct.values()))

    @property
    def is_by_model(self) -> bool:
        """Whether a model is known to have made a segment, which may have been edited since."""
        return bool(self.confidence) or any(segment.edited is False for segment in self.segments)

    def with_names(self, names: Mapping[int, str]) -> "SegmentSet":
        """`names` is by a label map's value, for those that are still called `label 3`."""
        by_number = {numbered_label(value).name: name for value, name in names.items()}
        named = (replace(each, name=by_number.get(each.name, each.name)) for each in self.segments)
        return replace(self, segments=tuple(named))

    @classmethod
    def of_label_map(
        cls, labels: Volume, card: ModelCard | None = None, edited: bool | None = None
    ) -> "SegmentSet":
        """One segment for each value that occurs. Without a name from the card, it is `label 3`."""
        known = {label.value: label for label in card.labels} if card else {}
        segments = [
            Segment.of_label(known[value], mask, edited)
            if value in known
            else replace(Segment.of_label(numbered_label(value), mask), value=None)
            for value, mask in masks_by_value(whole_numbers(labels), labels.affine).items()
        ]
        return cls(tuple(segments), labels.name, card)


def whole_numbers(labels: Volume) -> np.ndarray:
    """The voxels in the smallest unsigned type, or the reason why they are no labels."""
    voxels = labels.voxels
    if voxels.dtype == np.uint8:
        return voxels
    whole = voxels.dtype.kind != "f" or np.array_equal(voxels, np.rint(voxels))
    if not whole or voxels.min() < -0.5 or voxels.max() > MAX_LABEL_VALUE:
        raise InputError(
            f"{labels.name} holds NaN, fractions or values outside 0 to {MAX_LABEL_VALUE}. "
            "Check that it is a label map, and that it was not interpolated."
        )
    return voxels.astype(np.min_scalar_type(int(voxels.max())))

"""The cases and the data set that every layout of training data is read into."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ShuffleMixerCore.models.card import Channel, Label, Region

IGNORE = "ignore"  # nnU-Net's name for the label of unlabeled voxels
Split = Literal["training", "validation", "test"]
SPLIT_WORDS: dict[str, Split] = {
    "train": "training",
    "training": "training",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
}
PATIENT_TITLES = tuple(  # of a table's column, with their words joined
    who + suffix
    for who in ("patient", "pat", "subject", "participant", "mrn")
    for suffix in ("", "id", "name", "number", "no", "nr", "code")
)


def listed_path(listing: Path, text: str) -> Path:
    """A path that the file `listing` gives: relative to it, and perhaps written on Windows."""
    return listing.parent / Path(text.strip().replace("\\", "/")).expanduser()


class StoredSegment(NamedTuple):
    """Where a file keeps a named segment, and the `value` that it has throughout the data set."""

    layer: int
    stored_value: int
    value: int


@dataclass(frozen=True)
class Case:
    """`images` has one file per channel, or a single file that holds them all.

    `segments` is set when `label` has named segments, whose numbers differ from file to file.
    `patient` is equal for the cases of one patient, and empty where the data does not say.
    `channels` names the images of a case that has only some of the data set's channels.
    `checked` has the only values that the case labels, if it does not label all of the data set's.
    """

    name: str
    images: tuple[Path, ...]
    label: Path
    split: Split | None = None
    segments: tuple[StoredSegment, ...] | None = None
    patient: str = ""
    channels: tuple[str, ...] = ()
    checked: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Dataset:
    """`labels` is empty when the data names none. `faults` and `warnings` come from listing the cases.

    Voxels with the value `ignored` are unlabeled. With `names_are_assumed`, the layout named the labels.
    """

    source: Path
    channels: tuple[Channel, ...]
    cases: tuple[Case, ...]
    labels: tuple[Label, ...] = ()
    regions: tuple[Region, ...] = ()
    faults: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    ignored: int | None = None
    names_are_assumed: bool = False

    def channels_of(self, case: Case) -> tuple[str, ...]:
        return case.channels or tuple(channel.name for channel in self.channels)


class Listing(NamedTuple):
    """A data set as the user gives it. `names` replaces the names of its labels, by value."""

    path: Path
    names: Mapping[int, str] | None = None


def patient_leaks(members: Iterable[tuple[str, Split | None, str]], source: Path, kind: str) -> list[str]:
    """A fault for each patient in several splits. Each member is a patient, a split and a case's name."""
    by_patient: dict[str, dict[str, str]] = defaultdict(dict)
    for patient, split, name in members:
        by_patient[patient][split or "training"] = name
    return [
        f"In {source}, the {kind} {' and '.join(own.values())} are one patient's, but serve for "
        f"{' and '.join(own)}. Put each patient in one split."
        for own in by_patient.values()
        if len(own) > 1
    ]

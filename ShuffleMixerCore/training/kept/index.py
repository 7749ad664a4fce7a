"""`training-set.json`, which lists a set's cases. The panel reads it, so it needs the standard library alone.

A case's files never change. Keeping it again writes a new revision, and replacing the index commits that.
"""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

from ShuffleMixerCore.models.card import Label
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import decode, read_json, write_json

INDEX_FILE, CASES_FOLDER = "training-set.json", "cases"
FORMAT_VERSION = 1
ONLY_CHANNEL = "image"  # the name of a scan that is not one of several sequences
_REMEDY = "Restore it from a backup."


@dataclass(frozen=True, kw_only=True)
class KeptCase:
    """`checked_ml` has each structure that the user has checked, by name. With 0 it is known to be absent.

    `digests` are hashes of the first channel's voxels, by which the scan is recognized.
    """

    number: int
    revision: int
    patient: int  # the number of one of that patient's cases
    held_out: bool
    channels: tuple[str, ...]
    is_ct: bool
    checked_ml: dict[str, float]
    digests: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.channels or not all(re.fullmatch(r"\w[\w-]*", name) for name in self.channels):
            raise ValueError(f"the channels of {self.name} are not plain words")

    @property
    def name(self) -> str:
        return f"case-{self.number:04}"

    @property
    def folder(self) -> Path:
        """Within the set's, as are the files."""
        return Path(CASES_FOLDER, f"{self.name}-r{self.revision}")

    @property
    def images(self) -> tuple[Path, ...]:
        return tuple(self.folder / f"scan-{channel}.nii.gz" for channel in self.channels)

    @property
    def labels(self) -> Path:
        return self.folder / "labels.nii.gz"


@dataclass(frozen=True, kw_only=True)
class KeptSet:
    """`labels` has the values in the cases' label maps. No number of a case is given twice."""

    format_version: int = FORMAT_VERSION
    labels: tuple[Label, ...] = ()
    cases: tuple[KeptCase, ...] = ()
    last_number: int = 0

    def checked_labels(self) -> tuple[Label, ...]:
        return tuple(label for label in self.labels if any(label.name in c.checked_ml for c in self.cases))

    def case(self, name: str) -> KeptCase:
        if found := next((case for case in self.cases if case.name == name), None):
            return found
        raise InputError(f"The training set has no {name}. Another Slicer may have removed it.")

    def patient_count(self) -> int:
        return len({case.patient for case in self.cases})

    def faults_of(self, case: KeptCase, folder: Path) -> list[str]:
        faults = []
        if not all((folder / file).is_file() for file in (*case.images, case.labels)):
            faults.append("Its files are missing. Remove it, or keep it again.")
        if 2 * sum(each.is_ct == case.is_ct for each in self.cases) < len(self.cases):
            faults.append(
                f"It is {'a' if case.is_ct else 'no'} CT, unlike most cases. Keep it in another set."
            )
        if not any(case.checked_ml.values()):
            faults.append("It teaches only that its structures are absent.")
        return faults

    def untaught(self) -> list[str]:
        """The structures that no training case shows."""
        taught = {name for c in self.cases if not c.held_out for name, ml in c.checked_ml.items() if ml}
        return [label.name for label in self.checked_labels() if label.name not in taught]


def read_set(folder: Path) -> KeptSet:
    """A folder without an index is an empty set."""
    if not (path := folder / INDEX_FILE).exists():
        return KeptSet()
    data = read_json(path, _REMEDY)
    if data.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {data.get('format_version')}, not {FORMAT_VERSION}. "
            "Update ShuffleMixer."
        )
    try:
        return decode(KeptSet, data)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. {_REMEDY}") from error


def write_set(kept: KeptSet, folder: Path) -> None:
    write_json(folder / INDEX_FILE, asdict(kept))

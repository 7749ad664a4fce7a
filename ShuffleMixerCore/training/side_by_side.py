"""The old and the new model's scores, as a run stores them. It needs the standard library alone."""

from dataclasses import asdict, dataclass
from pathlib import Path

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import decode, read_json, write_json

FILE_NAME = "side-by-side.json"
FORMAT_VERSION = 1
HEADINGS = ("Structure", "Old", "New", "Cases", "Same as old")
_ENOUGH_PATIENTS = 5
_DRIFT = 0.8  # the agreement under which a structure has not been kept
_NOT_LEARNED = 0.1  # Dice
_WORSE = 0.05  # Dice, against the old model's


@dataclass(frozen=True)
class Row:
    """Mean Dice on the `cases` that label the structure. On the others, that of the two models' masks."""

    name: str
    before: float | None
    after: float | None
    cases: int
    agreement: float | None = None

    def cells(self) -> tuple[str, ...]:
        before, after, agreement = (
            "-" if x is None else f"{x:.2f}" for x in (self.before, self.after, self.agreement)
        )
        return self.name, before, after, str(self.cases or "-"), agreement


@dataclass(frozen=True, kw_only=True)
class SideBySide:
    format_version: int = FORMAT_VERSION
    patients: int  # that were held out
    rows: tuple[Row, ...]

    def remarks(self) -> list[str]:
        remarks = []
        if self.patients < _ENOUGH_PATIENTS:
            remarks.append(
                f"Only {self.patients} patient{' was' if self.patients == 1 else 's were'} held out: too "
                "few to tell how good the new model is, or whether it is better. Look at its results."
            )
        elif rare := [row.name for row in self.rows if 0 < row.cases < _ENOUGH_PATIENTS]:
            remarks.append(f"Too few held-out cases to tell for: {', '.join(rare)}.")
        scored = [(row.name, row.before or 0, row.after) for row in self.rows if row.after is not None]
        if worse := [name for name, before, after in scored if after < before - _WORSE]:
            remarks.append(f"The new model does worse than the old one on: {', '.join(worse)}.")
        if missed := [name for name, _, after in scored if after < _NOT_LEARNED and name not in worse]:
            remarks.append(
                f"The new model all but misses: {', '.join(missed)}. Train for longer, or on more cases."
            )
        if drifted := [row.name for row in self.rows if row.agreement is not None and row.agreement < _DRIFT]:
            remarks.append(
                f"The new model draws these unlike the old one, and no label says which is right: "
                f"{', '.join(drifted)}. Check them."
            )
        return remarks


def write_side_by_side(scores: SideBySide, folder: Path) -> None:
    write_json(folder / FILE_NAME, asdict(scores))


def read_side_by_side(folder: Path) -> SideBySide | None:
    """None if there is none that this version can read."""
    try:
        scores = decode(SideBySide, read_json(folder / FILE_NAME, ""))
    except (InputError, ValueError):
        return None
    return scores if scores.format_version == FORMAT_VERSION else None

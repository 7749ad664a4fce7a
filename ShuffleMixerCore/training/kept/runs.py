"""The runs on a training set, as their folders tell of them. It needs the standard library alone."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ShuffleMixerCore.models.card import CARD_FILE, read_card
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import read_json
from ShuffleMixerCore.training.run_files import LOG_FILE, RUN_FILE
from ShuffleMixerCore.training.side_by_side import Row, SideBySide, read_side_by_side

RUNS_FOLDER = "runs"
_NAME = re.compile(r"(.*)-taught-(\d+)")

Curve = tuple[tuple[float, float], ...]  # seconds and loss


@dataclass(frozen=True)
class RunState:
    """`seconds` have been spent up to the last checkpoint. A finished run has `scores`."""

    folder: Path
    minutes: float
    seconds: float
    loss: Curve
    validation_loss: Curve
    scores: SideBySide | None
    training: tuple[str, ...]  # the names of its cases
    validation: tuple[str, ...]

    def start_name(self) -> str:
        """That of the model with which its line of runs began."""
        return _NAME.sub(r"\1", self.folder.name)


def next_run(folder: Path, start: str | None) -> Path:
    """Its name becomes the model's. That of the last attempt is used again if no run came of it."""
    stem = _NAME.sub(r"\1", plain_name(start or "new"))
    return folder / RUNS_FOLDER / f"{stem}-taught-{max(_runs(folder), default=0) + 1}"


def plain_name(model: str) -> str:
    """A card's name, as that of a folder."""
    return re.sub(r"[^\w-]+", "-", model).strip("-") or "model"


def last_run(folder: Path) -> RunState | None:
    runs = _runs(folder)
    return run_state(runs[max(runs)]) if runs else None


def run_state(run: Path) -> RunState:
    data, rows = read_json(run / RUN_FILE, "Restore it, or train again."), []
    with suppress(OSError), (run / LOG_FILE).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    try:
        loss, held_out = (
            tuple((float(row["seconds"]), float(row[key])) for row in rows if row[key])
            for key in ("loss", "validation_loss")
        )
    except (KeyError, ValueError, TypeError):  # a spreadsheet has saved it; the next checkpoint restores it
        loss = held_out = ()
    try:
        minutes = float(data["budget"]["minutes"])
        training, validation = tuple(data["training"]), tuple(data["validation"])
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f"{run / RUN_FILE} is damaged. Restore it, or train again.") from error
    seconds, scores = loss[-1][0] if loss else 0.0, _scores(run, len(validation))
    return RunState(run, minutes, seconds, loss, held_out, scores, training, validation)


def cases_seen_by(model: Path, folder: Path) -> set[str]:
    """For a model of this set's runs, the cases that it or an earlier run has trained on."""
    runs = _runs(folder)
    own = next((number for number, run in runs.items() if run.resolve() == model.resolve()), 0)
    return {case for number, run in runs.items() if number <= own for case in run_state(run).training}


def _scores(run: Path, held_out: int) -> SideBySide | None:
    if not (run / CARD_FILE).exists() or not (provenance := read_card(run).provenance).scored_on:
        return None
    rows = tuple(Row(name, None, dice, held_out) for name, dice in provenance.dice.items())
    return read_side_by_side(run) or SideBySide(patients=held_out, rows=rows)


def _runs(folder: Path) -> dict[int, Path]:
    found = (path.parent for path in (folder / RUNS_FOLDER).glob(f"*/{RUN_FILE}"))
    return {int(match[2]): run for run in found if (match := _NAME.fullmatch(run.name))}

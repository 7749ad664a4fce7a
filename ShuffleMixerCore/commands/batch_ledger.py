"""What a batch keeps in its output folder: a report for each finished case, and the table of all."""

import codecs
import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from ShuffleMixerCore.commands.one_case import Report
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import decode, read_json, write_json
from ShuffleMixerCore.runtime.tables import as_text, write_csv
from ShuffleMixerCore.segmentation.cases import BatchCase

TABLE_FILE = "batch.csv"
_REPORTS = "reports"
_TABLE_START = b"case,status,file,"


@dataclass(frozen=True)
class Outcome:
    status: Literal["done", "skipped", "failed", "waiting"] = "waiting"
    report: Report | None = None
    error: str = ""


def is_result(path: Path) -> bool:
    """Whether the file or folder `path` is the work of a batch."""
    folders = (path, path.parent, *[path.parent.parent] * (path.parent.name == _REPORTS))
    return any((folder / TABLE_FILE).is_file() for folder in folders)


@dataclass(frozen=True)
class Ledger:
    """`settings` stands for the model and the options, which decide with a case's files what comes out."""

    folder: Path
    ending: str
    settings: str

    @property
    def table(self) -> Path:
        return self.folder / TABLE_FILE

    def labels_file(self, case: BatchCase) -> Path:
        return self.folder / f"{case.name}{self.ending}"

    def check_replaceable(self, cases: Sequence[BatchCase]) -> None:
        """A folder of true labels has just the names that the results would get."""
        if self._has_own_table():
            return
        foreign = [self.labels_file(case) for case in cases if not self._report_file(case).exists()]
        if not (self.folder / _REPORTS).is_dir():  # else a spreadsheet has saved the table in its own way
            foreign.append(self.table)
        if present := next(filter(Path.exists, foreign), None):
            raise InputError(
                f"The results would replace {present}, which no batch wrote. Give them a folder of their own."
            )

    def stamp(self, case: BatchCase) -> str:
        try:
            files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in case.files()]
        except OSError as error:
            raise InputError(f"Cannot open {error.filename}: {error.strerror}. Check the file.") from error
        return hashlib.sha256(ascii((files, self.settings)).encode()).hexdigest()

    def finished(self, case: BatchCase) -> Report | None:
        """The earlier report, if its result is still there and nothing that it was made from has changed."""
        try:
            report = decode(Report, read_json(self._report_file(case), ""))
            return report if self.labels_file(case).is_file() and report.stamp == self.stamp(case) else None
        except (InputError, ValueError):
            return None

    def keep(self, case: BatchCase, report: Report, stamp: str) -> None:
        write_json(self._report_file(case), asdict(replace(report, stamp=stamp)))

    def write_table(self, cases: Sequence[BatchCase], outcomes: Sequence[Outcome], card: ModelCard) -> None:
        write_csv(self.table, [self._row(*entry, card) for entry in zip(cases, outcomes, strict=True)])

    def _row(self, case: BatchCase, outcome: Outcome, card: ModelCard) -> dict[str, object]:
        report = outcome.report
        volumes = {label.value: label.volume_ml for label in report.labels} if report else {}
        return {
            "case": as_text(case.name),
            "status": outcome.status,
            "file": self.labels_file(case).name if report else "",
            **{f"{label.name} (mL)": volumes.get(label.value) for label in card.labels},
            "warnings": " | ".join(report.warnings) if report else "",
            "error": outcome.error,
        }

    def _has_own_table(self) -> bool:
        try:
            return self.table.read_bytes().removeprefix(codecs.BOM_UTF8).startswith(_TABLE_START)
        except OSError:
            return False

    def _report_file(self, case: BatchCase) -> Path:
        return self.folder / _REPORTS / f"{case.name}{self.ending}.json"

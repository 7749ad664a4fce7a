"""`batch.csv`: a row for every entry of the folder, and for the cases of earlier batches into this output."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.volumetry import NOT_ASSESSED, Total, paired_totals, reported_totals, totals_of
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import file_sha256, unused_path
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.runtime.records import decode, read_json, write_json
from ShuffleMixerCore.runtime.tables import as_text, write_csv
from ShuffleMixerCore.segmentation.batch.output_folder import OutputFolder
from ShuffleMixerCore.segmentation.one_case import Report

TABLE_FILE = "batch.csv"
_STATE_FILE = ".batch.json"
_TABLE_START = b"case,status,file,"

Status = Literal["done", "skipped", "failed", "passed over", "waiting", "earlier"]


@dataclass(frozen=True)
class Row:
    """`file` is the result's name, `error` says why a case failed, and `note` explains anything else."""

    case: str
    status: Status
    file: str = ""
    report: Report | None = None
    error: str = ""
    note: str = ""


@dataclass(frozen=True)
class _State:
    """The digest of the table as it was written, and by input folder the rows that have no report."""

    format_version: int = 1
    table_sha256: str = ""
    unfinished: dict[str, tuple[Row, ...]] = field(default_factory=dict)


def is_table(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(64).removeprefix(codecs.BOM_UTF8).startswith(_TABLE_START)
    except OSError:
        return False


class Table:
    """Writing never raises: the reports hold the results, and the next batch makes the table from them."""

    def __init__(self, output: OutputFolder, source: Path, card: ModelCard, progress: Progress) -> None:
        self.path: Path | None = output.path / TABLE_FILE
        self._output, self._source, self._card, self._warn = output, str(source), card, progress.warn
        self.measurements: dict[str, dict[str, object]] = {}  # further cells, by case
        self._substitute: Path | None = None
        try:
            self._state = decode(_State, read_json(output.path / _STATE_FILE, ""))
        except (InputError, ValueError):
            self._state = _State()

    def write(self, rows: Sequence[Row], earlier: Sequence[Row]) -> None:
        """`rows` are this batch's, and `earlier` those of the other results in the folder."""
        self._output.check_in_place()
        names = {row.case for row in rows}
        others = {
            source: tuple(row for row in unfinished if row.case not in names)
            for source, unfinished in self._state.unfinished.items()
            if source != self._source
        }
        listed = {row.file for row in earlier}  # a corrected result is both unfinished and in the folder
        carried = [
            _carried_over(row, source)
            for source, unfinished in others.items()
            for row in unfinished
            if row.file not in listed
        ]
        cells = _cells([*rows, *earlier, *carried], self._card)
        sha256 = self._write_cells(
            _with_further(cells, [self.measurements.get(row.case, {}) for row in rows])
        )
        own = tuple(row for row in rows if row.report is None)
        self._state = _State(table_sha256=sha256, unfinished={**others, self._source: own})
        with suppress(InputError):
            write_json(self._output.path / _STATE_FILE, asdict(self._state))

    def _write_cells(self, cells: list[dict[str, object]]) -> str:
        """Returns the digest of what batch.csv held when a batch last wrote it."""
        table = self._output.path / TABLE_FILE
        try:
            if table.is_file() and file_sha256(table) != self._state.table_sha256:
                self._output.keep_copy(table)  # someone may have added notes to it
                self._state = _State(table_sha256=file_sha256(table), unfinished=self._state.unfinished)
            write_csv(table, cells)
            sha256 = file_sha256(table)
        except InputError:
            self._write_substitute(table, cells)
            return self._state.table_sha256
        self.path = table
        if self._substitute:
            with suppress(OSError):
                self._substitute.unlink()
        return sha256

    def _write_substitute(self, table: Path, cells: list[dict[str, object]]) -> None:
        if self._substitute is None:
            self._substitute = unused_path(table.with_stem(f"{table.stem}-new"), table.suffix)
            self._warn(
                f"Cannot write {table}, which a spreadsheet may have open. The cases go on, and until it "
                f"can be written the table goes to {self._substitute.name}."
            )
        try:
            write_csv(self._substitute, cells)
            self.path = self._substitute
        except InputError:
            self.path = None


def _carried_over(row: Row, source: str) -> Row:
    note = f"{row.status.capitalize()} in an earlier batch, on {source}. {row.note}".strip()
    return Row(row.case, "earlier", row.file, error=row.error, note=note)


def _cells(rows: Sequence[Row], card: ModelCard) -> list[dict[str, object]]:
    """The columns of the model's labels are followed by those that only other models' results have.

    Those of totals and confidences stand last, so that release 1's columns keep their places.
    """
    reported = (label.name for row in rows if row.report for label in row.report.labels)
    names = dict.fromkeys([*(label.name for label in card.labels), *reported])
    further = [_further_cells(row.report, card) if row.report else {} for row in rows]
    headings = dict.fromkeys([*_further_headings(card), *(heading for own in further for heading in own)])
    cells: list[dict[str, object]] = []
    for row, own in zip(rows, further, strict=True):
        volumes = {label.name: label.volume_ml for label in row.report.labels} if row.report else {}
        cells.append(
            {
                "case": as_text(row.case),
                "status": row.status,
                "file": row.file,
                **{f"{name} (mL)": volumes.get(name) for name in names},
                "warnings": " | ".join(row.report.warnings) if row.report else "",
                "error": row.error,
                "note": row.note,
            }
        )
        for heading in headings:  # another model may have a label of a total's name
            cells[-1][heading] = own.get(heading, cells[-1].get(heading))
    return cells


def _with_further(
    cells: list[dict[str, object]], further: Sequence[dict[str, object]]
) -> list[dict[str, object]]:
    """`further` is for the first rows. A cell that the report has filled stays."""
    blank = dict.fromkeys([*cells[0], *(heading for own in further for heading in own)])
    return [
        blank | own | {heading: cell for heading, cell in row.items() if cell is not None}
        for row, own in zip_longest(cells, further, fillvalue=dict[str, object]())
    ]


def _further_headings(card: ModelCard) -> list[str]:
    return [
        *(f"{total.name} (mL)" for total in reported_totals(card)),
        *(f"{name} asymmetry (%)" for name in paired_totals(card)),
        *[NOT_ASSESSED] * any(label.needs for label in card.labels),
        *(f"{each.name} confidence" for each in card.labels),
        *(f"{total.name} confidence" for total in reported_totals(card)),
    ]


def _further_cells(report: Report, card: ModelCard) -> dict[str, object]:
    totals = _totals(report, card)
    cells = {
        **{f"{total.name} (mL)": total.volume_ml for total in totals},
        **{f"{total.name} asymmetry (%)": total.asymmetry_percent for total in totals},
        NOT_ASSESSED: " | ".join(report.not_assessed) or None,
        **{f"{name} confidence": value for name, value in report.confidence.items()},
    }
    return {heading: cell for heading, cell in cells.items() if cell is not None}


def _totals(report: Report, card: ModelCard) -> tuple[Total, ...]:
    """A report from before there were totals gets them from its volumes, if it has this model's labels."""
    theirs, ours = ([(each.value, each.name) for each in labels] for labels in (report.labels, card.labels))
    if report.totals or (report.model, theirs) != (card.name, ours):
        return report.totals
    return totals_of(card, {label.value: label.volume_ml for label in report.labels}, report.not_assessed)

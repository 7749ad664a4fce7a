"""The tables and pictures of an evaluation."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from ShuffleMixerCore.models.channels import words
from ShuffleMixerCore.runtime.files import explained_write_errors
from ShuffleMixerCore.runtime.records import write_json
from ShuffleMixerCore.runtime.tables import write_csv

FORMAT_VERSION = 1
REPORT_FILE, _CASES_FILE, _SUMMARY_FILE = "metrics.json", "cases.csv", "summary.csv"
_PICTURES = ("worst-1.png", "worst-2.png", "worst-3.png")
FILE_NAMES = [_CASES_FILE, _SUMMARY_FILE, REPORT_FILE, *_PICTURES]

Means = dict[str, float | None]  # by metric


def means(rows: Sequence[Means]) -> Means:
    defined = {metric: [value for row in rows if (value := row[metric]) is not None] for metric in rows[0]}
    return {metric: fmean(values) if values else None for metric, values in defined.items()}


def without_folder(folder: Path, channel: str) -> Path:
    return folder / f"without-{'-'.join(words(channel))}"


def write_scores(
    folder: Path,
    column: str,
    cases: Mapping[str, Mapping[str, Means]],
    summary: Mapping[str, Means],
    report: dict[str, Any],
    caveat: str = "",
) -> None:
    """`column` is the title for the keys of `summary` and of each case. A `caveat` ends every line."""
    note = {"caveat": caveat} if caveat else {}
    rows = [{"case": case, column: name, **own} for case, each in cases.items() for name, own in each.items()]
    write_csv(folder / _CASES_FILE, [row | note for row in rows] or [dict.fromkeys(("case", column))])
    write_csv(folder / _SUMMARY_FILE, [{column: name, **own, **note} for name, own in summary.items()])
    write_json(folder / REPORT_FILE, {"format_version": FORMAT_VERSION} | report)


class WorstCases:
    """Keeps the drawing functions of the worst cases only, so that the other scans can be freed."""

    def __init__(self) -> None:
        self._kept: list[tuple[float, Callable[[Path], None]]] = []

    def consider(self, score: float, draw: Callable[[Path], None]) -> None:
        self._kept = sorted([*self._kept, (score, draw)], key=lambda item: item[0])[: len(_PICTURES)]

    def write(self, folder: Path) -> None:
        with explained_write_errors(folder):
            for name in _PICTURES[len(self._kept) :]:
                (folder / name).unlink(missing_ok=True)
        for name, (_, draw) in zip(_PICTURES, self._kept, strict=False):
            draw(folder / name)

"""The tables and pictures of an evaluation."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import check_writable, explained_write_errors
from ShuffleMixerCore.runtime.records import write_json
from ShuffleMixerCore.runtime.tables import write_csv

FORMAT_VERSION = 1
_REPORT_FILE, _CASES_FILE, _SUMMARY_FILE = "metrics.json", "cases.csv", "summary.csv"
_WORST_CASES = 3

Means = dict[str, float | None]  # by metric


def means(rows: Sequence[Means]) -> Means:
    defined = {metric: [value for row in rows if (value := row[metric]) is not None] for metric in rows[0]}
    return {metric: fmean(values) if values else None for metric, values in defined.items()}


def check_score_folder(folder: Path, data: Path) -> None:
    """Earlier scores may be replaced, but not a user's own files of the same names."""
    check_writable(folder / _REPORT_FILE)
    present = [
        folder / name for name in (_CASES_FILE, _SUMMARY_FILE, _REPORT_FILE) if (folder / name).exists()
    ]
    if present and (len(present) < 3 or any(map(data.samefile, present))):
        raise InputError(f"The scores would replace {present[0]}. Choose another folder for the output.")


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
    write_csv(folder / _CASES_FILE, [row | note for row in rows])
    write_csv(folder / _SUMMARY_FILE, [{column: name, **own, **note} for name, own in summary.items()])
    write_json(folder / _REPORT_FILE, {"format_version": FORMAT_VERSION} | report)


class WorstCases:
    """Keeps only the few pictures that will be drawn, and so only their scans."""

    def __init__(self) -> None:
        self._kept: list[tuple[float, Callable[[Path], None]]] = []

    def consider(self, score: float, draw: Callable[[Path], None]) -> None:
        self._kept = sorted([*self._kept, (score, draw)], key=lambda item: item[0])[:_WORST_CASES]

    def write(self, folder: Path) -> None:
        with explained_write_errors(folder):
            for rank in range(len(self._kept), _WORST_CASES):
                (folder / f"worst-{rank + 1}.png").unlink(missing_ok=True)
        for rank, (_, draw) in enumerate(self._kept, 1):
            draw(folder / f"worst-{rank}.png")

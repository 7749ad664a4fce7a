"""Writing CSV files that a spreadsheet opens as they are meant."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from ShuffleMixerCore.runtime.files import replacing


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """The first row's keys are the header. None is an empty cell."""
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value

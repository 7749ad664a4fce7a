"""The two files of a comparison, written both or neither."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ShuffleMixerCore import __version__
from ShuffleMixerCore.models.card import RESEARCH_ONLY
from ShuffleMixerCore.reporting.comparison.comparing import Comparison
from ShuffleMixerCore.reporting.export import check_outputs
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import replacing_all
from ShuffleMixerCore.runtime.records import write_json

FORMAT_VERSION = 1


def checked_outputs(folder: Path, inputs: Sequence[Path] = ()) -> list[Path]:
    """The JSON's path and the PDF's. Fails before any long work if they cannot be written."""
    if folder.is_file():
        raise InputError(f"Cannot write into {folder}: it is a file. Give a folder for the comparison.")
    paths = [folder / "comparison.json", folder / "comparison.pdf"]
    check_outputs(paths, False, inputs)
    return paths


def write_comparison(comparison: Comparison, paths: Sequence[Path]) -> None:
    """`paths` are the JSON's and the PDF's."""
    from ShuffleMixerCore.reporting.comparison.pages import write_pdf  # slow to import

    with replacing_all(paths) as (json_draft, pdf_draft):
        write_json(json_draft, as_json(comparison))
        write_pdf(comparison, pdf_draft)


def as_json(comparison: Comparison) -> dict[str, Any]:
    dates = {
        date: {
            "model": report.segments.card.name if report.segments.card else None,
            **({"patient": dict(report.patient)} if report.patient else {}),
        }
        for date, report in (("prior", comparison.prior), ("current", comparison.current))
    }
    return {
        "format_version": FORMAT_VERSION,
        "use": RESEARCH_ONLY,
        "shufflemixer": __version__,
        **dates,
        **asdict(comparison.changes),
    }

"""Measurements as JSON and CSV."""

from dataclasses import asdict
from typing import Any

from ShuffleMixerCore import __version__
from ShuffleMixerCore.models.card import RESEARCH_ONLY
from ShuffleMixerCore.models.volumetry import NOT_ASSESSED
from ShuffleMixerCore.reporting.report import Report
from ShuffleMixerCore.runtime.tables import as_text

FORMAT_VERSION = 1
_FIGURES = ("volume_ml", "mean_intensity", "sd_intensity", "longest_diameter_mm", "perpendicular_diameter_mm")


def as_json(report: Report) -> dict[str, Any]:
    card = report.segments.card
    return {
        "format_version": FORMAT_VERSION,
        "use": RESEARCH_ONLY,
        "shufflemixer": __version__,
        "model": card.name if card else None,
        **({"patient": dict(report.patient)} if report.patient else {}),
        **_rounded(asdict(report.measurements)),
        "warnings": report.all_warnings(),
    }


def as_rows(report: Report) -> list[dict[str, object]]:
    """A row for each structure, followed by one for each of its lesions if it has several."""
    measurements, rows = report.measurements, []
    for structure in measurements.structures:
        lesions = structure.lesions if len(structure.lesions) > 1 else ()
        for number, each in enumerate((structure, *lesions)):
            rows.append(
                {
                    "name": as_text(structure.name),
                    "row": each.name.split()[0] if number else "total" if structure.parts else "segment",
                    "number": number or None,
                    **{figure: getattr(each, figure) for figure in _FIGURES},
                    "intensity_unit": measurements.intensity_unit,
                    "cut": _yes_or_no(each.cut),
                    "edited": _yes_or_no(structure.edited),
                    "confidence": None if number else structure.confidence,
                    "asymmetry_percent": None if number else structure.asymmetry_percent,
                }
            )
    rows += [
        dict.fromkeys(rows[0]) | {"name": as_text(name), "row": NOT_ASSESSED}
        for name in measurements.not_assessed
    ]
    shared = {
        **{name: as_text(text) for name, text in report.patient.items()},
        "model": as_text(report.segments.card.name) if report.segments.card else None,
        "use": RESEARCH_ONLY,
    }
    warnings = " ".join(report.all_warnings())
    return [row | shared | {"warnings": None if index else warnings} for index, row in enumerate(rows)]


def _yes_or_no(value: bool | None) -> str | None:
    return None if value is None else "yes" if value else "no"


def _rounded(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _rounded(item) for key, item in data.items()}
    if isinstance(data, tuple):
        return list(map(_rounded, data))
    return float(f"{data:z.8g}") if isinstance(data, float) else data

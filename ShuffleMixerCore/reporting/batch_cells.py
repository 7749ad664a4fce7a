"""The measurements of one case of a batch, as cells of its row in the table."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.files.segment_files import read_segments
from ShuffleMixerCore.files.source import Source, read_sources
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.reporting.measuring import measure
from ShuffleMixerCore.reporting.wording import lesion_count
from ShuffleMixerCore.runtime.progress import Progress


def measured_cells(
    sources: Mapping[str, Source],
    result: Path,
    card: ModelCard,
    not_assessed: tuple[str, ...],
    progress: Progress,
) -> dict[str, object]:
    """By heading, from the result's file as it is now. The intensities are those of the first channel."""
    channel, first = next(iter(sources.items()))
    scan = read_sources({channel: first} if first.layer is None else sources, progress.part(0, 0.5))[channel]
    segments = read_segments(result, scan, card, progress.part(0.5, 0.7), first.series)
    segments = replace(segments, not_assessed=not_assessed or segments.not_assessed)
    measurements = measure(
        scan, segments, first.series.header.modality if first.series else None, progress.part(0.7, 1)
    )
    unit = measurements.intensity_unit or channel
    cells: dict[str, object] = {}
    for each in measurements.structures:
        own = {
            "(mL)": round(each.volume_ml, 6),
            f"mean ({unit})": each.mean_intensity,
            f"SD ({unit})": each.sd_intensity,
            "longest diameter (mm)": each.longest_diameter_mm,
            "perpendicular diameter (mm)": each.perpendicular_diameter_mm,
            "cut": "yes" if each.cut else "no",
        }
        if each.kind == "lesion":
            own["lesions"] = lesion_count(each)
        cells |= {f"{each.name} {heading}": cell for heading, cell in own.items()}
    return cells

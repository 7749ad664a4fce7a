"""Measuring a segmentation on its scan: volumes, intensities, diameters, and what the scan's edge cuts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.imaging.diameters import axial_diameters
from ShuffleMixerCore.imaging.masks import Mask, reaches_edge
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.reporting.measurements import Measurements, Measures, StructureMeasures
from ShuffleMixerCore.reporting.structures import Structure, structures_of
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress

_DIAMETERS = tuple(
    f"{line}_diameter{unit}" for line in ("longest", "perpendicular") for unit in ("_mm", "_ras_mm")
)
_AIR_HU = (-1030, -970)
_MIN_AIR_SHARE = 0.05


def measure(
    scan: Volume, segments: SegmentSet, modality: str | None = None, progress: Progress = SILENT
) -> Measurements:
    """`modality` is from the scan's DICOM header. An empty segment has a volume of 0.

    The warnings are in the result, and do not go to `progress`.
    """
    structures = structures_of(segments, scan)
    measured = []
    for index, structure in enumerate(structures):
        own = progress.part(index / len(structures), (index + 1) / len(structures))
        own.update(0)
        measured.append(_measure_structure(structure, scan, own))
    return Measurements(
        structures=tuple(measured),
        intensity_unit="HU" if is_ct(scan, segments, modality) else None,
        not_assessed=segments.not_assessed,
        warnings=tuple(_warnings(structures, measured, scan, segments)),
    )


def require_labels(segments: SegmentSet) -> None:
    if not any(segment.mask.count for segment in segments.segments):
        raise InputError(
            f"Nothing to measure: {segments.name} is empty. Segment the scan or draw a segment first."
        )


def is_ct(scan: Volume, segments: SegmentSet, modality: str | None) -> bool:
    """By the DICOM header, else by the model, else by air at -1000."""
    if modality in ("CT", "MR", "PT", "NM", "US"):
        return modality == "CT"
    sample = scan.voxels[::4, ::4, ::4]
    if segments.card and segments.card.modality == "CT":
        return bool((sample < 0).any())
    return bool(np.mean((sample >= _AIR_HU[0]) & (sample <= _AIR_HU[1])) >= _MIN_AIR_SHARE)


def measure_mask(name: str, mask: Mask, scan: Volume) -> Measures:
    """The volume and the diameters are of the mask's own voxels, and the intensities of the scan's."""
    measures = _without_diameters(name, mask, scan)
    if not mask.count:
        return measures
    longest, perpendicular = axial_diameters(mask)
    return replace(
        measures,
        longest_diameter_mm=float(np.linalg.norm(longest[1] - longest[0])),
        perpendicular_diameter_mm=float(np.linalg.norm(perpendicular[1] - perpendicular[0])),
        longest_diameter_ras_mm=_line(longest),
        perpendicular_diameter_ras_mm=_line(perpendicular),
    )


def _line(ends: np.ndarray) -> Any:
    return tuple(map(tuple, ends.tolist()))


def _without_diameters(name: str, mask: Mask, scan: Volume) -> Measures:
    if not mask.count:
        return Measures(name=name, volume_ml=0.0)
    box, inside = mask.within(scan)
    values = scan.voxels[box].T[inside.T]
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    return Measures(
        name=name,
        volume_ml=mask.volume_ml,
        mean_intensity=float(values.mean(dtype=float)) if values.size else None,
        sd_intensity=float(values.std(dtype=float, ddof=1)) if values.size > 1 else None,
        cut=reaches_edge(box, scan),
        center_ras_mm=mask.center_ras_mm(),
    )


def _measure_structure(structure: Structure, scan: Volume, progress: Progress) -> StructureMeasures:
    pieces, lesions = structure.lesions(), []
    noun = "lesion" if structure.kind == "lesion" else "piece"
    for index, piece in enumerate(pieces):
        progress.update(index / len(pieces))
        lesions.append(measure_mask(f"{noun} {index + 1}", piece, scan))
    if len(lesions) > 1:
        longest = max(lesions, key=lambda lesion: lesion.longest_diameter_mm or 0)
        whole = replace(
            _without_diameters(structure.name, structure.mask, scan),
            **{name: getattr(longest, name) for name in _DIAMETERS},
        )
    elif lesions:
        whole = replace(lesions[0], name=structure.name)
    else:
        whole = measure_mask(structure.name, structure.mask, scan)
    return StructureMeasures(
        **vars(whole),
        kind=structure.kind,
        parts=tuple(segment.name for segment in structure.segments if structure.is_total),
        asymmetry_percent=structure.asymmetry_percent,
        edited=structure.edited,
        confidence=structure.confidence,
        lesions=tuple(lesions),
    )


def _warnings(
    structures: Sequence[Structure], measured: Sequence[StructureMeasures], scan: Volume, segments: SegmentSet
) -> Iterator[str]:
    own = [
        (each, each.segments[0]) for each in structures if not each.is_total and each.segments[0].mask.count
    ]
    if cut := [each.name for each in measured if each.cut and not each.parts]:
        yield f"At the scan's edge: {', '.join(cut)}. The figures count only the part within the scan."
    if outside := [
        f"{each.name} ({max(1 - each.mask.count / drawn.mask.count, 0.01):.0%})"
        for each, drawn in own
        if each.mask.count < drawn.mask.count
    ]:
        yield (
            f"Drawn outside the scan, and not counted there: {', '.join(outside)}. "
            "Check that the labels belong to this scan."
        )
    if any(not drawn.mask.lines_up_with(scan.affine) for _, drawn in own):
        yield (
            "The labels lie on another grid than the scan, and are placed by their header. "
            "Check that the outlines fit the scan."
        )
    if segments.card and (deleted := _deleted(segments.card, segments)):
        yield f"Found by the model and deleted since: {', '.join(deleted)}."
    elif segments.deleted:
        yield f"Found by the model and deleted since: {segments.deleted} of its segments."
    if segments.card and not segments.not_assessed and all(drawn.edited is None for _, drawn in own):
        yield from _perhaps_not_assessed(segments.card, {drawn.value for _, drawn in own})
    if segments.card and (
        foreign := [drawn.name for _, drawn in own if drawn.value is None and not drawn.edited]
    ):
        yield f"Not among the labels of the model {segments.card.name}: {', '.join(foreign)}."


def _deleted(card: ModelCard, segments: SegmentSet) -> list[str]:
    """A label has a confidence if the model found it."""
    kept = {segment.value for segment in segments.segments}
    return [each.name for each in card.labels if each.name in segments.confidence and each.value not in kept]


def _perhaps_not_assessed(card: ModelCard, values: set[int | None]) -> Iterator[str]:
    """A plain label map does not say which sequences the model had."""
    for label in card.labels:
        if label.needs and label.value not in values:
            yield (
                f"The labels have no {label.name}. If they were made without {label.needs}, it was not "
                "assessed, and the totals that include it may be too small."
            )

"""The PDF of one scan's measurements."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.volumetry import (
    ASYMMETRY_FORMULA,
    CONFIDENCE_MEANING,
    NOT_ASSESSED,
    confidence_text,
)
from ShuffleMixerCore.reporting import wording
from ShuffleMixerCore.reporting.measurements import Measures, StructureMeasures
from ShuffleMixerCore.reporting.pdf.document import Column, Document, Row
from ShuffleMixerCore.reporting.pdf.pictures import (
    Field,
    Outline,
    Picture,
    View,
    field_around,
    fullest_point,
    intensity_window,
    slice_picture,
)
from ShuffleMixerCore.reporting.report import Report

_VIEWS: tuple[View, ...] = ("axial", "coronal", "sagittal")
_OVERVIEW_MM = 200.0
_CLOSE_UP_MM = 70.0
_CLOSE_UPS = 3
_METHOD = (
    "Diameters: the longest on any axial plane of the patient, within one connected piece, and the longest "
    "at a right angle to it on that plane. Intensity: mean ± standard deviation. Cut: it reaches the scan's "
    "edge, so it may be larger."
)


def write_pdf(report: Report, path: Path) -> None:
    document, structures = Document("Segmentation measurements"), report.measurements.structures
    document.facts(
        [
            *(
                (name.replace("_", " ").capitalize().replace(" id", " ID"), text)
                for name, text in report.patient.items()
            ),
            ("Scan", describe_scan(report.scan, report.modality)),
            ("Outlines", describe_edits(structures)),
        ]
    )
    document.warnings(report.all_warnings())
    document.pictures(_pictures(report))
    document.heading("Measurements")
    _table(document, report)
    for each in structures:
        if each.asymmetry_percent is not None:
            document.note(
                f"Asymmetry of {each.name}: {each.asymmetry_percent:+z.1f}%, as {ASYMMETRY_FORMULA}."
            )
    has_confidence = any(each.confidence is not None for each in structures)
    document.note(f"{_METHOD} {CONFIDENCE_MEANING}" if has_confidence else _METHOD)
    if card := report.segments.card:
        document.model(card, report.segments.is_by_model)
    document.save(path)


def describe_scan(scan: Volume, modality: str | None) -> str:
    size, spacing = wording.TIMES.join(map(str, scan.voxels.shape)), scan.spacing
    voxels = f"{size} voxels of {wording.TIMES.join(f'{mm:.3g}' for mm in spacing)} mm"
    return f"{modality}, {voxels}" if modality else voxels


def describe_edits(structures: Sequence[StructureMeasures]) -> str:
    """Which segments a person has drawn or changed."""
    edited, untouched, unknown = (
        [each.name for each in structures if each.edited is state and not each.parts]
        for state in (True, False, None)
    )
    if not edited and not untouched:
        return "It is not recorded who or what drew them, nor whether they were edited."
    if not edited and not unknown:
        return "As the model made them. None was edited."
    parts = (("Drawn or edited by hand", edited), ("Of unknown origin", unknown))
    sentences = [f"{heading}: {', '.join(names)}." for heading, names in parts if names]
    return " ".join(sentences + ["The others are as the model made them."] * bool(untouched))


def _pictures(report: Report) -> list[Picture]:
    scan, segments = report.scan, report.segments.segments
    outlines = [Outline(each.mask.clipped_to(scan), each.color) for each in segments]
    masks = [outline.mask for outline in outlines]
    lesions = _largest_lesions(report.measurements.structures)
    through = (lesions and lesions[0][1].center_ras_mm) or fullest_point(masks)
    window = intensity_window(scan, report.modality == "CT", through, masks)
    field = field_around(masks, scan, _OVERVIEW_MM)
    pictures = [
        slice_picture(
            scan, view, through, field, window, outlines, f"{view.capitalize()}, {axis} = {mm:z.0f} mm"
        )
        for view, axis, mm in zip(_VIEWS, "SAR", through[::-1], strict=True)
    ]
    for name, lesion in lesions:
        if (longest := lesion.longest_diameter_ras_mm) and (across := lesion.perpendicular_diameter_ras_mm):
            right, anterior, superior = ((start + end) / 2 for start, end in zip(*longest, strict=True))
            middle = (right, anterior, superior)
            close = Field(
                middle, max(min(_CLOSE_UP_MM, field.size_mm), 1.5 * (lesion.longest_diameter_mm or 0))
            )
            # After a name in Arabic or Hebrew, the figures would be set from right to left.
            caption = f"{wording.diameters(lesion)} mm: {name}"
            pictures.append(
                slice_picture(scan, "axial", middle, close, window, outlines, caption, (longest, across))
            )
    return pictures


def _largest_lesions(structures: Sequence[StructureMeasures]) -> list[tuple[str, Measures]]:
    """The largest of each structure and then the rest, without specks. A total stands for its parts."""
    lesions = [
        each for each in structures if each.kind == "lesion" or (len(structures) == 1 and each.lesions)
    ]
    parts = {name for each in lesions for name in each.parts}
    ranked = sorted(
        (
            (
                index > 0,
                -lesion.volume_ml,
                f"{each.name}, {lesion.name}" if wording.lesion_count(each) > 1 else each.name,
                lesion,
            )
            for each in lesions
            for index, lesion in enumerate(each.lesions[:_CLOSE_UPS])
            if each.name not in parts and (index == 0 or lesion.volume_ml >= wording.SPECK_ML)
        ),
        key=lambda entry: entry[:2],
    )
    return [(name, lesion) for _, _, name, lesion in ranked[:_CLOSE_UPS]]


def _table(document: Document, report: Report) -> None:
    measurements, card = report.measurements, report.segments.card
    columns = [
        Column("Structure", 44, is_figure=False),
        Column("Volume (mL)", 15),
        Column("Diameters (mm)", 19),
        Column(
            f"Intensity ({measurements.intensity_unit})" if measurements.intensity_unit else "Intensity", 19
        ),
        Column("Confidence", 14),
        Column("Notes", 19, is_figure=False),
    ]
    rows = list(_rows(report, card.expects.min_confidence if card else 0))
    rows += [Row((name, NOT_ASSESSED, "", "", "", "")) for name in measurements.not_assessed]
    used = [index for index in range(len(columns)) if any(row.cells[index] for row in rows)]
    document.rows(
        [columns[index] for index in used],
        [row._replace(cells=[row.cells[index] for index in used]) for row in rows],
    )


def _rows(report: Report, min_confidence: float) -> Iterator[Row]:
    colors = {segment.name: segment.color for segment in report.segments.segments}
    structures = report.measurements.structures
    for each in structures:
        confidence = "" if each.confidence is None else confidence_text(each.confidence, min_confidence)
        name, *figures, notes = wording.structure_cells(each, structures)
        yield Row((name, *figures, confidence, notes), colors.get(each.name), bold=bool(each.parts))
        for *cells, notes in wording.lesion_cells(each, structures):
            yield Row((*cells, "", notes), detail=True)

"""A report as a DICOM SEG, and as a DICOM SR after the template TID 1500."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code

from ShuffleMixerCore import __version__
from ShuffleMixerCore.files.dicom import derived
from ShuffleMixerCore.files.dicom.seg import check_dicom_seg, concept, explained, write_segments
from ShuffleMixerCore.files.dicom.series import Series
from ShuffleMixerCore.imaging.masks import Mask
from ShuffleMixerCore.imaging.volume import RAS_TO_LPS
from ShuffleMixerCore.models.card import RESEARCH_ONLY, TISSUE, Terminology
from ShuffleMixerCore.reporting.measurements import Measures, StructureMeasures
from ShuffleMixerCore.reporting.report import Report
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import replacing
from ShuffleMixerCore.runtime.progress import Progress

_REMEDY = "Choose an output that ends in .pdf, .csv or .json."
_SERIES_NUMBER_OFFSET = 2000
_MAX_LESIONS = 50  # of one structure; each takes a group of its own
_VOLUME, _LESION = Code("118565006", "SCT", "Volume"), Code("52988006", "SCT", "Lesion")
_LONG_AXIS, _SHORT_AXIS = Code("103339001", "SCT", "Long axis"), Code("103340004", "SCT", "Short axis")
_MEAN, _DEVIATION = Code("373098007", "SCT", "Mean"), Code("386136009", "SCT", "Standard Deviation")
_ATTENUATION, _MR_SIGNAL = (
    Code("112031", "DCM", "Attenuation Coefficient"),
    Code("110852", "DCM", "MR signal intensity"),
)
_ML, _MM = Code("mL", "UCUM", "milliliter"), Code("mm", "UCUM", "millimeter")
_HU, _NO_UNIT = Code("[hnsf'U]", "UCUM", "Hounsfield unit"), Code("1", "UCUM", "no units")
_INTENSITIES = {"CT": (_ATTENUATION, _HU), "MR": (_MR_SIGNAL, _NO_UNIT)}
_PROCEDURE, _COMMENT = Code("363679005", "SCT", "Imaging procedure"), Code("121106", "DCM", "Comment")
_DEVICE, _REPORT = Code("121007", "DCM", "Device"), Code("126000", "DCM", "Imaging Measurement Report")
_DEVICE_UID = "2.25.170434917463185306291834562098471350217"


def write_seg(report: Report, series: Series, path: Path, progress: Progress) -> Dataset:
    _check_in_place(report, series)
    check_dicom_seg(series, None, progress, _REMEDY)
    return write_segments(report.segments, series, path, report.all_warnings(), _REMEDY)


def write_sr(report: Report, series: Series, seg: Dataset | None, path: Path) -> None:
    """One group for each segment, total and lesion. With a `seg`, a segment's group refers to it there."""
    _check_in_place(report, series)
    with explained(series, _REMEDY, "DICOM SR"):
        header = derived.clean_header(series).dataset
        evidence = derived.evidence(series, header)
        observer = sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, "ShuffleMixer")
        content = sr.MeasurementReport(
            sr.ObservationContext(
                observer_device_context=sr.ObserverContext(sr.CodedConcept.from_code(_DEVICE), observer)
            ),
            _PROCEDURE,
            list(_groups(report, series, header, seg)),
            title=_REPORT,
        )
        comments = [_comment(text) for text in (RESEARCH_ONLY, *report.all_warnings())]
        evaluations = sr.ContainerContentItem(
            Code("C0034375", "UMLS", "Qualitative Evaluations"), relationship_type="CONTAINS"
        )
        evaluations.ContentSequence = sr.ContentSequence(comments)
        content[0].ContentSequence.append(evaluations)
        document = sr.Comprehensive3DSR(
            [*evidence, *filter(None, [seg])],
            content[0],
            series_instance_uid=highdicom.UID(),
            series_number=_SERIES_NUMBER_OFFSET + abs(series.header.number or 0) % 10**6,
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            manufacturer="ShuffleMixer",
            is_complete=True,
            software_versions=__version__,
            series_description="Research only: measurements",
            specific_character_set="ISO_IR 192",
        )
        with replacing(path) as draft:
            document.save_as(draft)


def _check_in_place(report: Report, series: Series) -> None:
    """Both files place the segments in the series' own patient space."""
    grid, scan = series.grid(), Mask(np.broadcast_to(True, report.scan.voxels.shape), report.scan.affine)
    own = Mask(np.broadcast_to(True, grid.shape), grid.affine)
    shift = np.linalg.norm(scan.corners_ras_mm().mean(axis=0) - own.corners_ras_mm().mean(axis=0))
    if grid.matches_slices and (shift > grid.spacing.min() / 2 or not scan.lines_up_with(grid.affine)):
        raise InputError(
            f"{report.scan.name} was moved, cropped or resampled after it was loaded, so it no longer lies "
            "on its DICOM series. Measure on the series as it is stored, or write only PDF, CSV or JSON."
        )


def _groups(report: Report, series: Series, header: Dataset, seg: Dataset | None) -> Iterator[Any]:
    drawn = [segment for segment in report.segments.segments if segment.mask.count]
    in_seg = {segment.name: (number, segment) for number, segment in enumerate(drawn, 1)}
    for structure in filter(lambda each: each.volume_ml, report.measurements.structures):
        number, segment = in_seg.get(structure.name, (0, None))
        codes = (segment and segment.terminology) or Terminology(TISSUE, TISSUE)
        described: dict[str, Any] = {
            "finding_category": concept(codes.category),
            "finding_type": concept(codes.type),
        }
        if codes.modifier:
            described["finding_sites"] = [sr.FindingSite(concept(codes.type), concept(codes.modifier))]
        content = _content(structure.name, structure, report, None if seg and number else header) | described
        group: sr.templates.Template
        if seg and number:
            source = sr.SourceSeriesForSegmentation(series.header.uid or header.SeriesInstanceUID)
            reference = sr.ReferencedSegment(
                seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=source
            )
            group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                referenced_segment=reference, **content
            )
        else:
            group = sr.MeasurementsAndQualitativeEvaluations(**content)
        group[0].ContentSequence.extend(map(_comment, _remarks(structure)))
        yield group
        for lesion in structure.lesions[:_MAX_LESIONS] if len(structure.lesions) > 1 else ():
            yield sr.MeasurementsAndQualitativeEvaluations(
                **_content(f"{structure.name}, {lesion.name}", lesion, report, header),
                finding_type=_LESION if structure.kind == "lesion" else concept(TISSUE),
            )


def _remarks(structure: StructureMeasures) -> Iterator[str]:
    if structure.parts:
        yield f"The total of {', '.join(structure.parts)}."
    if structure.edited:
        yield "Drawn or edited by hand."
    if structure.cut:
        yield "Cut by the scan's edge."
    if len(structure.lesions) > _MAX_LESIONS:
        yield f"The largest {_MAX_LESIONS} of its {len(structure.lesions)} pieces are listed."


def _content(name: str, measures: Measures, report: Report, header: Dataset | None) -> dict[str, Any]:
    """Without a `header` the lines' ends are left out, as a group that refers to a segment must."""
    figures = [sr.Measurement(_VOLUME, measures.volume_ml, _ML)]
    for axis, length, ends in (
        (_LONG_AXIS, measures.longest_diameter_mm, measures.longest_diameter_ras_mm),
        (_SHORT_AXIS, measures.perpendicular_diameter_mm, measures.perpendicular_diameter_ras_mm),
    ):
        points = np.array(ends) @ RAS_TO_LPS[:3, :3]
        lines = (
            [sr.CoordinatesForMeasurement3D("POLYLINE", points, header.FrameOfReferenceUID)]
            if header
            else None
        )
        figures.append(sr.Measurement(axis, length or 0.0, _MM, referenced_coordinates=lines))
    if report.modality in _INTENSITIES:
        quantity, unit = _INTENSITIES[report.modality]
        figures += [
            sr.Measurement(quantity, value, unit, derivation=derivation)
            for derivation, value in ((_MEAN, measures.mean_intensity), (_DEVIATION, measures.sd_intensity))
            if value is not None
        ]
    return {
        "tracking_identifier": sr.TrackingIdentifier(highdicom.UID(), derived.plain_text(name)),
        "measurements": figures,
    }


def _comment(text: str) -> sr.TextContentItem:
    return sr.TextContentItem(_COMMENT, derived.plain_text(text), "CONTAINS")

"""Measuring and exporting. Neither needs torch, so the process that the panel keeps for them stays small."""

from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.reporting import measuring
from ShuffleMixerCore.reporting.measurements import Measurements
from ShuffleMixerCore.runtime.privacy import without_names
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.segmented_scans import load_segmented_scan


def run_job(
    request: messages.MeasureRequest | messages.ExportRequest, progress: Progress
) -> messages.MeasureResult | messages.ExportResult:
    if isinstance(request, messages.ExportRequest):
        return _export(request, progress)
    scan, segments, warnings = load_segmented_scan(request.source)
    found = _measured(scan, segments, request.source.modality, warnings, progress.part(0, 1, "Measuring"))
    return messages.MeasureResult(found)


def _export(request: messages.ExportRequest, progress: Progress) -> messages.ExportResult:
    progress.part(0, 0, "Preparing").update(0)
    from ShuffleMixerCore.reporting.export import check_outputs, write_report  # these are slow to import
    from ShuffleMixerCore.reporting.report import Report, patient_details
    from ShuffleMixerCore.worker.source_series import series_in, series_showing

    outputs = list(map(Path, request.outputs))
    check_outputs(outputs, bool(request.series), list(map(Path, request.series)))
    scan, segments, warnings = load_segmented_scan(request.source)
    series, modality = None, request.source.modality
    if request.series:
        found = series_in(request.series, scan, progress.part(0, 0.3, "Reading the DICOM headers"))
        series = series_showing(scan, found) if request.is_dicom else found[0]
        modality = series.header.modality
    figures = _measured(
        scan, segments, modality, [*request.warnings, *warnings], progress.part(0.3, 0.6, "Measuring")
    )
    of_run = without_names(segments.warnings, request.private_names)
    segments = replace(segments, warnings=tuple(of_run))
    patient = (
        patient_details(replace(scan, name=scan.name.strip('"')), series) if request.patient_details else {}
    )
    files = [Path(request.folder, f"output-{index}", path.name) for index, path in enumerate(outputs)]
    write_report(Report(scan, segments, figures, series, patient), files, progress.part(0.6, 1, "Writing"))
    return messages.ExportResult(figures, tuple(map(str, files)))


def _measured(
    scan: Volume, segments: SegmentSet, modality: str | None, warnings: list[str], progress: Progress
) -> Measurements:
    measuring.require_labels(segments)
    found = measuring.measure(scan, segments, modality, progress)
    return replace(found, warnings=(*warnings, *found.warnings))

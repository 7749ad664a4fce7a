"""`measure` and its result."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ShuffleMixerCore.api.arguments import as_path, as_series, check_callback, model_folder, wrong_type
from ShuffleMixerCore.api.images import path_or_volume
from ShuffleMixerCore.api.reporting import issue_warnings, reporting
from ShuffleMixerCore.api.segmentation import SegmentationResult
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.reporting.case import input_files, measure_case, scan_at
from ShuffleMixerCore.reporting.data_files import as_json
from ShuffleMixerCore.reporting.export import check_outputs, write_report
from ShuffleMixerCore.reporting.report import Report, patient_details
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT


@dataclass(frozen=True, eq=False, kw_only=True)
class MeasurementResult:
    """What `measure` returns. For research only: review every result.

    Attributes:
        structures: Each segment and total by name, with the keys that the command's JSON file has.
        warnings: Reasons to doubt the result.
    """

    structures: dict[str, dict[str, Any]]
    warnings: tuple[str, ...]
    _report: Report = field(repr=False)
    _inputs: tuple[Path, ...] = field(repr=False)

    def save(self, *paths: str | os.PathLike[str], patient: bool = False) -> None:
        """Write all of the files or none.

        Args:
            paths: Each ends in .pdf, .csv or .json, or for a scan that was given as a DICOM path, in
                .seg.dcm or .sr.dcm. An existing file is replaced, unless it is an input.
            patient: Name the patient and the scan's file in the PDF, CSV and JSON.

        Raises:
            InputError: A file cannot or must not be written.
        """
        outputs, report = [as_path(path, "path") for path in paths], self._report
        if not outputs:
            raise InputError("save was given no path. Give one or more, such as report.pdf.")
        check_outputs(outputs, report.series is not None, self._inputs)
        if patient:
            report = replace(report, patient=patient_details(report.scan, report.series))
        progress, of_files = SILENT.recording()
        write_report(report, outputs, progress)
        issue_warnings(of_files)


def measure(
    scan: str | os.PathLike[str] | sitk.Image,
    labels: str | os.PathLike[str] | sitk.Image | SegmentationResult,
    *,
    model: str | os.PathLike[str] | None = None,
    names: Mapping[int, str] | None = None,
    lesions: Sequence[str] = (),
    series: int | str | None = None,
    progress: Callable[[float, str], None] | None = None,
) -> MeasurementResult:
    """Measure any segmentation on its scan, as the command `measure` does.

    Args:
        scan: A volume file, a DICOM folder or a zip, or a 3D SimpleITK image.
        labels: A label map, a .seg.nrrd file or a DICOM SEG; a SimpleITK image; or the result of `segment`.
        model: The model whose names and totals apply to the labels. A result of `segment` knows its own.
        names: Names for the values of a label map, such as {1: "hematoma"}.
        lesions: The names of further segments to list lesion by lesion.
        series: The number or description of the DICOM series to take.
        progress: Called with the finished share, from 0 to 1, and the step's name. It may raise to stop.

    Raises:
        InputError: A mistake in the input or the call, such as labels that are empty or miss the scan.

    Warns:
        ShuffleMixerWarning: Once for each of the result's `warnings`.
    """
    check_callback(progress)
    if isinstance(lesions, str) or not all(isinstance(name, str) for name in lesions):
        raise wrong_type("lesions", lesions, "a list of names")
    if names is not None and not (
        isinstance(names, Mapping)
        and all(isinstance(value, Integral) and isinstance(name, str) for value, name in names.items())
    ):
        raise wrong_type("names", names, "a dictionary from label values to names")
    card = None if model is None else read_card(model_folder(model))
    with reporting(progress) as (job, warnings):
        given = path_or_volume(scan, "scan", "the scan", job)
        if isinstance(given, Volume) and series is not None:
            raise InputError("The scan is an image, so it has no series to choose. Omit series.")
        chosen = None if series is None else as_series(series)
        source = given if isinstance(given, Volume) else scan_at(given, chosen, job.part(0, 0))
        drawn: Path | Volume | SegmentSet = (
            labels._segments()
            if isinstance(labels, SegmentationResult)
            else path_or_volume(labels, "labels", "the label image", job)
        )
        report = measure_case(source, drawn, (), job, warnings, card, lesions, names=names)
    issue_warnings(warnings)
    return MeasurementResult(
        structures={each["name"]: each for each in as_json(report)["structures"]},
        warnings=tuple(warnings),
        _report=report,
        _inputs=tuple(input_files(source, drawn)),
    )

"""From the files of a scan and its labels to a report, for the command and the Python interface alike."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.files.channel_files import descriptions_of
from ShuffleMixerCore.files.reading import files_of
from ShuffleMixerCore.files.segment_files import label_map_segments, read_segments
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.files.source import Source, read_sources
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.label_names import name_key
from ShuffleMixerCore.reporting.export import check_outputs, write_report
from ShuffleMixerCore.reporting.measuring import measure, require_labels
from ShuffleMixerCore.reporting.report import Report, patient_details
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress


def scan_at(path: Path, series: str | None, progress: Progress) -> Source:
    scan = Source.at(path, series, progress)
    if series and not scan.series:
        raise InputError(f"{path} is not DICOM, so it has no series {series}. Omit --series.")
    return scan


def input_files(scan: Source | Volume, labels: Path | Volume | SegmentSet) -> list[Path]:
    of_scan = [*scan.files(), *descriptions_of(scan.path)] if isinstance(scan, Source) else []
    return [*of_scan, *(files_of(labels) if isinstance(labels, Path) else ())]


def measure_case(
    scan: Source | Volume,
    labels: Path | Volume | SegmentSet,
    outputs: Sequence[Path],
    progress: Progress,
    warnings: Sequence[str] = (),
    card: ModelCard | None = None,
    lesions: Sequence[str] = (),
    with_patient: bool = False,
    names: Mapping[int, str] | None = None,
) -> Report:
    """`warnings` is the list in which `progress` records them. `lesions` names segments that are lesions.

    `names` are for the values of a label map.
    """
    series = scan.series if isinstance(scan, Source) else None
    if card:
        card.require("segmentation")
    check_outputs(outputs, series is not None, input_files(scan, labels))
    if isinstance(scan, Source):
        scan = read_sources({"scan": scan}, progress.part(0, 0.3, "Reading the scan"))["scan"]
    if isinstance(labels, Path):
        labels = read_segments(labels, scan, card, progress.part(0.3, 0.45, "Reading the labels"), series)
    elif isinstance(labels, Volume):
        labels = label_map_segments(labels, scan, card)
    require_labels(labels)
    names = names or {}
    by_number = {str(value): name for value, name in names.items()}
    segments = _with_lesions(labels.with_names(names), [by_number.get(each, each) for each in lesions])
    measurements = measure(
        scan, segments, series.header.modality if series else None, progress.part(0.45, 0.7, "Measuring")
    )
    patient = patient_details(scan, series) if with_patient else {}
    report = Report(scan, segments, measurements, series, patient, tuple(warnings))
    for warning in (*segments.warnings, *measurements.warnings):
        progress.warn(warning)
    write_report(report, outputs, progress.part(0.7, 1, "Writing"))
    return report


def _with_lesions(segments: SegmentSet, names: Sequence[str]) -> SegmentSet:
    """A number stands for that value of a label map."""
    marked = list(segments.segments)
    for name in names:
        keys = {name_key(name), name_key(f"label {name}")}
        found = [n for n, each in enumerate(marked) if name_key(each.name) in keys or str(each.value) == name]
        if not found:
            known = ", ".join(each.name for each in marked)
            raise InputError(
                f"{segments.name} has no segment '{name}' to list as lesions. Give one of: {known}."
            )
        for index in found:
            marked[index] = replace(marked[index], is_lesion=True)
    return replace(segments, segments=tuple(marked))

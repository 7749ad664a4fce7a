"""Writing a report's files, all of them or none. Each file's ending picks its format."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from ShuffleMixerCore.files.dicom.files import is_dicom_file, needing_packages
from ShuffleMixerCore.files.dicom.finding import has_slices
from ShuffleMixerCore.models.library import check_not_of_a_model
from ShuffleMixerCore.reporting.data_files import as_json, as_rows
from ShuffleMixerCore.reporting.measuring import require_labels
from ShuffleMixerCore.reporting.report import Report
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import check_writable, replacing_all, same_file
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.runtime.records import write_json
from ShuffleMixerCore.runtime.tables import write_csv

ENDINGS = (".pdf", ".csv", ".json", ".seg.dcm", ".sr.dcm")


def check_outputs(paths: Sequence[Path], from_dicom: bool, inputs: Sequence[Path] = ()) -> None:
    """Fail before any long work. `inputs` are files that must not be replaced."""
    for path in paths:
        if _ending(path).endswith(".dcm") and not from_dicom:
            raise InputError(
                f"Cannot write {path}: a DICOM SEG or SR must refer to its source series, and the scan is "
                "not DICOM. Give the DICOM folder, or choose an output that ends in .pdf, .csv or .json."
            )
        check_writable(path)
        check_not_of_a_model(path)
        if path.exists() and any(same_file(path, each) for each in inputs):
            raise InputError(f"{path} is also an input, which would be lost. Choose another name for it.")
        if is_dicom_file(path) and has_slices(path):
            raise InputError(f"{path} is part of a scan, which would be lost. Choose another name.")
    for first, second in combinations(paths, 2):
        if same_file(first, second):
            raise InputError(f"{first} is named for two outputs. Give each its own file.")


def write_report(report: Report, paths: Sequence[Path], progress: Progress = SILENT) -> None:
    """A DICOM SR refers to the DICOM SEG of the same call, if there is one."""
    require_labels(report.segments)
    check_outputs(paths, report.series is not None)
    seg = None
    with replacing_all(sorted(paths, key=lambda path: ENDINGS.index(_ending(path)))) as drafts:
        for index, draft in enumerate(drafts):
            progress.update(index / len(paths))
            if (ending := _ending(draft)) == ".json":
                write_json(draft, as_json(report))
            elif ending == ".csv":
                write_csv(draft, as_rows(report))
            elif ending == ".pdf":
                from ShuffleMixerCore.reporting.pdf.measurement_pages import write_pdf

                write_pdf(report, draft)
            elif series := report.series:
                with needing_packages(series.name):
                    from ShuffleMixerCore.reporting import dicom_files
                if ending == ".seg.dcm":
                    seg = dicom_files.write_seg(report, series, draft, progress)
                else:
                    dicom_files.write_sr(report, series, seg, draft)
        progress.update(1)


def _ending(path: Path) -> str:
    for ending in ENDINGS:
        if f".{path.name.lower()}".endswith(ending):
            return ending
    raise InputError(f"Cannot tell the format of {path}. End its name in one of: {', '.join(ENDINGS)}.")

"""The files that one case writes, and why they may not be written. It needs no torch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from ShuffleMixerCore.files.channel_files import descriptions_of
from ShuffleMixerCore.files.dicom.finding import has_slices
from ShuffleMixerCore.files.source import Source
from ShuffleMixerCore.files.writing import OUTPUT_ENDINGS, check_output
from ShuffleMixerCore.models.library import check_not_of_a_model
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import check_writable, same_file

RESULT_ENDINGS = (*OUTPUT_ENDINGS, ".dcm")
_STAGE_FILE = re.compile(r"(registered-.+|(.+-)?mask)\.nii\.gz")
_DESKTOP_FILES = (".DS_Store", "Thumbs.db")


@dataclass(frozen=True)
class Outputs:
    """With a `draft`, the labels go there, and the caller moves them to `labels`. `stages` is a folder."""

    labels: Path
    uncertainty: Path | None = None
    report: Path | None = None
    draft: Path | None = None
    stages: Path | None = None

    def paths(self) -> list[Path]:
        return [path for path in (self.labels, self.uncertainty, self.report) if path]

    def check(self) -> None:
        """Fail before any long work."""
        check_output(self.labels, RESULT_ENDINGS)
        if self.uncertainty:
            check_output(self.uncertainty)
        if self.report:
            check_output(self.report, (".json",))
        if self.stages:
            check_stage_folder(self.stages)
            for path in self.paths():
                if any(same_file(self.stages, each) for each in (path, *path.resolve().parents)):
                    raise InputError(f"{path} lies in {self.stages}. Give the stages a folder of their own.")
        for first, second in combinations(self.paths(), 2):
            if same_file(first, second):
                raise InputError(f"{first} is named for two outputs. Give each its own file.")
        for path in self.paths():
            check_not_of_a_model(path)

    def check_against(self, sources: Mapping[str, Source]) -> None:
        for path in filter(Path.exists, [*self.paths(), *(self.stages.glob("*") if self.stages else ())]):
            if any(same_file(path, file) for source in sources.values() for file in _files_behind(source)):
                raise InputError(f"{path} is also an input, which would be lost. Choose another name for it.")
            if path.suffix == ".dcm" and has_slices(path):
                raise InputError(f"{path} is part of a scan, which would be lost. Choose another name.")
        first = next(iter(sources.values()))
        if self.labels.suffix == ".dcm" and first.series is None:
            raise InputError(
                f"{first.path} is not DICOM, and a DICOM SEG must refer to its source series. "
                "Give the DICOM folder, or choose an output that ends in .nii.gz or .seg.nrrd."
            )


def _files_behind(source: Source) -> list[Path]:
    return [source.path, *source.files(), *descriptions_of(source.path)]


def check_stage_folder(folder: Path) -> None:
    """The folder is replaced as a whole, so it must be new or hold only the files of an earlier run."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"Cannot write to {folder}: it is a file. Give the name of a folder.")
    check_writable(folder / "mask.nii.gz")
    for entry in folder.glob("*"):
        if not entry.is_file() or not (_STAGE_FILE.fullmatch(entry.name) or entry.name in _DESKTOP_FILES):
            raise InputError(f"{folder} holds {entry.name}, which would be lost. Give a new or empty folder.")

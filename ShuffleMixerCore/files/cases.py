"""Assigning each entry of a batch's folder to a case, or giving the reason why it belongs to none."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ShuffleMixerCore.files.channel_files import (
    descriptions_of,
    group_by_case,
    is_label_file,
    other_images,
    series_by_name,
)
from ShuffleMixerCore.files.dicom.finding import find_series, scans_among
from ShuffleMixerCore.files.dicom.series import Series
from ShuffleMixerCore.files.inputs import Hints, bind_inputs
from ShuffleMixerCore.files.reading import files_of, is_dicom, volume_files, volume_stem
from ShuffleMixerCore.files.source import Source
from ShuffleMixerCore.files.sparing import Sparing
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress

_ARCHIVE_ENDINGS = (".7z", ".bz2", ".gz", ".iso", ".rar", ".tar", ".tgz", ".xz", ".zst")
_ARCHIVE = "Packed, and not named as a scan. If it is one, unpack it or end its name in .nii.gz."
_DICOMDIR = "An index of DICOM files, which are read where they lie."
_HIDDEN = "Hidden, as the system's own files are. If it is a scan, remove the dot from its name."
_LABEL_MAP = "Named as a label map. If it is a scan, rename it."
_NO_SCAN = "Not DICOM, and not named as a volume file."
_NO_SLICE = "DICOM, but no slice of a scan, or a second copy of one."
_OTHER_IMAGE = "Named as an image that the model does not take. If it is one of its sequences, rename it."
_RESULTS = "The results of a batch."


@dataclass(frozen=True)
class BatchCase:
    """`name` is a valid file name. `bind` finds the channels among `paths`, and may raise InputError."""

    name: str
    paths: tuple[Path, ...]
    bind: Callable[[Progress], dict[str, Source]]
    origin: str = ""  # of loose DICOM files, whose case has no name of its own

    def files(self) -> list[Path]:
        return [file for path in self.paths for file in files_of(path)]

    def is_volume_files(self) -> bool:
        """Whether the case has only volume files. Their names suffice for binding, unlike DICOM's."""
        return not any(path.suffix.lower() == ".zip" or is_dicom(path) for path in self.paths)


@dataclass(frozen=True)
class PassedOver:
    name: str
    reason: str


@dataclass(frozen=True)
class Inventory:
    """Every entry of the folder belongs to one of the `cases` or is `passed_over`."""

    cases: list[BatchCase]
    passed_over: list[PassedOver]


def take_inventory(
    folder: Path, card: ModelCard, hints: Hints, holds_results: Callable[[Path], bool], progress: Progress
) -> Inventory:
    """A case is a subfolder, a zip, a volume file or set of sequences, or a series whose files lie loose."""

    def case(name: str, paths: Sequence[Path]) -> BatchCase:
        stacked = len(card.channels) > 1 and len(paths) == 1 and paths[0].is_file()
        described = descriptions_of(paths[0]) if stacked else []
        return BatchCase(name, (*paths, *described), partial(bind_inputs, list(map(str, paths)), card, hints))

    volumes, entries = volume_files(folder), sorted(folder.iterdir())
    reasons = {file: _LABEL_MAP for path in volumes if is_label_file(path) for file in _own_files(path)}
    if not hints.channels:
        others = other_images([file for file in volumes if file not in reasons], card)
        reasons |= {file: _OTHER_IMAGE for path in others for file in _own_files(path)}
    scans = [file for file in volumes if file not in reasons]
    cases = [case(name or folder.resolve().name, group) for name, group in group_by_case(scans, card)]
    loose = []
    for entry in sorted(set(entries) - set(volumes)):
        try:
            if entry.name.startswith((".", "__MACOSX")):
                reasons[entry] = _HIDDEN
            elif not entry.exists():
                cases.append(_unreadable_case(entry, "it is a link to something that is not there"))
            elif entry.is_dir() and holds_results(entry):
                reasons[entry] = _RESULTS
            elif entry.is_dir():
                cases.append(case(entry.name, [entry]))
            elif not entry.is_file():
                reasons[entry] = _NO_SCAN
            elif entry.suffix.lower() == ".zip":
                cases.append(case(entry.stem, [entry]))
            elif entry.name.upper() == "DICOMDIR":
                reasons[entry] = _DICOMDIR
            elif is_dicom(entry):
                loose.append(entry)
            else:
                entry.open("rb").close()  # a file that cannot be read may be DICOM
        except OSError as error:
            cases.append(_unreadable_case(entry, error.strerror or "it cannot be read"))
    if loose:
        loose_cases, unused = _loose_series(folder, loose, card, hints, progress)
        cases, reasons = cases + loose_cases, reasons | unused
    used = {_entry_key(file) for each in cases for path in each.paths for file in _own_files(path)}
    passed_over = [
        PassedOver(entry.name, reasons.get(entry) or _why_no_scan(entry))
        for entry in entries
        if _entry_key(entry) not in used
    ]
    return Inventory(_with_distinct_names(sorted(cases, key=lambda case: case.name)), passed_over)


def _entry_key(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 - a link is an entry of its own, so it is not resolved


def _own_files(path: Path) -> list[Path]:
    """The path itself and, for a detached header, the data files that it names."""
    try:
        return [path, *files_of(path)] if volume_stem(path) and path.is_file() else [path]
    except (InputError, OSError):
        return [path]  # the error is reported when the file is read


def _why_no_scan(entry: Path) -> str:
    return _ARCHIVE if entry.suffix.lower() in _ARCHIVE_ENDINGS else _NO_SCAN


def _unreadable_case(entry: Path, cause: str) -> BatchCase:
    """A case that fails, for an entry that cannot be opened and may be a scan."""
    message = f"Cannot open {entry}: {cause}. Restore it, or remove it from the folder."
    return _failing(volume_stem(entry) or entry.name, [entry], message)


def _failing(name: str, paths: Sequence[Path], message: str) -> BatchCase:
    def bind(progress: Progress) -> dict[str, Source]:
        raise InputError(message)

    return BatchCase(name, tuple(paths), bind)


def _loose_series(
    folder: Path, files: Sequence[Path], card: ModelCard, hints: Hints, progress: Progress
) -> tuple[list[BatchCase], dict[Path, str]]:
    """The cases among loose DICOM files, and for each file the reason to report if no case uses it."""
    choices, whole_name = hints.series_by_channel(card), folder.resolve().name

    def as_one_case(found: Sequence[Series]) -> dict[str, Source]:
        chosen = series_by_name(found, folder, card.channels, choices, Sparing(card))
        return {name: Source(folder, series) for name, series in chosen.items()}

    def own_case(series: Series) -> BatchCase:
        path, name, origin = folder, f"series-{series.key}", _origin(series.files)
        if len(series.files) == 1:
            path, origin = series.files[0], ""
            name = path.name.removesuffix(".dcm") + (f"-{series.key}" if series_in_file[path] > 1 else "")
        source = Source(path, replace(series, name=f"{path} (series {series.key})"))
        return BatchCase(name, tuple(series.files), lambda _: {card.channels[0].name: source}, origin)

    try:
        found = find_series(folder, progress, files)
        scans = scans_among(found)
        series_in_file = Counter(series.files[0] for series in scans if len(series.files) == 1)
        if (len(scans) > 1 or series_in_file) and len(card.channels) == 1 and not choices:
            cases = list(map(own_case, scans))
        else:
            sources = as_one_case(found)
            used = sorted({file for source in sources.values() for file in source.files()})
            cases = [BatchCase(whole_name, tuple(used), lambda _: sources, _origin(used))]
    except InputError as error:
        return [_failing(whole_name, files, str(error))], {}
    reasons = dict.fromkeys(files, _NO_SLICE)
    for series in found:
        kind = "A localizer or single picture" if series.localizer else "Not among the model's series"
        reasons |= dict.fromkeys(series.files, f"{kind}: {series.describe()}.")
    return cases, reasons


def _origin(files: Sequence[Path]) -> str:
    return f"From {len(files)} loose DICOM files, among them {min(files).name}."


def _with_distinct_names(cases: list[BatchCase]) -> list[BatchCase]:
    """Makes the names distinct, ignoring case as Windows does. `a.nii` and `a.nrrd` keep their endings."""
    counts = Counter(case.name.casefold() for case in cases)
    taken: set[str] = set()
    distinct = []
    for case in cases:
        name = case.paths[0].name if counts[case.name.casefold()] > 1 else case.name
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        distinct.append(replace(case, name=name))
    return distinct

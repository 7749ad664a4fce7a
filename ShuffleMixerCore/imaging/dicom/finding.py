"""Finding the series among a folder's files, and choosing one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.imaging.dicom.files import files_under, is_dicom_file, is_named_dicom, needing_packages
from ShuffleMixerCore.imaging.dicom.frame import Frame, SeriesHeader, Unusable
from ShuffleMixerCore.imaging.dicom.series import Series
from ShuffleMixerCore.imaging.dicom.stacks import Stack, stacks_of
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress

# MR scanners do not mark their localizers, which have a few slices in each of three planes.
_LOCALIZER_WORDS = re.compile(r"locali[sz]er|scout|topogram|surview|survey|(\b|_)loc(\b|_)", re.IGNORECASE)
_LOCALIZER_SLICES = 20


def find_series(path: Path, progress: Progress = SILENT, files: Sequence[Path] | None = None) -> list[Series]:
    """Those in the file or folder `path`, or in just its `files`, by number. There is at least one."""
    frames, unusable = _read_headers(path, list(files_under(path) if files is None else files), progress)
    if not frames:
        cause = f"{unusable[0].path} {unusable[0].cause}" if unusable else f"{path} is not DICOM"
        start = f"Found no slices of a scan in {path}: " if path.is_dir() else ""
        raise InputError(f"{start}{cause}. Give a CT or MR series, or a NIfTI or NRRD file.")
    found = []
    headers = sorted((own[0].series for own in frames.values()), key=lambda h: (h.number or 0, h.uid))
    patients = list(dict.fromkeys(header.patient for header in headers))
    for header in headers:
        stacks = stacks_of(frames[header.uid, header.patient])
        damaged = tuple(
            file for file in unusable if file.damaged and header.uid.startswith(file.series_uid or "")
        )
        whose = f"patient {patients.index(header.patient) + 1}" if len(patients) > 1 else ""
        for words, stack in stacks:
            detail, localizer = ", ".join(filter(None, (whose, words))), _is_localizer(header, stack, stacks)
            found.append(Series(str(header.number or 0), str(path), tuple(stack), detail, localizer, damaged))
    return _with_distinct_keys(found)


def has_slices(path: Path) -> bool:
    return any(_read_headers(path, [file], SILENT)[0] for file in filter(is_dicom_file, files_under(path)))


def scans_among(found: Sequence[Series]) -> list[Series]:
    """Without the localizers and single pictures, unless there is nothing else."""
    return [series for series in found if not series.localizer] or list(found)


def listing(found: Sequence[Series]) -> str:
    return "; ".join(series.describe() for series in scans_among(found))


def choose_series(found: Sequence[Series], wanted: str | None, path: Path) -> Series:
    """`wanted` is a key from the listing, a series' UID or its description."""
    if wanted is None:
        chosen, cause = scans_among(found), f"{path} holds {len(scans_among(found))} series"
    else:
        text = wanted.strip().casefold()
        chosen = [series for series in found if series.key == text] or [
            series
            for series in found
            if text in (str(series.header.number), series.header.uid, series.header.description.casefold())
        ]
        chosen = scans_among(chosen)
        cause = f"{path} holds {'more than one' if chosen else 'no'} series '{wanted}'"
    if len(chosen) != 1:
        raise InputError(
            f"{cause}. Choose with --series NUMBER, or give a folder with just one of: {listing(found)}."
        )
    if chosen[0].localizer and wanted is None and len(chosen[0].frames) > 1:
        raise InputError(
            f"{path} holds only what looks like a localizer: {listing(found)}. "
            f"Give the scan itself, or insist with --series {chosen[0].key}."
        )
    return chosen[0]


def _read_headers(
    path: Path, files: Sequence[Path], progress: Progress
) -> tuple[dict[tuple[str, str], list[Frame]], list[Unusable]]:
    """The slices by series and patient, and the DICOM files that have none."""
    with needing_packages(path):
        from ShuffleMixerCore.imaging.dicom.headers import read_frames
    frames: dict[tuple[str, str], list[Frame]] = defaultdict(list)
    unusable = []
    for index, file in enumerate(files):
        progress.update(index / len(files))
        if is_dicom_file(file):
            if isinstance(read := read_frames(file), Unusable):
                unusable.append(read)
            else:
                frames[read[0].series.uid, read[0].series.patient] += read
        elif is_named_dicom(file):
            unusable.append(Unusable(file, None, "cannot be read as DICOM", damaged=True))
    return frames, unusable


def _is_localizer(header: SeriesHeader, stack: Stack, siblings: Sequence[tuple[str, Stack]]) -> bool:
    planes = {int(abs(other[0].normal).argmax()) for _, other in siblings}
    named = bool(_LOCALIZER_WORDS.search(header.description))
    few = len(stack) <= _LOCALIZER_SLICES
    return stack[0].localizer or len(stack) == 1 or (few and (named or len(planes) == 3))


def _with_distinct_keys(found: list[Series]) -> list[Series]:
    """Stacks that share the number 4 become 4.1 and 4.2, unless only one of them is a scan."""
    totals = Counter(series.key for series in found)
    scans = Counter(series.key for series in found if not series.localizer)
    seen: Counter[str] = Counter()
    distinct = []
    for series in found:
        key = series.key
        if totals[key] > 1 and (series.localizer or scans[key] > 1):
            seen[key] += 1
            key = f"{key}.{seen[key]}"
        name = f"{series.name} (series {key})" if len(scans_among(found)) > 1 else series.name
        distinct.append(replace(series, key=key, name=name))
    return distinct

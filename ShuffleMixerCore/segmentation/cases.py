"""The cases in a folder, for a batch."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ShuffleMixerCore.imaging.dicom.files import files_under
from ShuffleMixerCore.imaging.dicom.finding import find_series, scans_among
from ShuffleMixerCore.imaging.dicom.series import Series
from ShuffleMixerCore.imaging.reading import files_of, is_dicom, volume_files, volume_stem
from ShuffleMixerCore.imaging.source import Source
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.channels import words
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.channel_files import descriptions_of, is_label_file, series_by_name
from ShuffleMixerCore.segmentation.inputs import Hints, bind_inputs


@dataclass(frozen=True)
class BatchCase:
    """`name` is fit for a file. `bind` finds the channels among `paths`, and may raise InputError."""

    name: str
    paths: tuple[Path, ...]
    bind: Callable[[Progress], dict[str, Source]]

    def files(self) -> list[Path]:
        return [file for path in self.paths for file in files_of(path)]


def find_cases(
    folder: Path, card: ModelCard, hints: Hints, is_result: Callable[[Path], bool], progress: Progress
) -> list[BatchCase]:
    """Each subfolder, each volume file or set of sequences, and each series whose files lie loose."""

    def case(name: str, paths: Sequence[Path]) -> BatchCase:
        stacked = len(card.channels) > 1 and len(paths) == 1 and paths[0].is_file()
        described = descriptions_of(paths[0]) if stacked else []
        return BatchCase(name, (*paths, *described), partial(bind_inputs, list(map(str, paths)), card, hints))

    files = [file for file in volume_files(folder) if not is_label_file(file)]
    children = [child for child in sorted(folder.iterdir()) if not child.name.startswith((".", "__MACOSX"))]
    cases = [case(child.name, [child]) for child in children if child.is_dir() and not _all(is_result, child)]
    cases += [case(name or folder.resolve().name, group) for name, group in _grouped(files, card)]
    loose = [
        path for path in children if path.name.upper() != "DICOMDIR" and path.is_file() and is_dicom(path)
    ]
    if loose:
        cases += _loose_series(folder, loose, card, hints, progress)
    return _with_distinct_names(sorted(cases, key=lambda case: case.name))


def _all(is_result: Callable[[Path], bool], folder: Path) -> bool:
    """An empty folder is a case that lacks its scan, which the user should hear of."""
    return is_result(folder) or (any(files_under(folder)) and all(map(is_result, files_under(folder))))


def _grouped(files: Sequence[Path], card: ModelCard) -> list[tuple[str, list[Path]]]:
    """`anna_t1` and `anna_t2` are the case `anna`, for a model with several channels."""
    if len(card.channels) == 1:
        return [(volume_stem(file) or "", [file]) for file in files]
    names = {name for channel in card.channels for name in (channel.name, *channel.aliases)}
    choices = "|".join(r"[\W_]*".join(map(re.escape, words(name))) for name in names)
    groups = defaultdict(list)
    for file in files:
        groups[re.sub(rf"(^|[\W_]+)({choices})$", "", volume_stem(file) or "", flags=re.I)].append(file)
    return list(groups.items())


def _loose_series(
    folder: Path, files: Sequence[Path], card: ModelCard, hints: Hints, progress: Progress
) -> list[BatchCase]:
    choices = hints.series_by_channel(card)

    def as_one_case(progress: Progress) -> dict[str, Source]:
        chosen = series_by_name(
            find_series(folder, progress, files), folder, card.channels, choices, card.spares_a_channel
        )
        return {name: Source(folder, series) for name, series in chosen.items()}

    def own_case(series: Series) -> BatchCase:
        path, name = folder, f"series-{series.key}"
        if len(series.files) == 1:
            path, shared = series.files[0], sum(other.files == series.files for other in scans) > 1
            name = path.name.removesuffix(".dcm") + f"-{series.key}" * shared
        source = Source(path, replace(series, name=f"{path} (series {series.key})"))
        return BatchCase(name, tuple(series.files), lambda _: {card.channels[0].name: source})

    try:
        found = find_series(folder, progress, files)
    except InputError:
        found = []  # the one case fails with the same error, and the others go on
    scans = scans_among(found)
    if not choices and (others := [series for series in found if series not in scans]):
        described = "; ".join(series.describe() for series in others)
        progress.warn(f"Passed over in {folder}, as localizers or single pictures: {described}.")
    apart = len(scans) > 1 or any(len(series.files) == 1 for series in scans)
    if apart and len(card.channels) == 1 and not choices:
        return list(map(own_case, scans))
    return [BatchCase(folder.resolve().name, tuple(files), as_one_case)]


def _with_distinct_names(cases: list[BatchCase]) -> list[BatchCase]:
    """`a.nii` and `a.nrrd` keep their endings. Names that differ only in case are one file on Windows."""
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

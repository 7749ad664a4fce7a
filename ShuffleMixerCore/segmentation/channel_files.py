"""Telling which file, layer or DICOM series holds which channel: by name, never by position."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ShuffleMixerCore.imaging.dicom.finding import choose_series, listing, scans_among
from ShuffleMixerCore.imaging.dicom.series import Series
from ShuffleMixerCore.imaging.reading import volume_files, volume_stem
from ShuffleMixerCore.models.card import Channel
from ShuffleMixerCore.models.channels import channel_named, words
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import read_json

_LABEL_WORDS = {"seg", "mask", "label", "labels", "segmentation"}


def is_label_file(path: Path) -> bool:
    """As `case_seg.nii.gz` and `organs.seg.nrrd` are."""
    return bool(_LABEL_WORDS.intersection(words(volume_stem(path) or "")[-1:]))


def files_in_case_folder(folder: Path, channels: Sequence[Channel], spare: bool = False) -> dict[str, Path]:
    files = [file for file in volume_files(folder) if not is_label_file(file)]
    if not files:
        raise InputError(
            f"The folder {folder} holds no scan as DICOM, NIfTI, NRRD or MetaImage. "
            "Give the folder of one case, or a file."
        )
    if len(files) == len(channels) == 1:
        return {channels[0].name: files[0]}
    return files_by_name(files, channels, f"the folder {folder}", spare)


def files_by_name(
    files: Sequence[Path], channels: Sequence[Channel], where: str, spare: bool = False
) -> dict[str, Path]:
    """With `spare`, one channel may be missing, unless a file is left over that could be it."""
    names = [words(volume_stem(file) or file.name) for file in files]
    endings = [_without_case_name(name, names, len(channels) - spare) for name in names]
    readings = [[channel_named(channels, " ".join(name)) for name in each] for each in (names, endings)]
    found = max(readings, key=lambda reading: sum(reading.count(channel.name) == 1 for channel in channels))
    for channel in channels:
        if found.count(channel.name) > 1:
            rivals = " and ".join(
                file.name for file, name in zip(files, found, strict=True) if name == channel.name
            )
            raise InputError(
                f"In {where}, {rivals} could each be {channel.name}. Choose with {channel.name}=PATH."
            )
    missing = [channel.name for channel in channels if channel.name not in found]
    if len(missing) > (spare and None not in found):
        stacked = " For a 4D file, give their order with --channels." * (len(files) == 1 < len(channels))
        raise InputError(
            f"Found no {', '.join(missing)} in {where}. Put each "
            f"channel's name in the file's name, or write {missing[0]}=PATH.{stacked}"
        )
    return {channel.name: files[found.index(channel.name)] for channel in channels if channel.name in found}


def descriptions_of(path: Path) -> list[Path]:
    """The Decathlon keeps its `dataset.json` one folder above the images."""
    return [file for folder in path.absolute().parents[:2] if (file := folder / "dataset.json").is_file()]


def layers_by_name(
    path: Path, channels: Sequence[Channel], order: Sequence[str], spare: bool = False
) -> dict[str, int] | None:
    """A 4D file's layers are named by `order` or by its data set's description. None if by neither."""
    told_by = "--channels"
    if not order and (descriptions := descriptions_of(path)):
        order, told_by = _described_order(descriptions[0]), str(descriptions[0])
    if not order:
        return None
    found = [channel_named(channels, name) for name in order]
    if None in found or len(set(found)) < len(found) or len(found) < len(channels) - spare:
        raise InputError(
            f"{told_by} names the volumes of {path} {', '.join(order)}, and the model needs "
            f"{', '.join(channel.name for channel in channels)}. Give their order with --channels."
        )
    return {channel.name: found.index(channel.name) for channel in channels if channel.name in found}


def series_by_name(
    found: Sequence[Series],
    folder: Path,
    channels: Sequence[Channel],
    choices: Mapping[str, str],
    spare: bool,
) -> dict[str, Series]:
    """A channel that `choices` leaves open goes by the series' descriptions and their folders' names."""
    if len(channels) == 1:
        return {channels[0].name: choose_series(found, choices.get(channels[0].name), folder)}
    chosen = {c.name: choose_series(found, choices[c.name], folder) for c in channels if c.name in choices}
    rest = [series for series in scans_among(found) if series not in chosen.values()]
    named = [_channel_of(series, folder, channels) for series in rest]
    unchosen = [channel.name for channel in channels if channel.name not in chosen]
    absent = [name for name in unchosen if name not in named]
    # With the others chosen by number, the rest of the folder is not in question.
    if spare and len(absent) == 1 and (None not in named or unchosen == absent):
        unchosen.remove(absent[0])
    if unclear := [name for name in unchosen if named.count(name) != 1]:
        example = " ".join(f"--series {name}=NUMBER" for name in unclear)
        raise InputError(
            f"Cannot tell which series in {folder} is {', '.join(unclear)}. "
            f"Choose with {example} among: {listing(found)}."
        )
    chosen |= {name: rest[named.index(name)] for name in unchosen}
    if len({series.header.patient for series in chosen.values()}) > 1:
        raise InputError(f"The series in {folder} are of several patients. Give a folder with one patient's.")
    return {channel.name: chosen[channel.name] for channel in channels if channel.name in chosen}


def _channel_of(series: Series, folder: Path, channels: Sequence[Channel]) -> str | None:
    first = series.files[0]
    own = first if len(series.files) == 1 else first.parent
    names = (series.header.description, "" if own == folder else own.name)
    found = {channel_named(channels, name) for name in names} - {None}
    return found.pop() if len(found) == 1 else None


def _described_order(path: Path) -> list[str]:
    remedy = "Correct it, or give the order with --channels."
    description = read_json(path, remedy)
    names = description.get("channel_names") or description.get("modality") or {}
    try:
        return [str(names[key]) for key in sorted(names, key=int)]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"{path} does not number its channels. {remedy}") from error


def _without_case_name(name: list[str], names: list[list[str]], channels: int) -> list[str]:
    """What the files of all channels start with says nothing of a channel, as in `t2_study_flair`."""
    shared = [
        n for n in range(len(name)) if sum(other[:n] == name[:n] for other in names) >= max(channels, 2)
    ]
    return name[max(shared, default=0) :]

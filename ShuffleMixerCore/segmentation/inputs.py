"""Binding the files that a user gives to a model's channels: by name, never by position."""

from collections.abc import Sequence
from pathlib import Path

from ShuffleMixerCore.imaging.reading import volume_files, volume_stem
from ShuffleMixerCore.models.card import Channel, ModelCard
from ShuffleMixerCore.models.channels import channel_named, words
from ShuffleMixerCore.runtime.errors import InputError


def bind_inputs(inputs: Sequence[str], card: ModelCard) -> dict[str, Path]:
    """`inputs` is one case folder, or files, each either plain or written as `channel=PATH`."""
    names = [channel.name for channel in card.channels]
    bound: dict[str, Path] = {}
    plain = []
    for text in inputs:
        name, is_pair, path = text.partition("=")
        if not is_pair or Path(text).exists() or Path(name).name != name:
            plain.append(Path(text))
            continue
        channel = channel_named(card.channels, name)
        if channel is None or channel in bound:
            cause = (
                f"'{name}' is given twice" if channel else f"The model {card.name} has no channel '{name}'"
            )
            raise InputError(f"{cause} ({text}). Give one file for each of: {', '.join(names)}.")
        bound[channel] = Path(path).expanduser()
    for path_given in plain:
        if not path_given.exists():
            raise InputError(f"There is no file or folder {path_given}. Check the path.")
    wanted = [channel for channel in card.channels if channel.name not in bound]
    if len(plain) == 1 and plain[0].is_dir():
        bound |= files_in_case_folder(plain[0], wanted)
    elif len(plain) == len(names) == len(wanted) == 1:
        bound[names[0]] = plain[0]
    elif len(plain) > len(wanted):
        raise InputError(
            f"The model {card.name} takes one volume for each of: {', '.join(names)}, but {len(inputs)} "
            f"were given ({', '.join(inputs)}). Segment one case at a time."
        )
    else:
        bound |= _by_name(plain, wanted, ", ".join(inputs))
    return {name: bound[name] for name in names}


def files_in_case_folder(folder: Path, channels: Sequence[Channel]) -> dict[str, Path]:
    files = volume_files(folder)
    if not files:
        raise InputError(
            f"The folder {folder} holds no NIfTI, NRRD or MetaImage volume. "
            "If it is a DICOM series, load it in Slicer, or convert it to one of these."
        )
    if len(files) == len(channels) == 1:
        return {channels[0].name: files[0]}
    return _by_name(files, channels, f"the folder {folder}")


def _by_name(files: Sequence[Path], channels: Sequence[Channel], where: str) -> dict[str, Path]:
    names = [words(volume_stem(file) or file.name) for file in files]
    endings = [_without_case_name(name, names, len(channels)) for name in names]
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
    if missing := [channel.name for channel in channels if channel.name not in found]:
        raise InputError(
            f"Found no {', '.join(missing)} in {where}. The model needs each of its channels: put the "
            f"channel's name in the file's name, or write {missing[0]}=PATH. Split a 4D file first."
        )
    return {channel.name: files[found.index(channel.name)] for channel in channels}


def _without_case_name(name: list[str], names: list[list[str]], channels: int) -> list[str]:
    """What the files of all channels start with says nothing of a channel, as in `t2_study_flair`."""
    shared = [
        n for n in range(len(name)) if sum(other[:n] == name[:n] for other in names) >= max(channels, 2)
    ]
    return name[max(shared, default=0) :]

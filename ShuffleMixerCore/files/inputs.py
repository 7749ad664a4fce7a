"""Binding what a user gives to a model's channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ShuffleMixerCore.files.archives import Archive
from ShuffleMixerCore.files.channel_files import (
    channel_number,
    files_by_name,
    files_in_case_folder,
    is_label_file,
    layers_by_name,
    other_images,
    series_by_name,
)
from ShuffleMixerCore.files.dicom.finding import find_series, has_slices
from ShuffleMixerCore.files.file_names import is_zip, volume_stem
from ShuffleMixerCore.files.itk_files import holds_several_volumes
from ShuffleMixerCore.files.reading import is_dicom, scans_in, volume_files, zip_files
from ShuffleMixerCore.files.source import Source
from ShuffleMixerCore.files.sparing import Sparing
from ShuffleMixerCore.files.unused_scans import is_result, warn_of_unused_scans
from ShuffleMixerCore.models.card import Channel, ModelCard
from ShuffleMixerCore.models.channels import channel_named
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import same_file
from ShuffleMixerCore.runtime.progress import SILENT, Progress


@dataclass(frozen=True)
class Hints:
    """The options `--series`, with `S` or `channel=S`, and `--channels`, with a 4D file's order."""

    series: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()

    def series_by_channel(self, card: ModelCard) -> dict[str, str]:
        choices = {}
        for text in self.series:
            name, is_pair, choice = text.partition("=")
            channel = channel_named(card.channels, name) if is_pair else None
            if channel is None and len(card.channels) == 1:
                channel, choice = card.channels[0].name, text
            if channel is None or channel in choices:
                names = ", ".join(channel.name for channel in card.channels)
                raise InputError(
                    f"Cannot place --series {text}. Write --series CHANNEL=NUMBER, once for each of: {names}."
                )
            choices[channel] = choice
        return choices


NO_HINTS = Hints()


def bind_inputs(
    inputs: Sequence[str], card: ModelCard, hints: Hints = NO_HINTS, progress: Progress = SILENT
) -> dict[str, Source]:
    """`inputs` is one case folder, zip or 4D file, or scans that are each plain or written `channel=PATH`."""
    names, choices = [channel.name for channel in card.channels], hints.series_by_channel(card)
    paths, plain = _pairs_and_plain(inputs, card)
    wanted = [channel for channel in card.channels if channel.name not in paths]
    bound: dict[str, Source] = {}
    sparing = Sparing(card, dict(paths))
    if len(plain) - len(other_images(plain, card)) > len(wanted):
        raise InputError(
            f"The model {card.name} takes one volume for each of: {', '.join(names)}, but {len(inputs)} "
            f"were given ({', '.join(inputs)}). Segment one case at a time, or a folder of them with batch."
        )
    if len(plain) == 1:
        bound = _bind_one(plain[0], wanted, card, sparing, hints, progress)
    else:
        paths |= files_by_name(plain, wanted, ", ".join(inputs), sparing, hints.channels)
    bound |= {name: Source.at(path, choices.get(name), progress) for name, path in paths.items()}
    for name, choice in choices.items():
        if (source := bound.get(name, next(iter(bound.values())))).series is None or name not in bound:
            raise InputError(f"{source.path} is not DICOM, so it has no series {choice}. Omit --series.")
    if hints.channels and all(s.layer is None and channel_number(s.path) is None for s in bound.values()):
        raise InputError(
            f"--channels is for one 4D file or for files that end in _0000, _0001 and so on, "
            f"which {', '.join(inputs)} is not. Omit it."
        )
    if len({source.series.header.patient for source in bound.values() if source.series}) > 1:
        progress.warn("The DICOM series name different patients. Check that they belong together.")
    warn_of_unused_scans([*plain, *paths.values()], bound.values(), progress)
    return {name: bound[name] for name in names if name in bound}


def _pairs_and_plain(inputs: Sequence[str], card: ModelCard) -> tuple[dict[str, Path], list[Path]]:
    pairs: dict[str, Path] = {}
    plain = []
    for text in inputs:
        name, is_pair, path = text.partition("=")
        if not is_pair or Path(text).exists() or Path(name).name != name:
            if not text or not Path(text).exists():
                raise InputError(f"There is no file or folder {text}. Check the path.")
            plain.append(Path(text))
            continue
        channel = channel_named(card.channels, name)
        if channel is None or channel in pairs:
            cause = (
                f"'{name}' is given twice" if channel else f"The model {card.name} has no channel '{name}'"
            )
            names = ", ".join(channel.name for channel in card.channels)
            raise InputError(f"{cause} ({text}). Give one file for each of: {names}.")
        pairs[channel] = Path(path).expanduser()
    return pairs, plain


def _bind_one(
    path: Path,
    channels: Sequence[Channel],
    card: ModelCard,
    sparing: Sparing,
    hints: Hints,
    progress: Progress,
) -> dict[str, Source]:
    """Binds one path to `channels`: those of the card that were not given as `channel=PATH`."""
    if is_zip(path):
        archive = Archive(path, progress)
        with archive.naming(progress) as finding:
            content = scans_in(archive)
            if content.is_file() and len(channels) < len(card.channels):
                bound = {
                    name: Source(content) for name in files_by_name([path], channels, str(path), sparing)
                }
            elif content.is_dir():
                bound = _in_folder(content, channels, card, sparing, hints, finding, zips=())
            else:
                bound = _bind_one(content, channels, card, sparing, hints, finding)
        return {name: source.within(archive) for name, source in bound.items()}
    if path.is_dir() or is_dicom(path):
        return _in_folder(
            path, channels, card, sparing, hints, progress, zip_files(path) if path.is_dir() else ()
        )
    if len(card.channels) == 1:
        return {channels[0].name: Source(path)}
    if sparing.takes_subsets and _is_one_sequence(path, card, hints):
        return {
            name: Source(path) for name in files_by_name([path], channels, str(path), sparing, hints.channels)
        }
    if len(channels) == len(card.channels) and (
        layers := layers_by_name(path, channels, hints.channels, sparing)
    ):
        return {name: Source(path, layer=layer) for name, layer in layers.items()}
    return {name: Source(path) for name in files_by_name([path], channels, str(path), sparing)}


def _is_one_sequence(path: Path, card: ModelCard, hints: Hints) -> bool:
    """Whether a file is named as one channel. A `dataset.json` beside it then describes no 4D file."""
    is_named = not hints.channels and channel_named(card.channels, volume_stem(path) or "")
    return bool(is_named or channel_number(path) is not None) and not holds_several_volumes(path)


def _no_candidates(files: Sequence[Path], card: ModelCard, sparing: Sparing) -> list[Path]:
    """For a model of subsets: the files of a case that are given already, or are an earlier run's results."""
    if not sparing.takes_subsets:
        return []
    given = [file for file in files if any(same_file(file, path) for path in sparing.given.values())]
    named = {file: channel_named(card.channels, volume_stem(file) or "") for file in files}
    if not any(named.values()) or {*named.values(), *sparing.given} >= {each.name for each in card.channels}:
        return given  # no file need be read
    others = other_images(files, card)
    unclear = [file for file in files if not (named[file] or file in others) and channel_number(file) is None]
    return [*given, *filter(is_result, unclear)]


def _in_folder(
    folder: Path,
    channels: Sequence[Channel],
    card: ModelCard,
    sparing: Sparing,
    hints: Hints,
    progress: Progress,
    zips: Sequence[Path],
) -> dict[str, Source]:
    """A lone volume file beside DICOM slices may be an earlier result, so the slices come first.

    The `zips` are opened only if there is neither.
    """
    choices = hints.series_by_channel(card)
    files = [file for file in volume_files(folder) if not is_label_file(file)] if folder.is_dir() else []
    converted = len(files) >= len(channels) > 1 and not choices
    has_dicom = not converted and is_dicom(folder)
    if not (files or has_dicom) and zips:
        if len(zips) == 1:
            return _bind_one(zips[0], channels, card, sparing, hints, progress)
        named = files_by_name(zips, channels, f"the folder {folder}", sparing)
        return {name: Source.at(path, choices.get(name), progress) for name, path in named.items()}
    if not has_dicom or (files and not has_slices(folder)):
        named = files_in_case_folder(
            folder, channels, sparing, hints.channels, _no_candidates(files, card, sparing)
        )
        return {name: Source(file) for name, file in named.items()}
    found = tuple(find_series(folder, progress))
    chosen = series_by_name(found, folder, channels, choices, sparing)
    return {name: Source(folder, series, found=found) for name, series in chosen.items()}

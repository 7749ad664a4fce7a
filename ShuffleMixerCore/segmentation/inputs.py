"""Binding what a user gives to a model's channels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ShuffleMixerCore.imaging.dicom.finding import find_series, has_slices
from ShuffleMixerCore.imaging.reading import is_dicom, volume_files
from ShuffleMixerCore.imaging.source import Source
from ShuffleMixerCore.models.card import Channel, ModelCard
from ShuffleMixerCore.models.channels import channel_named
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.channel_files import (
    files_by_name,
    files_in_case_folder,
    is_label_file,
    layers_by_name,
    series_by_name,
)


@dataclass(frozen=True)
class Hints:
    """What names cannot tell. `series` holds `S` or `channel=S`, and `channels` a 4D file's order."""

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
    """`inputs` is one case folder or 4D file, or scans that are each plain or written as `channel=PATH`."""
    names, choices = [channel.name for channel in card.channels], hints.series_by_channel(card)
    paths, plain = _pairs_and_plain(inputs, card)
    wanted = [channel for channel in card.channels if channel.name not in paths]
    bound: dict[str, Source] = {}
    spare = card.spares_a_channel
    if len(plain) > len(wanted):
        raise InputError(
            f"The model {card.name} takes one volume for each of: {', '.join(names)}, but {len(inputs)} "
            f"were given ({', '.join(inputs)}). Segment one case at a time, or a folder of them with batch."
        )
    if len(plain) == 1 and (plain[0].is_dir() or is_dicom(plain[0])):
        bound = _in_folder(plain[0], wanted, choices, spare, progress)
    elif len(plain) == len(names) == 1:
        paths[names[0]] = plain[0]
    elif len(plain) == len(inputs) == 1 and (
        layers := layers_by_name(plain[0], wanted, hints.channels, spare)
    ):
        bound = {name: Source(plain[0], layer=layer) for name, layer in layers.items()}
    else:
        paths |= files_by_name(plain, wanted, ", ".join(inputs), spare)
    bound |= {name: Source.at(path, choices.get(name), progress) for name, path in paths.items()}
    for name, choice in choices.items():
        if (source := bound.get(name, next(iter(bound.values())))).series is None or name not in bound:
            raise InputError(f"{source.path} is not DICOM, so it has no series {choice}. Omit --series.")
    if hints.channels and next(iter(bound.values())).layer is None:
        raise InputError(f"--channels is for one 4D file, which {', '.join(inputs)} is not. Omit it.")
    if len({source.series.header.patient for source in bound.values() if source.series}) > 1:
        progress.warn("The DICOM series name different patients. Check that they belong together.")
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


def _in_folder(
    folder: Path, channels: Sequence[Channel], choices: Mapping[str, str], spare: bool, progress: Progress
) -> dict[str, Source]:
    """A lone volume file beside DICOM slices may be an earlier result, so the slices come first."""
    files = [file for file in volume_files(folder) if not is_label_file(file)] if folder.is_dir() else []
    converted = len(files) >= len(channels) > 1 and not choices
    if converted or not is_dicom(folder) or (files and not has_slices(folder)):
        return {name: Source(file) for name, file in files_in_case_folder(folder, channels, spare).items()}
    chosen = series_by_name(find_series(folder, progress), folder, channels, choices, spare)
    if files:
        progress.warn(f"{folder} holds DICOM, which was used, and also {files[0].name}, which was not.")
    return {name: Source(folder, series) for name, series in chosen.items()}

"""Telling which file, layer or DICOM series holds which channel: by name, never by position."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from ShuffleMixerCore.files.dicom.finding import choose_series, listing, scans_among
from ShuffleMixerCore.files.dicom.series import Series
from ShuffleMixerCore.files.itk_files import holds_several_volumes
from ShuffleMixerCore.files.label_maps import is_slicer_segmentation
from ShuffleMixerCore.files.reading import FORMATS, volume_files, volume_stem
from ShuffleMixerCore.files.sparing import NO_SPARING, Sparing
from ShuffleMixerCore.models.card import Channel, ModelCard
from ShuffleMixerCore.models.channels import LABEL_WORDS, channel_named, channels_named, words
from ShuffleMixerCore.models.sequence_names import are_of_one_exam, around_sequence
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import read_json

_NUMBERED = re.compile(r"_000(\d)$")
_Item = TypeVar("_Item")


def is_label_file(path: Path) -> bool:
    """Whether the name ends in a label word, as `case_seg.nii.gz` does, or it is a Slicer segmentation."""
    last_word = words(volume_stem(path) or "")[-1:]
    return bool(LABEL_WORDS.intersection(last_word)) or is_slicer_segmentation(path)


def channel_number(path: Path) -> int | None:
    """nnU-Net ends the names of a case's files in `_0000`, `_0001` and so on."""
    numbered = _NUMBERED.search(volume_stem(path) or "")
    return int(numbered[1]) if numbered else None


def group_by_case(files: Sequence[Path], card: ModelCard) -> list[tuple[str, list[Path]]]:
    """Loose files as named cases, with every file in exactly one. The name is empty for `t1`, `t2`, ...

    For a model with several channels, `anna_t1` and `anna_t2` are the case `anna`. So are `anna_0000` and
    `anna_0001`, and `anna_T1 AX POST GAD` and `anna_t2_tse_tra`.
    """
    if len(card.channels) == 1:
        return [(_stem(file), [file]) for file in files]
    names = {name for channel in card.channels for name in (channel.name, *channel.aliases)}
    choices = "|".join(r"[\W_]*".join(map(re.escape, words(name))) for name in names)
    ending = re.compile(rf"(^|[\W_]+)({choices})$", re.IGNORECASE)

    def before_ending(file: Path) -> str:
        if channel_number(file) is not None and not holds_several_volumes(file):
            return _NUMBERED.sub("", _stem(file))
        return ending.sub("", _stem(file))

    enough = max(len(card.channels) - card.spares_a_channel, 2)
    groups = _grouped(files, before_ending).items()
    cases = {name: group for name, group in groups if len(group) >= enough}
    rest = [file for name, group in groups if name not in cases for file in group]
    loose = {file: channel_named(card.channels, _stem(file)) for file in rest}
    ungrouped = [file for file in rest if loose[file] is None]
    by_start = _grouped(cases, lambda name: around_sequence(_stem(cases[name][0]))[0])
    regrouped = []
    for start, group in _grouped(
        filter(loose.get, rest), lambda file: around_sequence(_stem(file))[0]
    ).items():
        if len(known := by_start.get(start, [])) == 1:
            case = cases[known[0]]
            present = set(_channels_of(case, card.channels, card.spares_a_channel))
            ungrouped += [file for file in group if loose[file] in present]
            case += [file for file in group if loose[file] not in present]
        elif known or len({loose[file] for file in group}) == 1:
            ungrouped += group
        else:
            regrouped += _split_by_name_ends(start, group, bool(card.needs_one_of) and len(group) < enough)
    return [*cases.items(), *regrouped, *_grouped(sorted(ungrouped), before_ending).items()]


def other_images(files: Sequence[Path], card: ModelCard) -> list[Path]:
    """For a model of subsets: those that lie beside its sequences and are plainly none, such as a DWI."""
    named = {file: _stem(file) for file in files if channel_named(card.channels, _stem(file))}
    rest = [file for file in files if named and file not in named and channel_number(file) is None]
    return [file for file in rest if not Sparing(card).could_be_missing(_stem(file), named.values())]


def files_in_case_folder(
    folder: Path,
    channels: Sequence[Channel],
    sparing: Sparing = NO_SPARING,
    order: Sequence[str] = (),
    ignored: Collection[Path] = (),
) -> dict[str, Path]:
    files = [file for file in volume_files(folder) if file not in ignored and not is_label_file(file)]
    if not files:
        raise InputError(
            f"The folder {folder} holds no scan as {FORMATS}. Give the folder of one case, or a file."
        )
    if len(files) == len(channels) == 1 and not sparing.takes_subsets:
        return {channels[0].name: files[0]}
    return files_by_name(files, channels, f"the folder {folder}", sparing, order)


def files_by_name(
    files: Sequence[Path],
    channels: Sequence[Channel],
    where: str,
    sparing: Sparing = NO_SPARING,
    order: Sequence[str] = (),
) -> dict[str, Path]:
    """The channels that `sparing` allows may be missing, unless a file is left over that could be one.

    Files with a `channel_number` are named by `order` or by their data set's description.
    """
    found = _channels_of(files, channels, sparing.spares_one)
    numbered = [file for file in files if channel_number(file) is not None]
    if numbered and (order or len(set(found) - {None}) < len(channels) - sparing.spares_one):
        found = _channels_by_number(files, channels, where, order) or found
    for channel in channels:
        if found.count(channel.name) > 1:
            candidates = " and ".join(
                file.name for file, name in zip(files, found, strict=True) if name == channel.name
            )
            raise InputError(
                f"In {where}, {candidates} could each be {channel.name}. Choose with {channel.name}=PATH."
            )
    missing = [channel.name for channel in channels if channel.name not in found]
    unclear = _unclear([file.name for file in files], list(map(_stem, files)), found, sparing)
    if missing and (unclear or not sparing.allows(found)):
        hint = ""
        if unclear and sparing.takes_subsets and sparing.allows(found):
            raise InputError(
                f"Found no {', '.join(missing)} in {where}, and cannot tell what is in {', '.join(unclear)}. "
                "Put the sequence in each file's name, or give only the files to use, as CHANNEL=PATH."
            )
        if sparing.need(found) and not unclear and any(found):
            raise InputError(
                f"Found no {', '.join(missing)} in {where}, only {', '.join(filter(None, found))}."
                f"{sparing.need(found)} Give such a sequence too: no other can stand in for it."
            )
        if len(files) == 1 < len(channels) and not (sparing.takes_subsets and any(found)):
            hint = " For a 4D file, give their order with --channels."
        elif numbered:
            hint = " For numbered files, put their dataset.json beside them, or give --channels."
        raise InputError(
            f"Found no {', '.join(missing)} in {where}.{sparing.need(found)} Put each "
            f"channel's name in the file's name, or write {sparing.example(missing)}=PATH.{hint}"
        )
    return {channel.name: files[found.index(channel.name)] for channel in channels if channel.name in found}


def descriptions_of(path: Path) -> list[Path]:
    """The Decathlon keeps its `dataset.json` one folder above the images."""
    return [file for folder in path.absolute().parents[:2] if (file := folder / "dataset.json").is_file()]


def layers_by_name(
    path: Path, channels: Sequence[Channel], order: Sequence[str], sparing: Sparing
) -> dict[str, int] | None:
    """A 4D file's layers are named by `order` or by its data set's description. None if by neither."""
    order_source = "--channels"
    if not order and (descriptions := descriptions_of(path)):
        order, order_source = _described_order(descriptions[0]), str(descriptions[0])
    if not order:
        return None
    found = channels_named(channels, order)
    names_each_once = None not in found and len(set(found)) == len(found)
    if names_each_once and (need := sparing.need(found)):
        raise InputError(
            f"{order_source} names the volumes of {path} {', '.join(order)}.{need} Give a scan that has one."
        )
    if not (names_each_once and sparing.allows(found)):
        raise InputError(
            f"{order_source} names the volumes of {path} {', '.join(order)}, and the model needs "
            f"{', '.join(channel.name for channel in channels)}. Give their order with --channels."
        )
    return {channel.name: found.index(channel.name) for channel in channels if channel.name in found}


def series_by_name(
    found: Sequence[Series],
    folder: Path,
    channels: Sequence[Channel],
    choices: Mapping[str, str],
    sparing: Sparing,
) -> dict[str, Series]:
    """Channels that `choices` leaves open are matched by the series' descriptions and folder names."""
    if len(channels) == 1 and not sparing.takes_subsets:
        return {channels[0].name: choose_series(found, choices.get(channels[0].name), folder)}
    chosen = {c.name: choose_series(found, choices[c.name], folder) for c in channels if c.name in choices}
    rest = [series for series in scans_among(found) if series not in chosen.values()]
    named = channels_named(channels, [_identifying_name(series, folder, channels) for series in rest])
    unchosen = [channel.name for channel in channels if channel.name not in chosen]
    absent = [name for name in unchosen if name not in named]
    # If all other channels were chosen by number, unnamed series are not candidates.
    present = [*chosen, *named]
    descriptions = [_description(series, folder) for series in rest]
    unnamed = (
        [] if unchosen == absent else _unclear([s.describe() for s in rest], descriptions, named, sparing)
    )
    if sparing.allows(present) and not unnamed:
        unchosen = [name for name in unchosen if name not in absent]
    elif need := sparing.need(present):
        raise InputError(
            f"Found no {', '.join(absent)} in {folder}.{need} If it is there, choose it with "
            f"--series {sparing.example(absent)}=NUMBER among: {listing(found)}."
        )
    elif absent and sparing.takes_subsets:
        raise InputError(
            f"Found no {', '.join(absent)} in {folder}, and cannot tell what is in {'; '.join(unnamed)}. "
            f"Choose every series to use with --series CHANNEL=NUMBER among: {listing(found)}."
        )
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


def _unclear(
    shown: Sequence[str], names: Sequence[str], found: Sequence[str | None], sparing: Sparing
) -> list[str]:
    """The entries of `shown` for the scans that have no channel in `found`, and could be a missing one."""
    bound = [name for name, channel in zip(names, found, strict=True) if channel]
    return [
        each
        for each, name, channel in zip(shown, names, found, strict=True)
        if channel is None and sparing.could_be_missing(name, bound)
    ]


def _own_name(series: Series, folder: Path) -> str:
    """That of the series' file or subfolder. Empty if its files lie loose in `folder`."""
    first = series.files[0]
    own = first if len(series.files) == 1 else first.parent
    return "" if own == folder else own.name


def _description(series: Series, folder: Path) -> str:
    return series.header.description or _own_name(series, folder)


def _identifying_name(series: Series, folder: Path, channels: Sequence[Channel]) -> str:
    """The series' description or folder name, whichever names a channel. Empty if they disagree."""
    names = (series.header.description, _own_name(series, folder))
    identifying = {channel: name for name in names if (channel := channel_named(channels, name))}
    return next(iter(identifying.values())) if len(identifying) == 1 else ""


def _stem(file: Path) -> str:
    return volume_stem(file) or file.name


def _grouped(items: Iterable[_Item], key: Callable[[_Item], str]) -> dict[str, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _split_by_name_ends(start: str, files: list[Path], are_few: bool) -> list[tuple[str, list[Path]]]:
    """In `T1_anna` and `T2_anna` the end names the case. Ends that all differ are series numbers or notes.

    Where a few files can be a whole case, `T1_anna` and `FLAIR_bob` may as well be two.
    """
    groups = _grouped(files, lambda file: around_sequence(_stem(file))[1])
    may_be_several = are_few and not are_of_one_exam(list(map(_stem, files)))
    if not may_be_several and all(len(group) == 1 for end, group in groups.items() if end):
        return [(start, files)]
    return [("_".join(filter(None, (start, end))), group) for end, group in groups.items()]


def _channels_of(files: Sequence[Path], channels: Sequence[Channel], spare: bool) -> list[str | None]:
    """Each file's channel, by the part of the names that differs, unless whole names match more."""
    names = [unicodedata.normalize("NFKC", _stem(file)) for file in files]
    endings = _without_case_name(names, len(channels) - spare)
    readings = [channels_named(channels, each) for each in (endings, names)]
    return max(readings, key=lambda reading: sum(reading.count(channel.name) == 1 for channel in channels))


def _channels_by_number(
    files: Sequence[Path], channels: Sequence[Channel], where: str, order: Sequence[str]
) -> list[str | None] | None:
    """Each file's channel by its number. None if nothing says what the numbers stand for."""
    numbered = [file for file in files if channel_number(file) is not None]
    if not order and (descriptions := descriptions_of(numbered[0])):
        order = _described_order(descriptions[0])
    if not order:
        return None
    if len({_NUMBERED.sub("", _stem(file)) for file in numbered}) > 1:
        raise InputError(
            f"The numbered files in {where} are of several cases. Give one case's, or use batch."
        )
    by_number: dict[int | None, str | None] = dict(enumerate(channels_named(channels, order)))
    return [by_number.get(channel_number(file)) for file in files]


def _described_order(path: Path) -> list[str]:
    remedy = "Correct it, or give the order with --channels."
    description = read_json(path, remedy)
    names = description.get("channel_names") or description.get("modality") or {}
    try:
        return [str(names[key]) for key in sorted(names, key=int)]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"{path} does not number its channels. {remedy}") from error


def _without_case_name(names: Sequence[str], channels: int) -> list[str]:
    """Removes the prefix that the files of all channels share. The `t2` in `t2_study_flair` is no channel."""
    starts = [
        {tuple(words(name[: word.start()])): word.start() for word in re.finditer(r"[^\W_]+", name)}
        for name in names
    ]
    counts = Counter(before for own in starts for before in own)
    shared = [
        [start for before, start in own.items() if counts[before] >= max(channels, 2)] for own in starts
    ]
    return [name[max(own, default=0) :] for name, own in zip(names, shared, strict=True)]

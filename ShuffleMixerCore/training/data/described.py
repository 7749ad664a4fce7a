"""Data described by a `dataset.json`: the Decathlon's layout, and nnU-Net v2's raw one."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ShuffleMixerCore.files.reading import volume_files, volume_stem
from ShuffleMixerCore.models.card import Channel, Label, Region
from ShuffleMixerCore.models.label_names import make_label
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import read_json
from ShuffleMixerCore.training.data.dataset import IGNORE, Case, Dataset, Split, listed_path
from ShuffleMixerCore.training.data.naming import (
    UNNAMED,
    case_names,
    make_channel,
    make_channels,
    tumor_labels,
)

DESCRIPTION_FILE = "dataset.json"
_REMEDY = "Compare it with the Decathlon's or nnU-Net's dataset.json."
_DECATHLON_TUMOR = ("non-enhancing tumor", "edema", "enhancing tumour")
_SPLITS: tuple[Split, ...] = ("training", "validation")


def read_described(path: Path) -> Dataset:
    """A file that only names labels and channels gives a data set without cases."""
    description = read_json(path, _REMEDY)
    try:
        names = description.get("channel_names") or description.get("modality") or {}
        channels = make_channels([_name(names[key]) for key in sorted(names, key=_number)])
        entries = _label_entries(description)
        ignored = _number(entries.pop(IGNORE)) if IGNORE in entries else None
        labels, regions = _labels(entries)
        if ignored in (0, *(label.value for label in labels)):
            raise ValueError(f"the label '{IGNORE}' needs a value of its own")
        if "training" in description:
            cases = _listed_cases(path, description)
        else:
            cases = _nnunet_cases(path.parent, description, channels) if "file_ending" in description else []
    except KeyError as error:
        raise InputError(f"{path} lacks the entry {error}. {_REMEDY}") from error
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"{path} has an entry of the wrong form: {error}. {_REMEDY}") from error
    if not channels:
        count = max((len(case.images) for case in cases), default=1)
        channels = (UNNAMED,) if count == 1 else tuple(make_channel(f"channel {n}") for n in range(count))
    return Dataset(path, channels, tuple(cases), labels, regions, ignored=ignored)


def _label_entries(description: dict[str, Any]) -> dict[str, Any]:
    """The Decathlon maps values to names. nnU-Net maps names to values, or to lists of them: regions."""
    entries = description.get("labels", {})
    by_value = "0" in entries or all(key.strip().isdigit() for key in entries)
    entries = {
        _name(item if by_value else key): _number(key) if by_value else item for key, item in entries.items()
    }
    if len(entries) < len(description.get("labels", {})):
        raise ValueError("two labels have the same name")
    return {IGNORE if name.casefold() == IGNORE else name: item for name, item in entries.items()}


def _labels(entries: dict[str, Any]) -> tuple[tuple[Label, ...], tuple[Region, ...]]:
    if set(entries) - {"background"} == set(_DECATHLON_TUMOR):
        return tumor_labels(*(_number(entries[name]) for name in _DECATHLON_TUMOR))
    groups = {
        name: tuple(map(_number, item if isinstance(item, list) else [item]))
        for name, item in entries.items()
    }
    regions = [Region(name, values) for name, values in groups.items() if values != (0,)]
    labels = []
    for value in sorted({value for region in regions for value in region.values}):
        narrowest = min((region for region in regions if value in region.values), key=lambda r: len(r.values))
        name = narrowest.name if len(narrowest.values) == 1 else f"{narrowest.name} (label {value})"
        labels.append(make_label(value, name))
    return tuple(labels), tuple(regions) if any(len(region.values) > 1 for region in regions) else ()


def _name(entry: object) -> str:
    if not isinstance(entry, str) or not entry.strip():
        raise ValueError(f"{json.dumps(entry)} stands where a label or channel needs a name")
    return " ".join(entry.split())


def _number(entry: object) -> int:
    if not re.fullmatch(r"\d+(\.0)?", text := str(entry).strip()):
        raise ValueError(f"{json.dumps(entry)} stands where a label or channel needs a whole number")
    return int(text.removesuffix(".0"))


def _listed_cases(path: Path, description: dict[str, Any]) -> list[Case]:
    cases = []
    for split in _SPLITS:
        for entry in description.get(split) or []:
            images = entry["image"] if isinstance(entry["image"], list) else [entry["image"]]
            *files, label = (listed_path(path, text) for text in (*images, entry["label"]))
            cases.append(Case("", tuple(files), label, split))
    names = case_names([case.images[0] for case in cases])
    return [replace(case, name=name) for case, name in zip(cases, names, strict=True)]


def _nnunet_cases(folder: Path, description: dict[str, Any], channels: tuple[Channel, ...]) -> list[Case]:
    ending = description["file_ending"]
    names = {(volume_stem(path) or "").rpartition("_")[0] for path in volume_files(folder / "imagesTr")}
    names |= {volume_stem(path) or "" for path in volume_files(folder / "labelsTr")}
    splits = folder / "splits_final.json"
    held_out = (
        set(read_json(splits, "Correct it, or move it away.", list)[0]["val"]) if splits.exists() else set()
    )
    return [
        Case(
            name,
            tuple(folder / "imagesTr" / f"{name}_{index:04}{ending}" for index in range(len(channels) or 1)),
            folder / "labelsTr" / f"{name}{ending}",
            "validation" if name in held_out else "training",
        )
        for name in sorted((names | held_out) - {""})
    ]

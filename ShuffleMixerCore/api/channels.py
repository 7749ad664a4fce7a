"""Binding the `scan` of a call to a model's channels, by the command line's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ShuffleMixerCore.api.arguments import as_series, wrong_type
from ShuffleMixerCore.api.images import path_or_volume
from ShuffleMixerCore.files.inputs import Hints, bind_inputs
from ShuffleMixerCore.files.source import Source
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.channels import channel_named
from ShuffleMixerCore.models.stages import standard_stages
from ShuffleMixerCore.preprocessing.network_input import lacking_channels
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress


def bind_scan(
    scan: object, card: ModelCard, series: object, order: Sequence[str], progress: Progress
) -> tuple[dict[str, Source | Volume], dict[str, sitk.Image]]:
    """Each channel's input in the card's order, and the images that the volumes among them came from."""
    choices = _series_by_channel(series, card)
    if (
        isinstance(order, str)
        or not isinstance(order, Sequence)
        or not all(isinstance(n, str) for n in order)
    ):
        raise wrong_type("channels", order, "a list of channel names")
    hints = Hints(tuple(f"{name}={choice}" for name, choice in choices.items()), tuple(order))
    if isinstance(scan, sitk.Image):
        scan = {_only_channel(card, "scan", "images or paths"): scan}
    if not isinstance(scan, Mapping):
        path = path_or_volume(scan, "scan", "scan", progress)
        assert isinstance(path, Path)
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
        return dict(bind_inputs([str(path)], card, hints, progress)), {}

    given = _by_channel(scan, card, "scan")
    if problem := lacking_channels(given, card):
        raise InputError(f"{problem} Add {'one' if card.needs_one_of else 'them'} to scan.")
    inputs: dict[str, Source | Volume] = {}
    paths = {}
    for channel, value in given.items():
        argument, name = f"scan['{channel}']", f"the image '{channel}'"
        if len(card.channels) == 1:
            argument, name = "scan", "the image"
        if isinstance(each := path_or_volume(value, argument, name, progress), Volume):
            inputs[channel] = each
        else:
            paths[channel] = each
    if unused := choices.keys() - paths.keys():
        raise InputError(
            f"'{min(unused)}' is not given as a path, so it has no series to choose. Omit series."
        )
    if order and not paths:
        raise InputError("channels gives the order of the volumes in files, and scan names none. Omit it.")
    images = {channel: given[channel] for channel in inputs}
    if paths:
        pairs = [f"{channel}={path}" for channel, path in paths.items()]
        inputs |= bind_inputs(pairs, _with_only(paths, card), hints, progress)
    return {channel: inputs[channel] for channel in given}, images


def _series_by_channel(series: object, card: ModelCard) -> dict[str, str]:
    if series is None:
        return {}
    if not isinstance(series, Mapping):
        series = {_only_channel(card, "series", "series numbers or descriptions"): series}
    return {channel: as_series(choice) for channel, choice in _by_channel(series, card, "series").items()}


def _only_channel(card: ModelCard, argument: str, values: str) -> str:
    if len(card.channels) > 1:
        raise InputError(
            f"The model {card.name} has the channels {_names(card)}. "
            f"Give {argument} as a dictionary from these names to {values}."
        )
    return card.channels[0].name


def _by_channel(given: Mapping[Any, Any], card: ModelCard, argument: str) -> dict[str, Any]:
    """Under the card's own names and in its order. A key may be an alias, such as `T1Gd`."""
    found = {}
    for key, value in given.items():
        channel = channel_named(card.channels, key) if isinstance(key, str) else None
        if channel is None:
            raise InputError(
                f"The model {card.name} has no channel {key!r}. Its channels are: {_names(card)}."
            )
        if channel in found:
            raise InputError(f"{argument} names the channel '{channel}' twice. Give it once.")
        found[channel] = value
    return {channel.name: found[channel.name] for channel in card.channels if channel.name in found}


def _names(card: ModelCard) -> str:
    return ", ".join(channel.name for channel in card.channels)


def _with_only(names: Mapping[str, Path], card: ModelCard) -> ModelCard:
    """A card for `bind_inputs` alone, which would otherwise miss the channels that are given as images."""
    return replace(
        card,
        channels=tuple(channel for channel in card.channels if channel.name in names),
        preprocessing=standard_stages(card.spacing_mm, card.normalization),
        labels=tuple(replace(label, needs=None) for label in card.labels),
        spares_a_channel=False,
        needs_one_of=(),
    )

"""Cases, channels and labels from the names that data gives them."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.files.reading import volume_stem
from ShuffleMixerCore.models.card import Channel, Label, Region
from ShuffleMixerCore.models.channels import MR_SEQUENCES, channel_named, words
from ShuffleMixerCore.models.label_names import name_key

CT = Channel("ct", "CT")
UNNAMED = Channel("image", "Image")
_KIND_WORDS = {"img", "image", "volume", "label", "labels", "mask", "seg", "segmentation", "gt"}


def case_names(images: Sequence[Path]) -> list[str]:
    """The files' names or, where different files share one, their paths."""
    stems = [volume_stem(image) or image.name for image in images]
    if len(set(stems)) == len(set(images)):
        return stems
    paths = [image.absolute() for image in images]
    if len({path.drive.lower() for path in paths}) > 1:  # on Windows they then have no folder in common
        return [path.as_posix() for path in paths]
    return [path.relative_to(os.path.commonpath(paths)).as_posix() for path in paths]


def pairing_key(stem: str) -> tuple[str, ...]:
    """Equal for the names of an image and its label map."""
    return tuple(word for word in re.findall(r"\d+|[^\W\d_]+", stem.casefold()) if word not in _KIND_WORDS)


def make_channel(name: str) -> Channel:
    """CT and the usual MR sequences get their usual names, whatever the data calls them."""
    known = {channel.name: channel for channel in (CT, *MR_SEQUENCES)}
    if name == UNNAMED.name:
        return UNNAMED
    if found := channel_named(list(known.values()), name):
        return known[found]
    return Channel("_".join(words(name)) or UNNAMED.name, name)


def make_channels(names: Sequence[str]) -> tuple[Channel, ...]:
    """Names that come down to one channel, such as `ct_arterial` and `ct_venous`, stay as they are."""
    channels = [make_channel(name) for name in names]
    return tuple(
        channel
        if channels.count(channel) == 1
        else Channel("_".join(words(f"{name} {index}" if names.count(name) > 1 else name)), name)
        for index, (name, channel) in enumerate(zip(names, channels, strict=True))
    )


def tumor_labels(core: int, edema: int, enhancing: int) -> tuple[tuple[Label, ...], tuple[Region, ...]]:
    """BraTS's labels and nested regions. Each edition and the Decathlon number them differently."""
    labels = (
        Label(core, "necrotic and non-enhancing core", (214, 69, 65)),
        Label(edema, "edema", (92, 184, 108)),
        Label(enhancing, "enhancing tumor", (250, 210, 60)),
    )
    regions = (
        Region("whole tumor", (core, edema, enhancing)),
        Region("tumor core", (core, enhancing)),
        Region("enhancing tumor", (enhancing,)),
    )
    return tuple(sorted(labels, key=lambda label: label.value)), regions


def match_regions(
    labels: Sequence[Label], regions: Sequence[Region], others: Sequence[Region]
) -> dict[int, tuple[int, ...]]:
    """By a label's value, the values of `others` that it may stand for.

    Those lie in every region that is named like the label or like one of its own `regions`, and in none that
    is named like another of `regions`.
    """
    named = {name_key(other.name): set(other.values) for other in others}
    found = {}
    for label in labels:
        own = [label.name, *(region.name for region in regions if label.value in region.values)]
        if within := [named[key] for key in map(name_key, own) if key in named]:
            beside = [named.get(name_key(region.name), ()) for region in regions if region.name not in own]
            if values := set.intersection(*within).difference(*beside):
                found[label.value] = tuple(sorted(values))
    return found


def with_partners(labels: Sequence[Label]) -> tuple[Label, ...]:
    """Pair the labels whose names differ only in left and right."""
    values = {name_key(label.name): label.value for label in labels}
    other = {"left": "right", "right": "left"}

    def partner(label: Label) -> int | None:
        found = values.get(tuple(sorted(other.get(word, word) for word in name_key(label.name))))
        return None if found == label.value else found

    return tuple(replace(label, partner=partner(label)) for label in labels)

"""Telling from a file's or a node's name which input channel it holds."""

import re
import unicodedata
from collections.abc import Sequence

from ShuffleMixerCore.models.card import Channel

MR_SEQUENCES = (
    Channel("t1", "T1", ("t1w", "t1n")),
    Channel(
        "t1ce",
        "T1 with contrast",
        (
            "t1c",
            "t1gd",
            "t1gad",
            "t1 post",
            "t1 contrast",
            "t1 with contrast",
            "t1w ce",
            "t1w gd",
            "t1w post",
        ),
    ),
    Channel("t2", "T2", ("t2w",)),
    Channel("flair", "FLAIR", ("t2f", "t2 flair", "t2w flair", "t2 dark fluid")),
)
_MASK_WORDS = {"seg", "mask", "label", "labels", "segmentation"}
_CONTRAST_WORDS = {"c", "ce", "gd", "gad", "gadolinium", "post", "postcontrast", "contrast", "km"}
_NO_CONTRAST_WORDS = {"pre", "no", "non", "without", "wo"}


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())


def channel_named(channels: Sequence[Channel], name: str) -> str | None:
    """The one channel that `name` speaks of, or None when it names none, several or a mask."""
    parts = words(name)
    spans: list[tuple[set[int], str]] = []
    for channel in channels:
        for alias in (channel.name, *channel.aliases):
            joined = "".join(words(alias))
            spans += [
                (set(range(start, end)), channel.name)
                for start in range(len(parts))
                for end in range(start + 1, len(parts) + 1)
                if "".join(parts[start:end]) == joined
            ]
    # "T2 FLAIR" is not also a T2: a match inside a longer one does not count.
    longest = [(span, found) for span, found in spans if not any(span < other for other, _ in spans)]
    found = {found for _, found in longest}
    others = {word for index, word in enumerate(parts) if not any(index in span for span, _ in longest)}
    if len(found) != 1 or others & _MASK_WORDS:
        return None
    # "T1 axial post" may or may not be the plain T1, and a wrong guess gives a plausible, wrong mask.
    if found == {"t1"} and others & _CONTRAST_WORDS and not others & _NO_CONTRAST_WORDS:
        return None
    return found.pop()


def match_channels(channels: Sequence[Channel], names: Sequence[str]) -> dict[str, int]:
    """Channel name -> index into `names`, for the channels that exactly one name speaks of."""
    found = [channel_named(channels, name) for name in names]
    return {channel.name: found.index(channel.name) for channel in channels if found.count(channel.name) == 1}

"""Keeping the names of files out of what is passed on, since they often hold the patient's name."""

import re
from collections.abc import Iterable, Mapping


def without_names(texts: Iterable[str], stand_ins: Mapping[str, str]) -> list[str]:
    """`stand_ins` holds what to write in place of each name."""
    if not (names := sorted(filter(None, stand_ins), key=len, reverse=True)):
        return list(texts)
    pattern = re.compile(rf"(?<![^\s(/\\])({'|'.join(map(re.escape, names))})(?!\w)")
    return [pattern.sub(lambda match: stand_ins[match[0]], text) for text in texts]

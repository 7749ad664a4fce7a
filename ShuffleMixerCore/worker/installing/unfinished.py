"""Packages that an interrupted pip has left half unpacked, which it would itself take for installed.

pip writes a package's file INSTALLER after all of its code. Only packages that have appeared since our own
installation began are judged by that.
"""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ShuffleMixerCore.runtime.packages import name_of, unmet
from ShuffleMixerCore.runtime.records import read_json, write_json

_JOURNAL = "ShuffleMixer-installing-1.json"  # the number is the format's version


def cut_off(site: Path) -> list[Path]:
    """Their `.dist-info` folders in the site-packages `site`."""
    if not (site / _JOURNAL).exists():
        return []
    before = read_json(site / _JOURNAL, "Delete it.")["before"]
    return [
        each
        for each in site.glob("*.dist-info")
        if each.name not in before and not (each / "INSTALLER").exists()
    ]


def lacking(requirements: Iterable[str], folder: Path, path: Sequence[str]) -> list[str]:
    """As the worker sees it, with its `folder` in front of `path`. That folder lies in site-packages."""
    broken = {each.name.partition("-")[0].lower() for each in cut_off(folder.parent)}
    return [
        text
        for text in requirements
        if name_of(text).lower().replace("-", "_") in broken or unmet([text], [str(folder), *path])
    ]


@contextmanager
def journaled(site: Path) -> Iterator[None]:
    """Makes pip forget what was cut off earlier. The journal stays unless the block succeeds."""
    for folder in cut_off(site):
        shutil.rmtree(folder)
    write_json(site / _JOURNAL, {"before": [each.name for each in site.glob("*.dist-info")]})
    yield
    (site / _JOURNAL).unlink()

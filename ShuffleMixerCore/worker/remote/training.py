"""The files of a training run that cross the connection, in either direction."""

import os
import re
from pathlib import Path

from ShuffleMixerCore.models.card import CARD_FILE
from ShuffleMixerCore.training.run_files import RUN_FILE, START_FOLDER

_NAME = re.compile(
    rf"({re.escape(START_FOLDER)}/)?(?!cache/)(\w[\w-]*/)*\w[\w-]*\.(json|csv|png|safetensors)"
)


def is_run_file(name: str) -> bool:
    """By its path within the run's folder."""
    return bool(_NAME.fullmatch(name))


def run_files(run: Path) -> dict[str, Path]:
    """In the order in which to send them: a folder with a card that has scores is a finished run."""
    paths = (Path(folder, name) for folder, _, names in os.walk(run) for name in names)  # drafts come and go
    found = {path.relative_to(run).as_posix(): path for path in paths}
    names = sorted(filter(is_run_file, found), key=lambda name: (name != RUN_FILE, name == CARD_FILE))
    return {name: found[name] for name in names}

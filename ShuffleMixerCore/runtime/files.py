"""Writing files whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ShuffleMixerCore.runtime.errors import InputError

DRAFT_PREFIX = ".draft-"


@contextmanager
def explained_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a place that you can write to and that has free space."
        ) from error


def check_writable(path: Path) -> None:
    """Fail now, before long work, if the file `path` could not be written. Leaves nothing behind."""
    with explained_write_errors(path):
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft with the same name, which takes the place of `path` only if the block succeeds."""
    with explained_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)

"""One writer at a time in a folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import DRAFT_PREFIX, check_writable, explained_write_errors


@contextmanager
def locked_folder(folder: Path, lock_file: Path, when_busy: str) -> Iterator[None]:
    """Creates `folder`, locks it, and removes the temporary files that a killed writer left.

    The system releases the lock when its process dies. Raises InputError with `when_busy` if it is taken.
    """
    lock = FileLock(lock_file)
    with explained_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        check_writable(lock_file, may_be_open=True)  # on Windows a lock that cannot be made counts as taken
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError(when_busy) from error
    try:
        clear_drafts(folder)
        yield
    finally:
        lock.release()


def clear_drafts(folder: Path) -> None:
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        shutil.rmtree(draft, ignore_errors=True)

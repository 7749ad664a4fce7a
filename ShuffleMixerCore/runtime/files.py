"""Writing files whole or not at all."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ShuffleMixerCore.runtime.errors import InputError

DRAFT_PREFIX = ".draft-"
_SHARING_VIOLATION = 32  # a Windows error code


@contextmanager
def explained_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, PermissionError):
            _check_closed(path)
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a place that you can write to and that has free space."
        ) from error


def check_writable(path: Path, may_be_open: bool = False) -> None:
    """Fail now, before long work, if the file `path` could not be written. Leaves nothing behind."""
    with explained_write_errors(path):
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        with draft_folder(nearest_folder(path.absolute().parent)):
            pass
    if not may_be_open:
        _check_closed(path)


def _check_closed(path: Path) -> None:
    """Windows cannot replace a file that a program has open. Renaming it to itself finds that out."""
    try:
        if path.is_file():
            path.replace(path)
    except OSError as error:
        if getattr(error, "winerror", None) == _SHARING_VIOLATION:
            raise InputError(
                f"Cannot write {path}: another program has it open. Close it there, and try again."
            ) from error


def nearest_folder(path: Path) -> Path:
    """`path` or its nearest parent that exists. For a drive that is not connected, the drive itself."""
    path = path.absolute()
    return next((folder for folder in (path, *path.parents) if folder.exists()), Path(path.anchor))


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder for files that are then moved to their places.

    `tempfile` does not serve on Windows: it retries for hours where it may not write, and files from its
    folders stay private to their owner after the move.
    """
    folder = parent / f"{DRAFT_PREFIX}{secrets.token_hex(5)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        with suppress(OSError):
            for path in folder.rglob("*"):  # an earlier result that was moved here may be read-only
                if not path.is_symlink() and not os.access(path, os.W_OK):
                    path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def plain_path(text: str | Path) -> Path:
    """A path as a user gave it, in a form that can be tested for existence.

    `none/../a.nii` does not exist until writing creates `none`, and then it is `a.nii`.
    """
    path = Path(text).expanduser()
    leaves_missing_folder = any(step.name == ".." and not step.exists() for step in (path, *path.parents))
    return path.resolve() if leaves_missing_folder else path


def same_file(first: Path, second: Path) -> bool:
    """Whether two paths name one file, even through links or if it does not exist yet."""
    first, second = Path(os.path.realpath(first)), Path(os.path.realpath(second))
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.normcase(first) == os.path.normcase(second)


def unused_path(path: Path, ending: str) -> Path:
    """`path`, or if that is taken, the same with a number before its `ending`."""
    stem, number = path.name.removesuffix(ending), 1
    while os.path.lexists(path):
        number += 1
        path = path.with_name(f"{stem}-{number}{ending}")
    return path


def file_sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the file.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path of the same name, which replaces `path` only if the block succeeds."""
    with explained_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_folder(path.parent) as folder:
            draft = folder / path.name
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)


@contextmanager
def replacing_all(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """As `replacing`. If one cannot be replaced, as when a viewer holds it open, the others are put back."""
    with ExitStack() as folders:
        drafts = []
        for path in paths:
            with explained_write_errors(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                drafts.append(folders.enter_context(draft_folder(path.parent)) / path.name)
        try:
            yield drafts
        except InputError as error:
            message = str(error)
            for draft, path in zip(drafts, paths, strict=True):
                message = message.replace(str(draft), str(path))
            raise InputError(message) from error
        with ExitStack() as undo:
            for draft, path in zip(drafts, paths, strict=True):
                with explained_write_errors(path):
                    if os.path.lexists(path):
                        earlier = path.replace(draft.with_name("earlier"))
                        undo.callback(earlier.replace, path)
                    draft.replace(path)
                    undo.callback(path.unlink)
            undo.pop_all()


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yields a new folder, which replaces `path` with all that it holds only if the block succeeds."""
    with explained_write_errors(path):
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        with draft_folder(real.parent) as folder:
            draft, earlier = folder / "new", folder / "earlier"
            draft.mkdir()
            yield draft
            try:
                if real.exists():
                    real.rename(earlier)
                draft.rename(real)
            finally:
                if earlier.exists() and not real.exists():
                    earlier.rename(real)

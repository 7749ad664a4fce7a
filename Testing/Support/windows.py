"""What Windows does to files: real on Windows, and imitated on other systems."""

import errno
import os
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

IS_WINDOWS = sys.platform == "win32"
_READ_AND_WRITE, _SHARE_READ, _OPEN_EXISTING, _SHARING_VIOLATION = 0xC0000000, 1, 3, 32


def link_or_skip(link, target):
    """Windows wants a privilege for symbolic links, and Wine only pretends to make them."""
    if not IS_WINDOWS:
        link.symlink_to(target)
        return
    with suppress(OSError):
        link.symlink_to(target, target_is_directory=(link.parent / target).is_dir())
    if not link.is_symlink():
        pytest.skip("needs symbolic links")


@contextmanager
def open_in_excel(path):
    """Others may read the file, but not write, rename, replace or delete it."""
    if IS_WINDOWS:
        import _winapi

        handle = _winapi.CreateFile(str(path), _READ_AND_WRITE, _SHARE_READ, 0, _OPEN_EXISTING, 0, 0)
        try:
            yield
        finally:
            _winapi.CloseHandle(handle)
        return

    def guarded(function):
        def call(*paths, **options):
            if path in map(Path, paths):
                error = PermissionError(errno.EACCES, "The process cannot access the file")
                error.winerror = _SHARING_VIOLATION
                raise error
            return function(*paths, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, guarded(getattr(os, name)))
        yield


@contextmanager
def endless_file(folder):
    """Yields the path of a named pipe, whose reader waits forever, and a function that waits for a reader."""
    with ExitStack() as ends:
        if IS_WINDOWS:
            import _winapi

            path = rf"\\.\pipe\shufflemixer-{os.getpid()}"
            pipe = _winapi.CreateNamedPipe(path, _winapi.PIPE_ACCESS_DUPLEX, 0, 1, 0, 0, 0, 0)
            ends.callback(_winapi.CloseHandle, pipe)
            yield path, lambda: _winapi.ConnectNamedPipe(pipe)
        else:
            os.mkfifo(folder / "pipe")
            yield str(folder / "pipe"), lambda: ends.enter_context((folder / "pipe").open("wb"))

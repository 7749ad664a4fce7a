"""Drafts of results fail at once where they cannot be made, and have the rights of their folder."""

import ast
import errno
import os
import stat
from pathlib import Path

import pytest

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import check_writable, replacing, replacing_all, replacing_folder
from ShuffleMixerCore.runtime.locking import locked_folder
from ShuffleMixerCore.segmentation.batch.output_folder import OutputFolder


def one_file(folder):
    with replacing(folder / "a") as draft:
        draft.touch()


def several_files(folder):
    with replacing_all([folder / "a", folder / "b"]) as drafts:
        for draft in drafts:
            draft.touch()


def a_folder(folder):
    with replacing_folder(folder / "a") as draft:
        (draft / "b").touch()


def a_batch(folder):
    with OutputFolder.held(folder):
        pass


def a_lock(folder):
    with locked_folder(folder, folder / ".lock", "It is busy."):
        pass


def a_check(folder):
    check_writable(folder / "new" / "a")


@pytest.mark.parametrize("write", [one_file, several_files, a_folder, a_batch, a_lock, a_check])
def test_a_folder_that_denies_access_is_refused_at_the_first_try(write, tmp_path, monkeypatch):
    """On Windows `os.access` calls such a folder writable, so `tempfile` tries one name after another."""
    tries = []

    def denying(function):
        def call(path, *arguments, **options):
            if Path(path).parent != tmp_path:
                return function(path, *arguments, **options)
            tries.append(path)
            assert len(tries) == 1
            raise PermissionError(errno.EACCES, "Access is denied")

        return call

    with monkeypatch.context() as patch:
        patch.setattr(os, "mkdir", denying(os.mkdir))
        patch.setattr(os, "open", denying(os.open))
        with pytest.raises(InputError, match=r"Cannot write .*: Access is denied\. Choose a place"):
            write(tmp_path)


@pytest.mark.parametrize("write", [one_file, several_files, a_folder, a_batch])
def test_no_draft_is_made_in_a_private_folder(write, tmp_path, monkeypatch):
    """Windows takes the mode 0o700 to mean the owner alone, and files keep that when they are moved."""
    modes, mkdir = set(), os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode=0o777: (modes.add(mode), mkdir(path, mode)))
    write(tmp_path)
    assert modes == {0o777}
    assert not list(tmp_path.glob(".draft-*"))


def test_the_core_uses_tempfile_only_in_the_users_own_temporary_folder(root):
    calls = [
        ast.unparse(node)
        for file in (root / "ShuffleMixerCore").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("tempfile.")
    ]
    assert calls
    assert [call for call in calls if "dir=" in call] == []


def test_a_read_only_result_that_was_replaced_leaves_no_draft(tmp_path):
    a_folder(tmp_path)
    (tmp_path / "a" / "b").chmod(stat.S_IREAD)
    a_folder(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_drive_that_is_not_connected_is_refused(tmp_path, monkeypatch):
    def mkdir(*_):
        raise FileNotFoundError(errno.ENOENT, "The system cannot find the path specified")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "exists", lambda _: False)
        patch.setattr(os, "mkdir", mkdir)
        with pytest.raises(InputError, match=r"Cannot write .*: The system cannot find the path"):
            check_writable(tmp_path / "a.nii")

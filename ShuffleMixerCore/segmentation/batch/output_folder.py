"""A batch's hold on its output folder. Nothing in it is ever deleted: what must go is set aside."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from ShuffleMixerCore.runtime.errors import RunError
from ShuffleMixerCore.runtime.files import draft_folder, explained_write_errors, file_sha256, unused_path
from ShuffleMixerCore.runtime.locking import clear_drafts, locked_folder
from ShuffleMixerCore.runtime.records import write_json
from ShuffleMixerCore.segmentation.batch.reports import REPORTS_FOLDER, CaseReport, report_file

REPLACED_FOLDER = "replaced"
_LOCK_FILE = ".batch.lock"


class FolderLostError(RunError):
    """The output folder was moved or deleted while the batch ran."""


class OutputFolder:
    def __init__(self, path: Path, drafts: Path) -> None:
        self.path, self._drafts = path, drafts
        self._marker = drafts / ".held"
        self._marker.touch()

    @classmethod
    @contextmanager
    def held(cls, path: Path) -> Iterator["OutputFolder"]:
        busy = f"Another batch is writing to {path}. Wait for it, or give this one a folder of its own."
        with locked_folder(path, path / _LOCK_FILE, busy), ExitStack() as drafts:
            clear_drafts(path / REPORTS_FOLDER)
            with explained_write_errors(path):
                folder = cls(path, drafts.enter_context(draft_folder(path)))
            yield folder

    def check_in_place(self) -> None:
        if not self._marker.exists():
            raise FolderLostError(
                f"{self.path} was moved or deleted while the batch ran, and the finished results went with "
                "it. Give the folder's new place as the output, and the batch goes on from there."
            )

    def draft_of(self, result: Path) -> Path:
        return self._drafts / result.name

    def publish(self, result: Path, report: CaseReport) -> Path | None:
        """Puts the draft of `result` in its place. Returns where an earlier result went, if it differed.

        The order makes a kill harmless at any point: a result never stands beside another one's report.
        """
        self.check_in_place()
        assert report.evidence
        set_aside = None
        with explained_write_errors(result):
            if _holds_other_content(result, report.evidence.result_sha256):
                set_aside = self._aside(result)
                if report_file(result).is_file():
                    shutil.copyfile(report_file(result), self._aside(report_file(result)))
                result.replace(set_aside)
            write_json(report_file(result), asdict(replace(report, output=str(result))))
            self.draft_of(result).replace(result)
        return set_aside

    def keep_copy(self, file: Path) -> Path:
        with explained_write_errors(file):
            return shutil.copyfile(file, self._aside(file))

    @cached_property
    def _replaced(self) -> Path:
        return unused_path(self.path / REPLACED_FOLDER / f"{datetime.now():%Y-%m-%d_%H%M%S}", "")

    def _aside(self, file: Path) -> Path:
        path = self._replaced / file.relative_to(self.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return unused_path(path, path.suffix)


def _holds_other_content(file: Path, sha256: str) -> bool:
    return file.exists() and file.stat().st_size > 0 and file_sha256(file) != sha256

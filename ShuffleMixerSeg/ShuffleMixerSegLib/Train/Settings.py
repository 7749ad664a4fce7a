"""The Train tab's choices. Its folders are in the application's settings: no scene decides where cases go."""

import os
from pathlib import Path
from typing import Any

import qt
import slicer

from ..Scene.Settings import Settings


class TrainSettings(Settings):
    def segmentation(self) -> Any:
        return self._reference("Train.Segmentation")

    def scan(self) -> Any:
        return self._reference("Train.Scan")

    def choose(self, segmentation: Any, scan: Any = None) -> None:
        self._setReference("Train.Segmentation", segmentation)
        self._setReference("Train.Scan", scan)


class FolderChoice:
    """A line edit with its button. `key` names the setting, and ends in the version of its format."""

    def __init__(self, edit: Any, button: Any, key: str, question: str, onChange: Any) -> None:
        self._edit = edit
        edit.text = slicer.app.userSettings().value(key, "")

        def store() -> None:
            slicer.app.userSettings().setValue(key, edit.text)
            onChange()

        def browse() -> None:
            if folder := qt.QFileDialog.getExistingDirectory(button, question, edit.text):
                edit.text = folder

        edit.connect("textChanged(QString)", store)
        button.connect("clicked()", browse)

    def path(self) -> Path | None:
        """None until the text is a whole path."""
        path = Path(os.path.expanduser(self._edit.text.strip()))  # noqa: PTH111, which raises on "~t"
        return path if path.is_absolute() else None

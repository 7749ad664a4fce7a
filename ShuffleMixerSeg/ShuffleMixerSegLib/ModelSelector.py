"""The list of models: the built-in ones, and the folders that the user added."""

import html
import json
from collections.abc import Callable
from typing import Any

import qt
import slicer

from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.runtime.errors import InputError

from .Logic import ShuffleMixerSegLogic

_FOLDERS_KEY = "ShuffleMixer/ModelFolders1"  # a JSON list; another form would take another number


class ModelSelector:
    """Added folders are kept in the application's settings, so they outlast the scene."""

    def __init__(
        self,
        ui: Any,
        logic: ShuffleMixerSegLogic,
        onChosen: Callable[[str], None],
        onError: Callable[[str], None],
    ) -> None:
        self._box, self._removeButton = ui.modelSelector, ui.removeModelButton
        self._logic, self._onChosen, self._onError = logic, onChosen, onError
        for model in [*logic.modelNames(), *_addedFolders()]:
            self._list(model)
        self._box.connect("currentIndexChanged(int)", lambda: onChosen(self._box.currentData))
        ui.addModelButton.connect("clicked()", self._onAdd)
        self._removeButton.connect("clicked()", self._onRemove)

    def first(self) -> str:
        return self._box.itemData(0) or ""

    def show(self, model: str) -> None:
        """Without announcing it as the user's choice."""
        wasBlocked = self._box.blockSignals(True)
        if model and self._box.findData(model) < 0:  # a folder, named by a script or a saved scene
            self._list(model)
        self._box.currentIndex = self._box.findData(model)
        self._box.blockSignals(wasBlocked)
        isFolder = model not in self._logic.modelNames()
        self._box.toolTip = f"<qt>{html.escape(model)}</qt>" if isFolder else ""
        self._removeButton.enabled = isFolder

    def _list(self, model: str) -> None:
        try:
            title = self._logic.modelCard(model).title
            title += "" if model in self._logic.modelNames() else " (added)"
        except InputError:
            title = f"{model} (unavailable)"
        self._box.addItem(title, model)

    def _onAdd(self) -> None:
        chosen = qt.QFileDialog.getExistingDirectory(self._box, "Choose the folder of a trained model")
        if not chosen:
            return
        try:
            folder = str(find_model(chosen))
            self._logic.modelCard(folder)
        except InputError as error:
            self._onError(str(error))
            return
        _storeFolders([*(other for other in _addedFolders() if other != folder), folder])
        self._onChosen(folder)

    def _onRemove(self) -> None:
        """From the list only: the folder stays on the disk."""
        folder = self._box.currentData
        _storeFolders([other for other in _addedFolders() if other != folder])
        self._onChosen(self.first())
        self._box.removeItem(self._box.findData(folder))


def _addedFolders() -> list[str]:
    return json.loads(slicer.app.userSettings().value(_FOLDERS_KEY, "[]"))


def _storeFolders(folders: list[str]) -> None:
    slicer.app.userSettings().setValue(_FOLDERS_KEY, json.dumps(folders))

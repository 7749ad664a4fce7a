"""The list of a task's models: the built-in ones, the published ones, and the folders that the user added."""

import html
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt

from ShuffleMixerCore.models.card import CARD_FILE, ModelCard, Task
from ShuffleMixerCore.models.library import catalog_names, find_model
from ShuffleMixerCore.models.listing import ScanKind, by_body_part
from ShuffleMixerCore.runtime.errors import InputError

from ..Worker.AddedModels import addedFolders, setAdded
from ..Worker.BaseLogic import BaseLogic
from .Widgets import showItem, signalsBlocked


class ModelSelector:
    def __init__(
        self,
        ui: Any,
        logic: BaseLogic,
        onChosen: Callable[[str], None],
        onError: Callable[[str], None],
        task: Task = "segmentation",
    ) -> None:
        self._box, self._removeButton = ui.modelSelector, ui.removeModelButton
        self._logic, self._onChosen, self._onError, self._task = logic, onChosen, onError, task
        self.takesOther: Callable[[str], bool] = lambda folder: False  # is offered a folder without a card
        self._models = [model for model in catalog_names() if not self._isForAnotherTask(model)]
        self._scan: ScanKind | None = None
        self._rows: list[tuple[str, str]] = []
        self._fill()
        self._box.connect("currentIndexChanged(int)", lambda: onChosen(self._box.currentData))
        ui.addModelButton.connect("clicked()", self._onAdd)
        self._removeButton.connect("clicked()", self._onRemove)

    def first(self) -> str:
        """The default. It is a built-in model, since the published ones come after those."""
        return next(iter(self._models), "")

    def show(self, model: str, scan: ScanKind | None = None) -> None:
        """Select the model without a signal. Those that fit `scan` come first."""
        if model and model not in self._models:  # a folder, named by a script or a saved scene
            self._models.append(model)
        self._scan = scan
        self._fill()
        showItem(self._box, model)
        isFolder = bool(model) and model not in catalog_names()
        self._box.toolTip = f"<qt>{html.escape(model)}</qt>" if isFolder else ""
        self._removeButton.enabled = isFolder

    def add(self, folder: str) -> None:
        setAdded(self._task, folder, True)
        self._onChosen(folder)

    def _card(self, model: str) -> ModelCard | None:
        try:
            return self._logic.modelCard(model)
        except InputError:
            return None

    def _isForAnotherTask(self, model: str) -> bool:
        """One that cannot be read stays in the list, where choosing it tells what is wrong."""
        card = self._card(model)
        return card is not None and card.task != self._task

    def _fill(self) -> None:
        """A heading is a row without a model, which cannot be chosen."""
        added = [folder for folder in addedFolders(self._task) if folder not in self._models]  # by any tab
        self._models += [folder for folder in added if not self._isForAnotherTask(folder)]
        downloads = {model for model in self._models if not self._logic.hasWeights(model)}
        cards = {model: self._card(model) for model in sorted(self._models, key=downloads.__contains__)}
        groups, rows, catalog = by_body_part(cards, self._scan), [], catalog_names()
        for heading, models in groups.items():
            rows += [(heading, "")] * (len(groups) > 1)
            for model in models:
                note = " (needs a download)" * (model in downloads) + " (added)" * (model not in catalog)
                card = cards[model]
                rows.append((card.title + note if card else f"{model} (unavailable)", model))
        if rows == self._rows:
            return
        self._rows = rows
        with signalsBlocked(self._box):
            self._box.clear()
            for index, (text, model) in enumerate(rows):
                self._box.addItem(text, model)
                if not model:
                    item = self._box.model().item(index)
                    font = item.font()
                    font.setBold(True)
                    item.setFont(font)
                    item.setEnabled(False)

    def _onAdd(self) -> None:
        chosen = qt.QFileDialog.getExistingDirectory(self._box, "Choose the folder of a trained model")
        if not chosen or (not Path(chosen, CARD_FILE).is_file() and self.takesOther(chosen)):
            return
        try:
            folder = str(find_model(chosen))
            self._logic.modelCard(folder).require(self._task)
        except InputError as error:
            self._onError(str(error))
            return
        self.add(folder)

    def _onRemove(self) -> None:
        """Takes the folder off the list, and leaves it on the disk."""
        folder = self._box.currentData
        setAdded(self._task, folder, False)
        self._models.remove(folder)
        self._onChosen(self.first())

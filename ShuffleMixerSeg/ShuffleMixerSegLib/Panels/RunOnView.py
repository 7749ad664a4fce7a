"""The collapsed section Run on, above the tabs."""

import os
from pathlib import Path
from typing import Any

import qt
import slicer

from ShuffleMixerCore.runtime.errors import InputError

from ..Worker.BaseLogic import BaseLogic
from ..Worker.Place import Place, agreedHosts
from .RunView import RunView
from .Widgets import showItem

_KINDS = {
    "slicer": "This Slicer's Python",
    "python": "Another Python on this computer",
    "host": "Another computer, through ssh",
}
_HINTS = {
    "slicer": "",
    "python": "For a Mac, or for an environment of your own with CUDA.",
    "host": "It needs Linux or macOS, this version of ShuffleMixer, and a login by key.",
}


class RunOnView:
    """The form is a draft until the user applies it. The heading always names the place in force."""

    def __init__(self, logic: BaseLogic) -> None:
        self.widget = slicer.util.loadUI(str(Path(__file__).with_name("RunOn.ui")))
        self.ui = ui = slicer.util.childWidgetVariables(self.widget)
        self._logic = logic
        self._run = RunView(ui, "", logic, self._draw)
        self._drafts: dict[str, str] = {}  # the Python's path, by kind
        self._kind = "slicer"
        self._shown: Place | None = None
        for kind, title in _KINDS.items():
            ui.placeSelector.addItem(title, kind)
        ui.placeSelector.connect("currentIndexChanged(int)", self._onKind)
        for edit in (ui.hostEdit, ui.pythonEdit):
            edit.connect("textChanged(QString)", self._draw)
        ui.pythonButton.connect("clicked()", self._onBrowse)
        ui.applyButton.connect("clicked()", self._onApply)
        ui.setUpButton.connect("clicked()", self._onSetUp)
        logic.placeObservers.append(self._showPlace)
        self._showPlace()

    def cleanup(self) -> None:
        self._logic.placeObservers.remove(self._showPlace)
        self._run.cleanup()

    def _draft(self) -> Place:
        # Windows' "Copy as path" puts quotes around it.
        python, host = self.ui.pythonEdit.text.strip().strip('"'), self.ui.hostEdit.text.strip()
        if self._kind == "host":
            return Place(python or "python3", host)
        return Place(os.path.expanduser(python)) if self._kind == "python" else Place()  # noqa: PTH111

    def _onKind(self) -> None:
        self._drafts[self._kind], self._kind = self.ui.pythonEdit.text, self.ui.placeSelector.currentData
        self.ui.pythonEdit.text = self._drafts.get(self._kind, "")
        self._run.say("")
        self._draw()

    def _onBrowse(self) -> None:
        if file := qt.QFileDialog.getOpenFileName(self.widget, "Choose the program python of an environment"):
            self.ui.pythonEdit.text = file

    def _onApply(self) -> None:
        place = self._draft()
        try:
            place.requireUsable()
            if place.host and place.host not in agreedHosts() and not _agrees(place.host):
                return
            self._logic.runOn(place.python, place.host, agreed=True)
            self._try(place)
        except InputError as error:
            self._run.say(str(error), isError=True)

    def _try(self, place: Place) -> None:
        """Starts the worker there, so that a mistake shows where it was made."""

        def say(message: str, isError: bool = False) -> None:
            if self._logic.place == place:
                self._run.say(message, isError)

        say("")
        if place.python and not self._logic.missingPackages():
            say("Checking...")
            self._logic.describeDevice(
                lambda device: say(f"It works. Device: {device}"),
                onError=lambda error: say(error, isError=True),
            )

    def _onSetUp(self) -> None:
        question = (
            f"Download a Python with PyTorch and the other packages into {self._logic.ownPythonFolder()}? "
            "This can take several gigabytes, and replaces one that was set up there before. Slicer's own "
            "Python is not changed, and no scan leaves this computer."
        )
        if slicer.util.confirmOkCancelDisplay(question):
            self._run.start(self._logic.startSetUpPython, self._onSetUpDone)

    def _onSetUpDone(self, _job: Any) -> None:
        self._run.say("The new Python is ready, and jobs now run in it.")

    def _showPlace(self) -> None:
        place, ui = self._logic.place, self.ui
        if place != self._shown:
            self._shown = place
            self._kind = "host" if place.host else "python" if place.python else "slicer"
            showItem(ui.placeSelector, self._kind)
            ui.pythonEdit.text, ui.hostEdit.text = place.python, place.host or ui.hostEdit.text
        self._draw()

    def _draw(self) -> None:
        ui, kind, draft, busy = self.ui, self._kind, self._draft(), self._run.busy
        ui.runOnSection.text = f"Run on: {self._logic.place.title}"
        ui.hostLabel.visible = ui.hostEdit.visible = kind == "host"
        ui.pythonLabel.visible = ui.pythonEdit.visible = kind != "slicer"
        ui.pythonButton.visible = ui.setUpButton.visible = kind == "python"
        ui.pythonEdit.placeholderText = "python3, or a path there" if kind == "host" else ""
        ui.hintLabel.text, ui.hintLabel.visible = _HINTS[kind], bool(_HINTS[kind])
        isComplete = {"slicer": True, "python": bool(draft.python), "host": bool(draft.host)}[kind]
        ui.applyButton.enabled = not busy and isComplete and draft != self._logic.place
        ui.choices.enabled = ui.setUpButton.enabled = not busy
        ui.cancelButton.visible = busy


def _agrees(host: str) -> bool:
    return slicer.util.confirmOkCancelDisplay(
        f"Send scans to {host}?\n\nWith each run, the scan's voxels and their positions leave this computer "
        "through your own ssh. So do a model that you added and, for training, the kept cases with the names "
        "of their structures. All are removed there afterward. The names of patients and files "
        "and DICOM headers are never sent, but the voxels can identify a patient, as a face does.\n\n"
        f"Agree only if patient data may be processed on {host}. You are asked once for each computer."
    )

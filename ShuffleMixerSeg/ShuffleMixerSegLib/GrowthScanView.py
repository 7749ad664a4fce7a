"""The controls for one CT and its hematoma. The tab has them for the baseline and for the follow-up."""

from collections.abc import Callable
from typing import Any

import slicer

from .GrowthInputs import hematomasInScene, problemWithCt
from .GrowthMasks import Hematoma
from .GrowthViews import editInSegmentEditor
from .VolumeSelectors import showNode

_NODE_CHANGED = "currentNodeChanged(vtkMRMLNode*)"


class ScanView:
    """Its widgets are those of `ui` whose names start with `prefix`."""

    def __init__(
        self,
        ui: Any,
        prefix: str,
        onCt: Callable[[Any], None],
        onHematoma: Callable[[Hematoma | None], None],
        onClickWanted: Callable[[bool], None],
    ) -> None:
        self._selector, self._box, self._clickButton, editButton = (
            getattr(ui, f"{prefix}{name}") for name in ("CtSelector", "Selector", "ClickButton", "EditButton")
        )
        self._editButton, self._onCt = editButton, onCt
        self._listed: list[tuple[Hematoma | None, str]] = []
        self._selector.setMRMLScene(slicer.mrmlScene)
        self._selector.connect(_NODE_CHANGED, onCt)
        self._box.connect("currentIndexChanged(int)", lambda: onHematoma(self._hematoma()))
        self._clickButton.connect("clicked(bool)", onClickWanted)
        editButton.connect("clicked()", self._onEdit)

    def show(self, ct: Any, hematoma: Hematoma | None, awaitsClick: bool) -> None:
        showNode(self._selector, ct)
        listed = [(None, "None yet"), *((each, each.title()) for each in hematomasInScene())]
        wasBlocked = self._box.blockSignals(True)
        if listed != self._listed:
            self._listed = listed
            self._box.clear()
            for _, title in listed:
                self._box.addItem(title)
        self._box.currentIndex = next((row for row, (each, _) in enumerate(listed) if each == hematoma), 0)
        self._box.blockSignals(wasBlocked)
        self._clickButton.enabled = problemWithCt(ct) is None
        self._clickButton.checked = awaitsClick
        self._editButton.enabled = self._clickButton.enabled and hematoma is not None

    def release(self, node: Any) -> None:
        """A selector that loses its node would pick a neighbor, which may be another patient's."""
        if self._selector.currentNode() is node:
            showNode(self._selector, None)

    def cleanup(self) -> None:
        self._selector.disconnect(_NODE_CHANGED, self._onCt)
        self._selector.setMRMLScene(None)
        self._listed = []

    def _hematoma(self) -> Hematoma | None:
        return self._listed[self._box.currentIndex][0]

    def _onEdit(self) -> None:
        if (hematoma := self._hematoma()) is not None:
            editInSegmentEditor(hematoma, self._selector.currentNode())

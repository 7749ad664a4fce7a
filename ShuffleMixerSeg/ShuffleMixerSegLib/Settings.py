"""The panel's choices, kept in the module's parameter node so that they are saved with the scene."""

from typing import Any

import slicer

_FORMAT = "1"


class Settings:
    """A node in an unknown format reads as empty, and is reset when the next choice is stored."""

    def __init__(self, node: Any) -> None:
        self.node = node

    def model(self) -> str:
        return self.text("Model")

    def setModel(self, model: str) -> None:
        self.setText("Model", model)

    def text(self, name: str) -> str:
        return self.node.GetParameter(name) if self._isKnown() else ""

    def setText(self, name: str, text: str) -> None:
        with slicer.util.NodeModify(self.node):
            self._claim()
            self.node.SetParameter(name, text)

    def flag(self, name: str) -> bool:
        return self.text(name) == "true"

    def setFlag(self, name: str, flag: bool) -> None:
        self.setText(name, "true" if flag else "false")

    def roi(self) -> Any:
        return self._reference("Roi")

    def setRoi(self, roi: Any) -> None:
        self._setReference("Roi", roi)

    def volume(self, channel: str) -> Any:
        return self._reference(f"Volume.{channel}")

    def setVolume(self, channel: str, volume: Any) -> None:
        self._setReference(f"Volume.{channel}", volume)

    def output(self) -> Any:
        return self._reference("Output")

    def setOutput(self, segmentation: Any) -> None:
        self._setReference("Output", segmentation)

    def _isKnown(self) -> bool:
        return self.node.GetParameter("Format") == _FORMAT

    def _claim(self) -> None:
        if not self._isKnown():
            self.node.UnsetAllParameters()
            self.node.RemoveNodeReferenceIDs(None)
            self.node.SetParameter("Format", _FORMAT)

    def _reference(self, role: str) -> Any:
        return self.node.GetNodeReference(role) if self._isKnown() else None

    def _setReference(self, role: str, target: Any) -> None:
        if self._reference(role) is not target:
            with slicer.util.NodeModify(self.node):
                self._claim()
                self.node.SetNodeReferenceID(role, target.GetID() if target else None)

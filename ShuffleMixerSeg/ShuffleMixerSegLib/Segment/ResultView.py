"""A result's origin and warnings, and showing it in the views."""

from typing import Any

import slicer

from ..Panels.Widgets import showWarnings
from ..Scene.Frames import framesOf
from ..Scene.Record import Record, readRecord, segmentedVolumes
from ..Scene.Segments import LABELMAP, SURFACE
from ..Scene.StageNodes import masksInScene
from ..Scene.Uncertainty import isOverlaid, overlay, uncertaintyOf
from ..Scene.Views import jumpTo, showOver


class ResultView:
    """Shows what a segmentation node holds now, so that it follows reruns and reopened scenes."""

    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._node: Any = None
        ui.show3DButton.connect("clicked(bool)", self._onShow3D)
        ui.showUncertaintyButton.connect("clicked(bool)", self._onShowUncertainty)
        ui.leastCertainButton.connect("clicked()", self._onLeastCertain)

    def show(self, node: Any, isNew: bool) -> None:
        record = readRecord(node) if node else None
        self._node = node if record else None
        self._ui.resultSection.visible = record is not None
        if record is None:
            return
        self._ui.resultSection.text = "Result" if isNew else "Earlier result"
        self._ui.originLabel.text = _origin(node, record)
        showWarnings(self._ui.warningsLabel, record.warnings)
        uncertainty = uncertaintyOf(node)
        self._ui.uncertaintyRow.visible = uncertainty is not None
        self._ui.showUncertaintyButton.checked = uncertainty is not None and isOverlaid(uncertainty)
        self._ui.leastCertainButton.enabled = record.leastCertain is not None
        segmentation = node.GetSegmentation()
        self._ui.show3DButton.checked = segmentation.ContainsRepresentation(SURFACE)
        self._ui.show3DButton.enabled = (
            segmentation.GetNumberOfSegments() > 0 and segmentation.GetSourceRepresentationName() == LABELMAP
        )

    def _onShow3D(self, checked: bool) -> None:
        node = self._node
        if node is None:
            return
        with slicer.util.WaitCursor():
            for each in (*framesOf(node), node):
                if checked:
                    each.CreateClosedSurfaceRepresentation()
                else:
                    each.RemoveClosedSurfaceRepresentation()
        if checked and (layoutManager := slicer.app.layoutManager()):
            layoutManager.resetThreeDViews()

    def _onShowUncertainty(self, checked: bool) -> None:
        if self._node is not None and checked:
            showInViews(self._node)
        else:
            overlay(None)

    def _onLeastCertain(self) -> None:
        record = readRecord(self._node) if self._node else None
        if record is None or record.leastCertain is None:
            return
        showInViews(self._node)
        place = [0.0] * 3
        self._node.TransformPointToWorld(record.leastCertain, place)
        jumpTo(place)


def _origin(node: Any, record: Record) -> str:
    scans = ", ".join(volume.GetName() for volume in segmentedVolumes(node)) or "a scan that was removed"
    parts = [f"{record.modelTitle} on {scans}"]
    if record.frame is not None:
        parts.append(f"frame {record.frame}")
    if record.roi is not None:
        parts.append(f'only inside "{record.roi}"')
    if record.quality != "standard":
        parts.append(f"{record.quality} quality")
    return ", ".join([*parts, record.finished.replace("T", " ")])


def showInViews(node: Any) -> None:
    """Show a result over its own scan, with its mask and its uncertainty."""
    showOver(node, segmentedVolumes(node))
    for mask, result in masksInScene().items():
        mask.SetDisplayVisibility(result is node)
    overlay(uncertaintyOf(node))

"""The panel's lower half: a result's origin, warnings and volumes, and showing it in the views."""

import html
from typing import Any

import qt
import slicer

from ShuffleMixerCore.models.volumetry import CONFIDENCE_MEANING

from ..Panels.Widgets import fitHeightToRows, numberCell, showWarnings, useCompactRows
from ..Scene.Frames import browserOf, framesOf
from ..Scene.Record import Record, readRecord, resultsInScene, segmentedVolumes
from ..Scene.Segments import LABELMAP, SURFACE
from ..Scene.StageNodes import masksInScene
from ..Scene.Uncertainty import isOverlaid, overlay, sliceLayers, uncertaintyOf
from ..Scene.Volumes import Volumes

_SWATCH_PIXELS = 12


class ResultView:
    """Shows what a segmentation node holds now, so that the table follows edits and reopened scenes."""

    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._node: Any = None
        table = ui.volumeTable
        table.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.Stretch)
        for column in (1, 2):
            table.horizontalHeader().setSectionResizeMode(column, qt.QHeaderView.ResizeToContents)
        table.horizontalHeaderItem(2).setToolTip(f"<p>{CONFIDENCE_MEANING}</p>")
        useCompactRows(table)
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
        self._fillTable(record)
        uncertainty = uncertaintyOf(node)
        self._ui.uncertaintyRow.visible = uncertainty is not None
        self._ui.showUncertaintyButton.checked = uncertainty is not None and isOverlaid(uncertainty)
        self._ui.leastCertainButton.enabled = record.leastCertain is not None
        segmentation = node.GetSegmentation()
        self._ui.show3DButton.checked = segmentation.ContainsRepresentation(SURFACE)
        self._ui.show3DButton.enabled = (
            segmentation.GetNumberOfSegments() > 0 and segmentation.GetSourceRepresentationName() == LABELMAP
        )

    def _fillTable(self, record: Record) -> None:
        table, rows = self._ui.volumeTable, Volumes(record, self._node).rows()
        table.horizontalHeaderItem(1).setText("Volume (mL)" if record.roi is None else "In the ROI (mL)")
        table.setColumnHidden(2, not record.confidence)
        table.rowCount = len(rows)
        for index, row in enumerate(rows):
            name, segment = qt.QTableWidgetItem(row.name), row.segment
            swatch = qt.QPixmap(_SWATCH_PIXELS, _SWATCH_PIXELS)
            swatch.fill(qt.QColor.fromRgbF(*segment.GetColor()) if segment else qt.QColor(0, 0, 0, 0))
            name.setIcon(qt.QIcon(swatch))
            for column, cell in enumerate((name, numberCell(row.text), numberCell(row.confidence))):
                if row.isTotal:
                    font = cell.font()
                    font.setBold(True)
                    cell.setFont(font)
                    cell.setToolTip(f"<p>{html.escape(row.toolTip)}</p>")
                table.setItem(index, column, cell)
        fitHeightToRows(table)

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
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.JumpSliceByCentering(*place)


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
    """Show a result over its own scan, and hide other scans' results, which could be mistaken for it."""
    volumes = segmentedVolumes(node)
    for other, record in resultsInScene().items():
        # A result for a single frame would be drawn over all the other frames too.
        isOtherFrame = record.frame is None and browserOf(node) is not None
        if isOtherFrame or not set(segmentedVolumes(other)) & set(volumes):
            other.SetDisplayVisibility(False)
    node.SetDisplayVisibility(True)
    for mask, result in masksInScene().items():
        mask.SetDisplayVisibility(result is node)
    overlay(uncertaintyOf(node))
    shown = {view.GetBackgroundVolumeID() for view in sliceLayers()}
    if volumes and not shown <= {volume.GetID() for volume in volumes}:
        slicer.util.setSliceViewerLayers(background=volumes[0], fit=True)

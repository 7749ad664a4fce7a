"""The tab Measure. The parameter node holds its two choices."""

from typing import Any

import vtk

from ..Panels.Measurements.MeasuringPanel import MeasuringPanel
from ..Panels.Widgets import showNode, showWarnings
from ..Scene.Pairing import likelyScan, usersSegmentations
from ..Scene.Record import readRecord
from ..Scene.SegmentedScan import SegmentedScan
from ..Worker.MeasureLogic import MeasureLogic
from .Settings import MeasureSettings


class MeasurePanel(MeasuringPanel):
    title = "Measure"

    def __init__(self, logic: MeasureLogic) -> None:
        super().__init__(logic)
        self._nodeSelectors.add(self.ui.segmentationSelector, self._onSegmentationChosen)
        self._nodeSelectors.add(self.ui.scanSelector, self._onScanChosen)
        self._refresh()

    @property
    def _settings(self) -> MeasureSettings:
        return MeasureSettings(self._logic.getParameterNode())

    def _onSegmentationChosen(self, node: Any) -> None:
        if self._entered and not self._sceneIsChanging and node is not self._chosen()[0]:
            self._settings.choose(node, None)
            self._refresh()

    def _onScanChosen(self, scan: Any) -> None:
        if self._entered and not self._sceneIsChanging and scan is not (chosen := self._chosen())[1]:
            self._settings.choose(chosen[0], scan)
            self._refresh()

    def _chosen(self) -> tuple[Any, Any]:
        """Without a choice, the newest segmentation, on the scan that it seems to belong to."""
        node, scan = self._settings.segmentation(), self._settings.scan()
        if node is None:
            node, scan = next(reversed(usersSegmentations()), None), None
        return node, scan or (node and likelyScan(node))

    def _draw(self) -> None:
        if not self._entered:
            self._watch([])
            return
        node, scan = self._chosen()
        showNode(self.ui.segmentationSelector, node)
        showNode(self.ui.scanSelector, scan)
        self.ui.scanSelector.enabled = node is not None
        record = readRecord(node) if node else None
        if record:
            self.ui.originLabel.text = f"Made by {record.modelTitle}, {record.finished.replace('T', ' ')}"
        else:
            self.ui.originLabel.text = "Segment a scan, or load or draw a segmentation."
        self.ui.originLabel.visible = node is None or record is not None
        showWarnings(self.ui.warningsLabel, record.warnings if record else [])
        self._measurements.show(SegmentedScan(node, scan) if node else None)
        self._watch([(self._settings.node, vtk.vtkCommand.ModifiedEvent), *self._measurements.watched()])

"""A segmentation's figures as it is now, with the row that the user has picked."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ShuffleMixerCore.models.volumetry import volume_text
from ShuffleMixerCore.reporting.measurements import Measurements, Measures
from ShuffleMixerCore.runtime.errors import InputError

from ...Scene.Diameters import DiameterLines
from ...Scene.Lesions import removedLesions
from ...Scene.Pairing import hideOtherScansLabels
from ...Scene.Record import readRecord, segmentedVolumes
from ...Scene.SegmentedScan import SegmentedScan
from ...Scene.Views import jumpTo, showOver
from ...Scene.Volumes import Row, Volumes
from ...Worker.MeasureLogic import MeasureLogic
from ..RunView import RunView
from ..Widgets import showWarnings
from .ExportView import ExportView
from .Live import LiveMeasurements
from .Tables import MAX_LESIONS, FigureTable, described, nounOf
from .Warnings import besideRun

_STRUCTURES_IN_SIGHT, _LESIONS_IN_SIGHT = 16, 5
_EMPTY = "No segment holds a voxel, so there is nothing to measure or to export."


class MeasurementsView:
    """Volumes appear at once. The other figures come from the worker, and go as soon as anything changes.

    It puts its form into `ui.measurementsHolder`, and adds the form's widgets to `ui`.
    """

    def __init__(
        self,
        ui: Any,
        logic: MeasureLogic,
        addRunView: Callable[[str, Callable[[], None]], RunView],
        redraw: Callable[[], None],
    ) -> None:
        form = slicer.util.loadUI(str(Path(__file__).with_name("Form.ui")))
        ui.measurementsHolder.layout().addWidget(form)
        vars(ui).update(vars(slicer.util.childWidgetVariables(form)))
        self._ui, self._logic, self._redraw = ui, logic, redraw
        self._run = addRunView("export", redraw)
        self._export = ExportView(ui, logic, self._run)
        self._live = LiveMeasurements(form, logic, redraw)
        self._structureTable = FigureTable(ui.volumeTable, _STRUCTURES_IN_SIGHT)
        self._lesionTable = FigureTable(ui.lesionTable, _LESIONS_IN_SIGHT)
        self._lines = DiameterLines()
        self._source: SegmentedScan | None = None
        self._state: object = None
        self._rows: list[Row] = []
        self._unit: str | None = None
        self._picked: str | None = None  # the name of a structure
        self._pickedLesion: int | None = None
        self._jumpIsDue = False  # the user clicked before the figures were there
        for table, onPick in ((ui.volumeTable, self._onStructure), (ui.lesionTable, self._onLesion)):
            table.connect("cellClicked(int,int)", onPick)
            table.connect("cellActivated(int,int)", onPick)
            table.connect("itemSelectionChanged()", _withSelectedRow(table, onPick))
        ui.removeLesionButton.connect("clicked()", self._onRemove)
        ui.restoreLesionButton.connect("clicked()", lambda: self._edit(logic.restoreLesion))
        ui.tableFilter.connect("textChanged(QString)", self._filter)
        ui.measureButton.connect("clicked()", self._onMeasure)

    def show(self, source: SegmentedScan | None, withConfidence: bool = False) -> None:
        """None hides it. Call that when the tab leaves the front, since edits then go unnoticed."""
        ui = self._ui
        if source != self._source:
            self._source, self._picked = source, None
        ui.measurementsHolder.visible = source is not None
        if source is None:
            self._rows = []
            self._follow(None)
            self._export.show(None)
            return
        record = readRecord(source.segmentation)
        volumes = Volumes(record, source.segmentation)
        problem = source.problem() or _EMPTY * (not any(m.milliliters for m in volumes.measures.values()))
        outcome = self._follow(None if problem else source.state(volumes.measures))
        figures = outcome if isinstance(outcome, Measurements) else None
        self._rows, self._unit = volumes.rows(figures), figures.intensity_unit if figures else None
        inRoi = bool(record and record.roi is not None)
        self._structureTable.setHeadings(
            withConfidence and bool(record and record.confidence), self._unit, inRoi
        )
        self._lesionTable.setHeadings(False, self._unit, inRoi)
        self._structureTable.showStructures(self._rows, isPending=not problem and outcome is None)
        self._filter()
        failure = outcome if isinstance(outcome, str) else ""
        warnings = besideRun(figures, record.warnings if record else []) if figures else [problem or failure]
        showWarnings(ui.measuringLabel, warnings)
        ui.measureButton.visible = bool(failure)
        self._export.show(source, self._state)
        self._showLesions()
        self._showPick()

    def watched(self) -> list[tuple[Any, int]]:
        """The nodes and events after which `show` is due."""
        return self._source.watched() if self._source else []

    def cleanup(self) -> None:
        self.show(None)
        self._live.cleanup()

    # What the user does

    def _filter(self) -> None:
        isLong = len(self._rows) > _STRUCTURES_IN_SIGHT
        self._ui.tableFilter.visible = isLong
        self._structureTable.keepOnly(self._ui.tableFilter.text if isLong else "")

    def _onStructure(self, row: int) -> None:
        self._picked, self._pickedLesion, self._jumpIsDue = self._rows[row].name, None, True
        self._lines.clear()
        self._showLesions()
        self._showPick()

    def _onLesion(self, row: int) -> None:
        if (owner := self._lesionOwner()) is not None:
            self._picked, self._pickedLesion, self._jumpIsDue = owner.name, row, True
            self._showPick()

    def _onRemove(self) -> None:
        owner, number = self._lesionOwner(), self._pickedLesion
        if owner and (structure := owner.measures) and number is not None:
            self._edit(lambda node: self._logic.removeLesion(node, structure, structure.lesions[number]))

    def _edit(self, change: Callable[[Any], None]) -> None:
        if self._source is None:
            return
        self._run.say("")
        try:
            with slicer.util.WaitCursor():
                change(self._source.segmentation)
        except InputError as error:
            self._run.say(str(error), isError=True)
        self._redraw()

    def _onMeasure(self) -> None:
        """After a failure. It offers to install any missing packages."""
        self._run.withPackages(self.measureAgain)

    def measureAgain(self) -> None:
        self._live.forget()
        self._redraw()

    # Drawing

    def _follow(self, state: object) -> Measurements | str | None:
        if state != self._state:
            self._state, self._pickedLesion, self._jumpIsDue = state, None, False
            self._lines.clear()
        return self._live.follow(None if state is None else self._source, state)

    def _pickedRow(self) -> Row | None:
        return next((row for row in self._rows if row.name == self._picked), None)

    def _lesionOwner(self) -> Row | None:
        """The row whose lesions are listed: the picked one, or else the first total or segment of lesions."""
        picked = self._pickedRow()
        for row in [picked] if picked else sorted(self._rows, key=lambda row: not row.isTotal):
            if row.measures and (row.measures.kind == "lesion" or (picked and len(row.measures.lesions) > 1)):
                return row
        return None

    def _showLesions(self) -> None:
        ui, owner = self._ui, self._lesionOwner()
        ui.lesionLabel.visible = ui.lesionTable.visible = ui.removeLesionButton.visible = owner is not None
        if owner and owner.measures:
            noun = nounOf(owner.measures)
            order = (
                f"the largest {MAX_LESIONS}" if len(owner.measures.lesions) > MAX_LESIONS else "largest first"
            )
            ui.lesionLabel.text = f"{noun.capitalize()}s of {owner.name}, {order}:"
            ui.removeLesionButton.text = f"Remove {noun}"
            self._lesionTable.showLesions(owner.measures)
        removed = removedLesions(self._source.segmentation) if self._source else []
        ui.restoreLesionButton.visible = bool(removed)
        if removed:
            ui.restoreLesionButton.text = f"Put back {volume_text(removed[-1][1], 2)} mL"

    def _showPick(self) -> None:
        ui, row, number = self._ui, self._pickedRow(), self._pickedLesion
        self._structureTable.select(self._rows.index(row) if row else None)
        self._lesionTable.select(number)
        ui.removeLesionButton.enabled = number is not None
        ui.pickLabel.visible = bool(row and row.measures)
        if row and row.measures:
            measures = row.measures if number is None else row.measures.lesions[number]
            name = row.name if number is None else f"{row.name}, {measures.name}"
            ui.pickLabel.text = described(name, measures, self._unit)
            if self._jumpIsDue:
                self._jumpIsDue = False
                self._goTo(measures)

    def _goTo(self, measures: Measures) -> None:
        if self._source is None or measures.longest_diameter_ras_mm is None:
            return
        node, scan = self._source.segmentation, self._source.scan
        sequences = segmentedVolumes(node)
        scans = [scan, *sequences] if scan in sequences else [scan]
        hideOtherScansLabels(node, scans)
        showOver(node, scans)
        jumpTo(np.mean(measures.longest_diameter_ras_mm, axis=0).tolist())
        self._lines.show(measures)


def _withSelectedRow(table: Any, onPick: Callable[[int], None]) -> Callable[[], None]:
    """For the arrow keys, which select without a click."""

    def relay() -> None:
        if selected := table.selectedItems():
            onPick(selected[0].row())

    return relay

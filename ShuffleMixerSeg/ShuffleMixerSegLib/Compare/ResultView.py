"""A comparison in the panel and in the slice views."""

import html
from typing import Any

import qt
import slicer

from ShuffleMixerCore.reporting.comparison import wording

from ..Panels.Widgets import fitHeightToRows, numberCell, showWarnings, signalsBlocked, useCompactRows
from ..Scene.Segments import SEGMENTATION_CLASS
from ..Scene.Uncertainty import overlay, sliceLayers
from ..Scene.Views import jumpTo
from .CompareJob import CompareResult
from .Nodes import showOnly

_TITLES = ("Volumes in mL", "Prior", "Current", "Change", "Notes")
_ROWS_IN_SIGHT = 14


class ResultView:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._result: CompareResult | None = None
        self._rows: list[wording.TableRow] = []
        self._drawn = ""  # the structure whose change the views show
        table = ui.changeTable
        table.columnCount = len(_TITLES)
        table.setHorizontalHeaderLabels(list(_TITLES))
        table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        table.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.Stretch)
        table.horizontalHeader().highlightSections = False
        table.verticalHeader().visible = False
        useCompactRows(table)
        for signal in ("cellClicked(int,int)", "cellActivated(int,int)"):
            table.connect(signal, lambda row, _column: self._pick(row))
        ui.showPriorButton.connect("clicked()", self._showInViews)
        ui.resultSection.visible = False

    def show(self, result: CompareResult | None) -> None:
        """A new result also takes over the views. None gives them back."""
        if result is self._result:
            return
        self._leaveViews()
        self._result, ui = result, self._ui
        ui.resultSection.visible = result is not None
        if result is None:
            return
        changes, shown = result.changes, wording.shown_structures(result.changes)
        findings = (
            [("Interval", wording.interval_text(changes.interval_days))] if changes.interval_days else []
        )
        ui.findingsLabel.text = "<br>".join(
            f"<b>{heading}:</b> {html.escape(text)}"
            for heading, text in (*findings, *wording.findings(changes))
        )
        ui.findingsLabel.visible = bool(ui.findingsLabel.text)
        showWarnings(ui.warningsLabel, list(changes.warnings))
        ui.noiseLabel.text = f"{changes.noise} {wording.NO_CATEGORY}"
        self._fill(wording.table_rows(changes))
        self._drawn = shown[0].name if shown and result.change else ""
        ui.showPriorButton.checked = False
        self._showInViews()
        if self._drawn and (lesions := shown[0].lesions):
            jumpTo(max(lesions, key=lambda lesion: abs(lesion.change_ml)).center_ras_mm)

    def _fill(self, rows: list[wording.TableRow]) -> None:
        table, self._rows = self._ui.changeTable, rows
        with signalsBlocked(table):
            table.clearSelection()
            table.rowCount = len(rows)
            for index, row in enumerate(rows):
                for column, cell in enumerate(_cells(row)):
                    table.setItem(index, column, cell)
        fitHeightToRows(table, _ROWS_IN_SIGHT)

    def _pick(self, index: int) -> None:
        if (result := self._result) is None or result.change is None:
            return
        row = self._rows[index]
        if row.structure in wording.shown_structures(result.changes):
            self._drawn = row.structure.name
        self._showInViews()
        if place := row.place or next((each.center_ras_mm for each in row.structure.lesions), None):
            jumpTo(place)

    def _showInViews(self) -> None:
        """Every other segmentation is hidden, since it would be drawn over the wrong date."""
        if (result := self._result) is None:
            return
        date = result.prior if self._ui.showPriorButton.checked else result.current
        scan, outlines = date.scan, date.segmentation
        if _inScene(result.change) and _inScene(result.registeredPrior):
            scan = result.registeredPrior if date is result.prior else scan
            outlines = result.change
            showOnly(result.change, self._drawn)
        outlines.CreateDefaultDisplayNodes()
        for node in slicer.util.getNodesByClass(SEGMENTATION_CLASS):
            node.SetDisplayVisibility(node is outlines)
        overlay(None)
        isLoose = outlines is not result.change
        pair = {node.GetID() for node in (result.current.scan, result.registeredPrior) if node}
        keepsPlace = not isLoose and all(view.GetBackgroundVolumeID() in pair for view in sliceLayers())
        slicer.util.setSliceViewerLayers(background=scan, fit=not keepsPlace)
        self._ui.legendLabel.text = "" if isLoose else _legend(self._drawn)

    def _leaveViews(self) -> None:
        if (result := self._result) is not None and _inScene(result.change):
            result.change.SetDisplayVisibility(False)
            if _inScene(result.current.segmentation) and _inScene(result.current.scan):
                result.current.segmentation.SetDisplayVisibility(True)
                for view in sliceLayers():
                    if view.GetBackgroundVolumeID() == result.registeredPrior.GetID():
                        view.SetBackgroundVolumeID(result.current.scan.GetID())


def _inScene(node: Any) -> bool:
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def _legend(structure: str) -> str:
    keys = (
        f'<span style="color: rgb{color}">\N{BLACK SQUARE}</span>&nbsp;{part}'
        for part, color in wording.CHANGE_COLORS.items()
    )
    return f"{html.escape(structure)}: {' '.join(keys)}"


def _cells(row: wording.TableRow) -> list[Any]:
    name, prior, current, changeMl, percent, noise, notes = row.cells
    change = ", ".join(filter(None, (changeMl, percent)))
    if noise:  # then the only note can be "within noise"
        notes = f"{notes or 'noise'} {noise}"
    cells = [qt.QTableWidgetItem("    " * row.is_detail + name), *map(numberCell, (prior, current, change))]
    cells.append(qt.QTableWidgetItem(notes))
    cells[0].setToolTip(f"<p>{html.escape(name)}</p>")
    for cell in cells if row.structure.parts and not row.is_detail else ():
        font = cell.font()
        font.setBold(True)
        cell.setFont(font)
    return cells

"""What the last run has come to: its curve, and at its end the old and the new model side by side."""

from typing import Any

import qt

from ShuffleMixerCore.training.kept.runs import RunState
from ShuffleMixerCore.training.side_by_side import HEADINGS

from ..Panels.RunView import duration
from ..Panels.Widgets import fitHeightToRows, numberCell, showWarnings, useCompactRows
from ..Worker.AddedModels import addedFolders
from .Curve import curveOf


class RunStateView:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._shown: RunState | None = None
        ui.scoreTable.columnCount = len(HEADINGS)
        ui.scoreTable.setHorizontalHeaderLabels(list(HEADINGS))
        useCompactRows(ui.scoreTable)

    def show(self, run: RunState | None, isRunning: bool) -> None:
        ui, scores = self._ui, run.scores if run and not isRunning else None
        ui.runLabel.text = _description(run, isRunning) if run else ""
        ui.runLabel.visible = run is not None
        ui.curveLabel.visible = bool(run and run.loss) and not (isRunning and run and run.scores)
        ui.scoreTable.visible = ui.addTaughtButton.visible = scores is not None
        ui.addTaughtButton.enabled = run is not None and str(run.folder.resolve()) not in addedFolders(
            "segmentation"
        )
        showWarnings(ui.remarksLabel, scores.remarks() if scores else [])
        if run is None or run == self._shown:
            return
        self._shown, table = run, ui.scoreTable
        if run.loss:
            ui.curveLabel.setPixmap(curveOf(run, ui.curveLabel.palette.color(qt.QPalette.WindowText)))
        rows = sorted(run.scores.rows if run.scores else (), key=lambda row: not row.cases)
        table.rowCount = len(rows)
        for index, (name, *figures) in enumerate(row.cells() for row in rows):
            for column, cell in enumerate((qt.QTableWidgetItem(name), *map(numberCell, figures))):
                table.setItem(index, column, cell)
        table.resizeColumnsToContents()
        fitHeightToRows(table, 16)


def _description(run: RunState, isRunning: bool) -> str:
    if isRunning:
        return "" if run.scores else f"Training {run.folder.name}."
    if run.scores:
        return f"{run.folder.name} is finished. Dice on the cases that it was not trained on:"
    left = max(60 * run.minutes - run.seconds, 0)
    return f"{run.folder.name} is unfinished, with about {duration(left)} to go."

"""The table of a training set's cases."""

import html
from pathlib import Path
from typing import Any

import qt

from ShuffleMixerCore.training.kept.index import KeptCase, KeptSet

from ..Panels.Widgets import fitHeightToRows, showWarnings, useCompactRows

_HEADINGS = ("Case", "Patient", "Used for", "Checked structures")
_MOST_ROWS = 8


class CasesView:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._rows: list[tuple[str, ...]] = []
        ui.caseTable.columnCount = len(_HEADINGS)
        ui.caseTable.setHorizontalHeaderLabels(list(_HEADINGS))
        useCompactRows(ui.caseTable)

    def show(self, kept: KeptSet, folder: Path | None, enabled: bool) -> None:
        ui, table = self._ui, self._ui.caseTable
        rows = [_cells(case) for case in kept.cases]
        if rows != self._rows:
            self._rows = rows
            table.clearSelection()
            table.rowCount = len(rows)
            for row, cells in enumerate(rows):
                for column, text in enumerate(cells):
                    table.setItem(row, column, qt.QTableWidgetItem(text))
                table.item(row, len(cells) - 1).setToolTip(f"<qt>{html.escape(cells[-1])}</qt>")
            table.resizeColumnsToContents()
            fitHeightToRows(table, _MOST_ROWS)
        ui.casesSection.visible = bool(rows)
        ui.casesSection.text = (
            f"Cases: {len(rows)}, of {kept.patient_count()} patient{'s' * (kept.patient_count() > 1)}"
        )
        faults = [
            f"{case.name}: {fault}" for case in kept.cases if folder for fault in kept.faults_of(case, folder)
        ]
        if kept.patient_count() > 1 and (untaught := kept.untaught()):
            faults.append(f"No training case shows {', '.join(untaught)}. Keep one that does.")
        showWarnings(ui.faultsLabel, faults)
        chosen = [case for case in kept.cases if case.name in self.selected()]
        patients = [case.patient for case in kept.cases]
        ui.openCaseButton.enabled = enabled and len(chosen) == 1
        ui.removeCaseButton.enabled = enabled and bool(chosen)
        ui.onePatientButton.enabled = enabled and len({case.patient for case in chosen}) > 1
        ui.separateButton.enabled = enabled and any(patients.count(case.patient) > 1 for case in chosen)

    def selected(self) -> list[str]:
        rows = sorted({cell.row() for cell in self._ui.caseTable.selectedItems()})
        return [self._rows[row][0] for row in rows]


def _cells(case: KeptCase) -> tuple[str, ...]:
    """What is absent comes first, where a narrow column does not cut it off."""
    checked = sorted(case.checked_ml.items(), key=lambda each: each[1] > 0)
    structures = ", ".join(name if ml else f"no {name}" for name, ml in checked)
    return case.name, str(case.patient), "scoring" if case.held_out else "training", structures

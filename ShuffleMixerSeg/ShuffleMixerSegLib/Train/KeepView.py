"""The list in which the user ticks the structures that they have checked."""

from collections.abc import Callable
from typing import Any

import qt

from ShuffleMixerCore.models.label_names import name_key
from ShuffleMixerCore.training.kept.index import KeptSet

from ..Panels.Widgets import signalsBlocked
from ..Scene.Record import checkedNames, readRecord, setCheckedNames
from ..Scene.Segments import measureSegments, segmentIdsByName


class KeepView:
    """The ticks are kept on the segmentation, and a model's next run into it clears them.

    A tick belongs to its row's text. So a ticked segment that is renamed or emptied is not ticked as absent.
    """

    def __init__(self, ui: Any, onChange: Callable[[], None]) -> None:
        self._ui, self._onChange = ui, onChange
        self._node: Any = None
        self._rows: dict[str, bool] = {}  # whether each structure has voxels
        ui.checkedList.connect("itemChanged(QListWidgetItem*)", self._onTicked)

    def show(self, node: Any, kept: KeptSet) -> None:
        widget, self._node = self._ui.checkedList, node
        rows = _structures(node, kept) if node else {}
        with signalsBlocked(widget):
            if list(rows.items()) != list(self._rows.items()):
                self._rows = rows
                widget.clear()
                widget.addItems([rowText(*row) for row in rows.items()])
            ticked = self.checked()
            for row, name in enumerate(rows):
                widget.item(row).setCheckState(qt.Qt.Checked if name in ticked else qt.Qt.Unchecked)
        widget.visible = self._ui.checkedLabel.visible = bool(rows)

    def checked(self) -> list[str]:
        ticked = checkedNames(self._node) if self._node else []
        return [name for name, drawn in self._rows.items() if rowText(name, drawn) in ticked]

    def _onTicked(self) -> None:
        items = (self._ui.checkedList.item(row) for row in range(len(self._rows)))
        setCheckedNames(self._node, [item.text() for item in items if item.checkState() == qt.Qt.Checked])
        self._onChange()


def rowText(name: str, isDrawn: bool) -> str:
    """Saved scenes hold this text, so another wording would lose their ticks."""
    return name if isDrawn else f"{name} (absent from this scan)"


def _structures(node: Any, kept: KeptSet) -> dict[str, bool]:
    """The segments, and then what the model or the set knows and the segmentation lacks."""
    measures, record = measureSegments(node), readRecord(node)
    rows = {
        name: key in measures and measures[key].milliliters > 0
        for name, key in segmentIdsByName(node).items()
    }
    ofModel = [each.name for each in record.structures] if record else []
    for name in (*ofModel, *(label.name for label in kept.checked_labels())):
        if name_key(name) not in map(name_key, rows) and not (record and name in record.notAssessed):
            rows[name] = False
    return rows

"""What a user does in the tab Train."""

import slicer
from PySide6 import QtCore
from Support.phantoms import phantom

from .application import settle, waitUntil
from .user import Panel, addSegmentation, draw

BALLS = {"bright ball": 1, "dim ball": 4}


class TrainTab(Panel):
    def __init__(self, widget, folder):
        super().__init__(widget)
        self.ui, self.folder = self.tab("Train").ui, folder
        self.ui.setEdit.text = str(folder)

    def offered(self):
        settle()
        return [self.ui.checkedList.item(row).text() for row in range(self.ui.checkedList.count)]

    def ticked(self):
        checked, rows = QtCore.Qt.CheckState.Checked.value, enumerate(self.offered())
        return [text for row, text in rows if self.ui.checkedList.item(row).checkState() == checked]

    def keep(self, *names):
        for row, text in enumerate(self.offered()):
            isTicked = text.removesuffix(" (absent from this scan)") in names
            self.ui.checkedList.item(row).setCheckState(
                QtCore.Qt.CheckState.Checked if isTicked else QtCore.Qt.CheckState.Unchecked
            )
        return self.act("keepButton")

    def act(self, button, prefix="keep"):
        """Press a button, and return the status once its job has ended."""
        self.press(button)
        bar = getattr(self.ui, f"{prefix}ProgressBar" if prefix else "progressBar")
        waitUntil(lambda: not bar.visible)
        return self.shown(f"{prefix}Status" if prefix else "status")

    def rows(self, table="caseTable"):
        settle()
        table = getattr(self.ui, table)
        columns = range(table.columnCount)
        return [
            [table.item(row, column).text() for column in columns]
            for row in range(table.rowCount * table.visible)
        ]

    def select(self, *rows):
        self.ui.caseTable.clearSelection()
        for row in rows:
            self.ui.caseTable.item(row, 0).setSelected(True)


def addBalls(seed, name="Doe^Jane"):
    """A phantom with both of its balls drawn."""
    scan, truth = phantom(seed)
    volume = slicer.util.addVolumeFromArray(scan.voxels.T.copy(), scan.affine, name)
    node = addSegmentation(volume)
    node.SetName(f"{name} drawn")
    for structure, value in BALLS.items():
        draw(node, structure, value == truth.voxels.T, volume)
    return volume, node


def keepBalls(logic, folder, count):
    for seed in range(count):
        logic.training.keep(folder, addBalls(seed)[1], list(BALLS))

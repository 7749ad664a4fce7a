"""Stand-ins for the few CTK and qMRML widgets that the module uses, with the real widgets' names."""

from typing import ClassVar

import vtk
from PySide6 import QtCore, QtWidgets


def _setting(kind, name, default):
    """A Qt property that refills the widget's list when it is set."""

    def write(widget, value):
        widget._settings[name] = value
        widget._refill()

    return QtCore.Property(kind, lambda widget: widget._settings.get(name, default), write)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Disabled without a scene, like the real one, and as free with its choice as that may be.

    It moves to a neighbor when its node is removed, and loses its node when a scene is imported.
    """

    currentNodeChanged = QtCore.Signal(object)
    _cppSignals: ClassVar = {"currentNodeChanged(vtkMRMLNode*)": "currentNodeChanged(PyObject)"}

    nodeTypes = _setting("QStringList", "nodeTypes", [])
    showChildNodeTypes = _setting(bool, "showChildNodeTypes", True)
    noneEnabled = _setting(bool, "noneEnabled", False)
    noneDisplay = _setting(str, "noneDisplay", "None")
    addEnabled = _setting(bool, "addEnabled", True)
    removeEnabled = _setting(bool, "removeEnabled", True)
    renameEnabled = _setting(bool, "renameEnabled", False)
    currentNodeID = QtCore.Property(str, lambda widget: widget._box.currentData() or "")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._settings, self._scene, self._observers, self._announced = {}, None, [], ""
        self._box = QtWidgets.QComboBox(self)
        self._box.setSizePolicy(QtWidgets.QSizePolicy.Ignored, QtWidgets.QSizePolicy.Fixed)
        self._box.currentIndexChanged.connect(self._announce)
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)
        self.setEnabled(False)

    def setMRMLScene(self, scene):
        for tag in self._observers:
            self._scene.RemoveObserver(tag)
        self._scene, self._observers = scene, []
        if scene is not None:

            @vtk.calldata_type(vtk.VTK_OBJECT)
            def dropRow(_scene, _event, node):
                if (row := self._box.findData(node.GetID())) >= 0:
                    self._box.removeItem(row)

            # The priorities are those of qMRMLSceneModel.
            self._observers = [
                scene.AddObserver(scene.NodeAddedEvent, lambda *_: self._refill(), 10.0),
                scene.AddObserver(scene.NodeAboutToBeRemovedEvent, dropRow, -10.0),
                scene.AddObserver(scene.EndCloseEvent, lambda *_: self._refill()),
                scene.AddObserver(scene.EndImportEvent, lambda *_: self._rebuild()),
            ]
        self._refill()
        self.setEnabled(scene is not None)

    def currentNode(self):
        return self._scene.GetNodeByID(self.currentNodeID) if self.currentNodeID else None

    def setCurrentNode(self, node):
        row = self._box.findData(node.GetID()) if node else -1
        self._box.setCurrentIndex(max(row, 0) if self.noneEnabled else row)

    def nodeCount(self):
        return self._box.count() - self.noneEnabled

    def _lists(self, node):
        if node.GetHideFromEditors():
            return False
        if self.showChildNodeTypes:
            return any(node.IsA(nodeType) for nodeType in self.nodeTypes)
        return node.GetClassName() in self.nodeTypes

    def _rebuild(self):
        self._announced = None
        self._box.clear()
        self._refill()

    def _refill(self):
        current = self.currentNodeID
        with QtCore.QSignalBlocker(self._box):
            self._box.clear()
            if self.noneEnabled:
                self._box.addItem(self.noneDisplay, "")
            for node in filter(self._lists, self._scene.GetNodes() if self._scene else ()):
                self._box.addItem(node.GetName(), node.GetID())
            self._box.setCurrentIndex(max(self._box.findData(current), 0))
        self._announce()

    def _announce(self):
        if self.currentNodeID != self._announced:
            self._announced = self.currentNodeID
            self.currentNodeChanged.emit(self.currentNode())


class ctkCollapsibleButton(QtWidgets.QWidget):
    """Collapses by cutting its contents off, so that each child's `visible` stays what the module set."""

    contentsCollapsed = QtCore.Signal(bool)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._text, self._collapsed = "", False
        self._headHeight = self.fontMetrics().height() + 10
        self.setContentsMargins(0, self._headHeight, 0, 0)

    def _setText(self, text):
        self._text = text
        self.update()

    def _setCollapsed(self, collapsed):
        if collapsed != self._collapsed:
            self._collapsed = collapsed
            self.setMaximumHeight(self._headHeight if collapsed else 2**24 - 1)
            self.contentsCollapsed.emit(collapsed)

    text = QtCore.Property(str, lambda widget: widget._text, _setText)
    collapsed = QtCore.Property(bool, lambda widget: widget._collapsed, _setCollapsed)

    def paintEvent(self, _event):
        with QtWidgets.QStylePainter(self) as painter:
            head = QtWidgets.QStyleOptionButton()
            head.initFrom(self)
            head.rect = QtCore.QRect(0, 0, self.width(), self._headHeight)
            painter.drawControl(QtWidgets.QStyle.CE_PushButtonBevel, head)
            painter.drawText(
                head.rect.adjusted(self._headHeight, 0, 0, 0), QtCore.Qt.AlignVCenter, self._text
            )
            head.rect = QtCore.QRect(0, 0, self._headHeight, self._headHeight).adjusted(6, 6, -6, -6)
            style = QtWidgets.QStyle
            painter.drawPrimitive(
                style.PE_IndicatorArrowRight if self._collapsed else style.PE_IndicatorArrowDown, head
            )


class ctkMessageBox(QtWidgets.QMessageBox):
    """Records its question and gives the answer that a test lined up. An unexpected dialog is an error."""

    _questions: ClassVar = []
    _answers: ClassVar = []

    def exec_(self):
        self._questions.append(self.text())
        if not self._answers:
            raise AssertionError(f"Unexpected dialog: {self.text()}")
        return self._answers.pop(0)

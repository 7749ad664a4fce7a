"""What a user does and sees, in the words that the tests use."""

import tempfile
from pathlib import Path

import numpy as np
import slicer
import vtk
from PySide6 import QtCore, QtTest
from vtk.util.numpy_support import numpy_to_vtk

from .application import settle, waitUntil
from .pythonqt import unwrap

# Oblique and left-handed, with three different spacings, so that any mix-up of axes shows. 12 mm^3 a voxel.
IJK_TO_RAS = np.array([[-1.2, 1.2, 0, 30], [1.6, 0.9, 0, -20], [0, 0, 4, 7], [0, 0, 0, 1]])


class Panel:
    def __init__(self, widget):
        self.widget, self.logic, self.ui = widget, widget.logic, widget.panels["Segment"].ui

    def selector(self, channel):
        settle()
        (selector,) = slicer.util.findChildren(self.widget.parent, name=f"volumeSelector_{channel}")
        return selector

    def chosen(self, *channels):
        nodes = [self.selector(channel).currentNode() for channel in channels]
        return [node and node.GetName() for node in nodes]

    def chooseModel(self, name):
        self.ui.modelSelector.currentIndex = self.ui.modelSelector.findData(name)

    def click(self):
        settle()
        assert self.ui.segmentButton.enabled, self.ui.missingLabel.text
        self.ui.segmentButton.click()

    def finish(self):
        waitUntil(lambda: not self.ui.progressBar.visible)
        return self.ui.outputSelector.currentNode()

    def segment(self, volume=None):
        if volume is not None:
            self.selector("ct").setCurrentNode(volume)
        self.click()
        return self.finish()

    def shown(self, label):
        """A label's text, or "" while the user cannot see it."""
        settle()
        label = getattr(self.ui, f"{label}Label")
        return label.text if inSight(label) else ""

    def open(self, section):
        getattr(self.ui, f"{section}Section").collapsed = False

    def choose(self, selector, data):
        box = getattr(self.ui, f"{selector}Selector")
        box.currentIndex = box.findData(data)

    def press(self, button):
        """Click a button or a check box, which must be within the user's reach."""
        settle()
        widget = getattr(self.ui, button)
        assert (inSight(widget), widget.enabled) == (True, True), button
        widget.click()
        settle()

    def table(self, column=1):
        settle()
        table = self.ui.volumeTable
        rows = range(table.rowCount if table.visible else 0)
        return {table.item(row, 0).text(): table.item(row, column).text() for row in rows}

    def measured(self):
        """Wait for the worker's figures, or for the reason why there are none."""
        table = self.ui.volumeTable
        settle()
        waitUntil(lambda: "..." not in [table.item(row, 4).text() for row in range(table.rowCount)])
        return self

    def lesions(self, column=1):
        settle()
        table = self.ui.lesionTable
        return [table.item(row, column).text() for row in range(table.rowCount if table.visible else 0)]

    def pick(self, name, table="volumeTable"):
        """Click a row with the mouse."""
        settle()
        table = unwrap(getattr(self.ui, table))
        (cell,) = table.findItems(name, QtCore.Qt.MatchFlag.MatchExactly)
        table.scrollToItem(cell)
        place = table.visualItemRect(cell).center()
        QtTest.QTest.mouseClick(table.viewport(), QtCore.Qt.MouseButton.LeftButton, pos=place)
        settle()

    def runOn(self, kind, host="", python=""):
        """Fill in the section Run on and apply it. Returns that section."""
        section = self.runOnSection()
        section.choose("place", kind)
        section.ui.hostEdit.text, section.ui.pythonEdit.text = host, python
        section.press("applyButton")
        return section

    def runOnSection(self):
        section = Panel(self.widget)
        section.ui = self.widget.runOn.ui
        section.open("runOn")
        return section

    def tab(self, name):
        """Bring another tab to the front."""
        self.widget.tabs.currentIndex = list(self.widget.panels).index(name)
        other = Panel(self.widget)
        other.ui = self.widget.panels[name].ui
        settle()
        return other


def inSight(widget):
    visible = widget.visible
    while (widget := widget.parentWidget()) is not None:
        visible &= not (widget.className() == "ctkCollapsibleButton" and widget.collapsed)
    return visible


def blocks():
    """(K, J, I) voxels with 1000 of value 1 and 250 of value 4: 12 mL and 3 mL."""
    voxels = np.zeros((12, 24, 32), np.int16)
    voxels[1:6, 2:12, 3:23] = 1
    voxels[6:11, 15:20, 20:30] = 4
    return voxels


def addScan(name="scan", voxels=None):
    return slicer.util.addVolumeFromArray(blocks() if voxels is None else voxels, IJK_TO_RAS, name)


def addSequence(frames, name="beats", browser=None, ijkToRas=IJK_TO_RAS):
    """A volume sequence at the times 0, 0.5, 1, ... Returns its proxy and its browser."""
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", name)
    for number, voxels in enumerate(frames):
        frame = slicer.vtkMRMLScalarVolumeNode()
        frame.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(ijkToRas))
        slicer.util.updateVolumeFromArray(frame, voxels)
        sequence.SetDataNodeAtValue(frame, f"{number / 2:g}")
    browser = browser or slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", "browser")
    browser.AddSynchronizedSequenceNodeID(sequence.GetID())
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser.GetProxyNode(sequence), browser


def addRoi(center, size, degrees=0):
    """A box that is turned about the S axis."""
    placement = vtk.vtkTransform()
    placement.Translate(*center)
    placement.RotateZ(degrees)
    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", "box")
    roi.SetSize(*size)
    roi.GetObjectToNodeMatrix().DeepCopy(placement.GetMatrix())
    return roi


def addLinearTransform(matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.array(matrix, float)))
    return node


def addGridTransform(shift):
    """A displacement field that happens to move everything by `shift` mm, so that its effect is known."""
    field = vtk.vtkImageData()
    field.SetDimensions(4, 4, 4)
    field.SetSpacing(200, 200, 200)
    field.SetOrigin(-300, -300, -300)
    field.AllocateScalars(vtk.VTK_DOUBLE, 3)
    for axis, millimeters in enumerate(shift):
        field.GetPointData().GetScalars().FillComponent(axis, -millimeters)
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(field)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    node.SetAndObserveTransformFromParent(transform)
    return node


def addAcquisitionTransform(volume, shifts):
    """Move each slice by its shift in mm, as Slicer's DICOM module does for a tilt or uneven gaps."""
    columns, rows, slices = volume.GetImageData().GetDimensions()
    field, directions = vtk.vtkImageData(), vtk.vtkMatrix4x4()
    field.SetDimensions(2, 2, slices)
    field.SetOrigin(volume.GetOrigin())
    field.SetSpacing(*np.multiply(volume.GetSpacing(), (columns, rows, 1)))
    field.GetPointData().SetScalars(numpy_to_vtk(np.repeat(np.array(shifts, float), 4, axis=0), deep=True))
    volume.GetIJKToRASDirectionMatrix(directions)
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(directions)
    transform.SetDisplacementGridData(field)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    node.SetName(f"{volume.GetName()} acquisition transform")
    node.SetAndObserveTransformToParent(transform)
    volume.SetAndObserveTransformNodeID(node.GetID())
    return node


def addSegmentation(volume):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "mine")
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    return node


def draw(node, name, mask, volume):
    """Set a segment's voxels, adding the segment if it is new."""
    segmentation = node.GetSegmentation()
    segmentId = segmentation.GetSegmentIdBySegmentName(name) or segmentation.AddEmptySegment("", name)
    slicer.util.updateSegmentBinaryLabelmapFromArray(mask.astype(np.uint8), node, segmentId, volume)


def segmentNamed(node, name):
    return node.GetSegmentation().GetSegment(node.GetSegmentation().GetSegmentIdBySegmentName(name))


def segmentNames(node):
    segmentation = node.GetSegmentation()
    return [segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()]


def maskOf(node, name, volume):
    """The segment on the volume's grid, as Slicer's own export places it."""
    segmentId = node.GetSegmentation().GetSegmentIdBySegmentName(name)
    assert segmentId, f"{name} is not among {segmentNames(node)}"
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, segmentId, volume) > 0


def segmentations():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def sceneState():
    """Every node of the user's, with the time of its last change."""
    nodes = [node for node in slicer.mrmlScene.GetNodes() if node.IsA("vtkMRMLDisplayableNode")]
    changes = [node.GetSegmentation().GetMTime() for node in segmentations()]
    return slicer.mrmlScene.GetNumberOfNodes(), [(node.GetID(), node.GetMTime()) for node in nodes], changes


def scratchFolders():
    return list(Path(slicer.app.temporaryPath).glob("ShuffleMixer*"))


def saveAndReopen():
    with tempfile.TemporaryDirectory() as folder:
        assert slicer.mrmlScene.WriteToMRB(f"{folder}/scene.mrb")
        slicer.mrmlScene.Clear()
        settle()
        assert slicer.mrmlScene.ReadFromMRB(f"{folder}/scene.mrb")
    settle()

"""The nodes that the growth jobs add, and the records by which they are known again in a reopened scene."""

import dataclasses
import json
from typing import Any, TypeVar

import slicer

from ..Scene.Nodes import GROWTH_KIND_ATTRIBUTE, fileInStudyOf
from ..Scene.Scans import VOLUME_CLASS, Scan, volumeOf
from ..Scene.Segments import SEGMENTATION_CLASS

_RECORD = "ShuffleMixer.Growth.Record"
_FORMAT = 1  # also the version of the frames in Scenarios.py
_BRAIN_WINDOW, _BRAIN_LEVEL = 100, 45

_Record = TypeVar("_Record")


def kindOf(node: Any) -> str | None:
    """The `kind` with which a node was added, and None for all other nodes."""
    return node.GetAttribute(GROWTH_KIND_ATTRIBUTE)


def addNode(className: str, kind: str, name: str, ct: Any) -> Any:
    """A node under the CT's parent transform and in its study."""
    scene = slicer.mrmlScene
    node = scene.AddNewNodeByClass(className, scene.GenerateUniqueName(name))
    node.SetAttribute(GROWTH_KIND_ATTRIBUTE, kind)
    if node.IsA("vtkMRMLTransformableNode"):
        node.SetAndObserveTransformNodeID(ct.GetTransformNodeID())
    fileInStudyOf(ct, node)
    return node


def addSegmentation(kind: str, name: str, ct: Any) -> Any:
    node = addNode(SEGMENTATION_CLASS, kind, name, ct)
    node.SetReferenceImageGeometryParameterFromVolumeNode(ct)
    link(node, "Ct", ct)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(0.2)  # the blood's edge must show through
    return node


def addVolume(kind: str, name: str, scan: Scan, ct: Any) -> Any:
    """A volume node that is displayed with the CT's intensity window."""
    node = addNode(VOLUME_CLASS, kind, name, ct)
    node.CopyContent(volumeOf(scan), False)
    node.SetAttribute(GROWTH_KIND_ATTRIBUTE, kind)
    node.CreateDefaultDisplayNodes()
    useBrainWindow(node)
    if (display := ct.GetDisplayNode()) is not None and not display.GetAutoWindowLevel():
        node.GetDisplayNode().SetWindowLevel(display.GetWindow(), display.GetLevel())
    return node


def useBrainWindow(volume: Any) -> None:
    """Slicer's automatic window spans air and bone, and hides blood. A window that the user set stays."""
    if (display := volume.GetDisplayNode()) is not None and display.GetAutoWindowLevel():
        display.SetAutoWindowLevel(False)
        display.SetWindowLevel(_BRAIN_WINDOW, _BRAIN_LEVEL)


def segmentationsOn(ct: Any, kind: str) -> list[Any]:
    """The CT's segmentations of one kind, oldest first."""
    return [
        node
        for node in slicer.util.getNodesByClass(SEGMENTATION_CLASS)
        if kindOf(node) == kind and ct is not None and scanUnder(node) is ct
    ]


def scanUnder(segmentation: Any) -> Any:
    """The CT has a reference of its own, since Segment Editor changes the reference geometry's volume."""
    return linked(segmentation, "Ct")


def link(node: Any, role: str, target: Any) -> None:
    node.SetNodeReferenceID(f"ShuffleMixer.Growth.{role}", target.GetID())


def linked(node: Any, role: str) -> Any:
    return node.GetNodeReference(f"ShuffleMixer.Growth.{role}")


def storeRecord(node: Any, record: Any) -> None:
    node.SetAttribute(_RECORD, json.dumps({"format": _FORMAT, **dataclasses.asdict(record)}))


def storedRecord(node: Any, recordClass: type[_Record]) -> _Record | None:
    """None when the node holds none, or one in a form that this version does not know."""
    try:
        fields = json.loads(node.GetAttribute(_RECORD) or "{}")
        return recordClass(**fields) if fields.pop("format", None) == _FORMAT else None
    except (ValueError, TypeError, AttributeError):
        return None

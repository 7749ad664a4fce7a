"""Filing and removing the nodes of results."""

from typing import Any

import slicer

GROWTH_KIND_ATTRIBUTE = "ShuffleMixer.Growth.Kind1"


def holdsPrediction(segmentation: Any) -> bool:
    """Whether the growth tab made it, and it is more than the outline of a bleed."""
    return segmentation.GetAttribute(GROWTH_KIND_ATTRIBUTE) not in (None, "outline")


def fileInStudyOf(scan: Any, node: Any) -> None:
    """Put the node beside the scan in the subject hierarchy, where DICOM export expects it."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    if scanItem := hierarchy.GetItemByDataNode(scan):
        study = hierarchy.GetItemParent(scanItem)
        hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(study, node), study)


def removeNodes(*nodes: Any) -> None:
    """Also removes their display and storage nodes, which `RemoveNode` leaves behind. Skips any None."""
    scene = slicer.mrmlScene
    for node in filter(None, nodes):
        display = node.GetDisplayNode() if node.IsA("vtkMRMLDisplayableNode") else None
        for part in filter(None, (display, node.GetStorageNode(), node)):
            if scene.IsNodePresent(part):
                scene.RemoveNode(part)

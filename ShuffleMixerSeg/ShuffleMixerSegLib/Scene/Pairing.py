"""The user's scans and segmentations in the scene, and which of them belong together."""

from typing import Any

import slicer

from .Nodes import GROWTH_KIND_ATTRIBUTE, holdsPrediction
from .Record import readRecord
from .Scans import isFromStage, scansInScene
from .SegmentedScan import ownScan
from .Segments import SEGMENTATION_CLASS, liesOnGridOf


def usersScans() -> list[Any]:
    """Oldest first, without what a run has added for checking and what was predicted."""
    return [
        each for each in scansInScene() if not (isFromStage(each) or each.GetAttribute(GROWTH_KIND_ATTRIBUTE))
    ]


def usersSegmentations() -> list[Any]:
    """As `usersScans`."""
    nodes = slicer.util.getNodesByClass(SEGMENTATION_CLASS)
    return [
        node
        for node in nodes
        if not (node.GetHideFromEditors() or isFromStage(node) or holdsPrediction(node))
    ]


def likelyScan(segmentation: Any) -> Any:
    """Its own. A label file names none, and gets the scene's only scan, or the only one with its grid."""
    if (own := ownScan(segmentation)) is not None or readRecord(segmentation):
        return own
    if len(scans := usersScans()) > 1:
        scans = [each for each in scans if liesOnGridOf(segmentation, each)]
    return scans[0] if len(scans) == 1 else None


def hideOtherScansLabels(shown: Any, scans: list[Any]) -> None:
    """Over one of `scans`, another date's outlines would pass for findings."""
    for node in usersSegmentations():
        scan = likelyScan(node)
        fits = scan in scans if scan else any(liesOnGridOf(node, each) for each in scans)
        if node is not shown and not fits:
            node.SetDisplayVisibility(False)

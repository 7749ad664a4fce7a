"""The nodes that show a comparison: what grew and shrank, and the prior scan where it was registered."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import slicer

from ShuffleMixerCore.models.card import Label
from ShuffleMixerCore.reporting.comparison.wording import CHANGE_COLORS
from ShuffleMixerCore.worker.messages import VolumeFile
from ShuffleMixerSegLib.Scene.Transient import addTransientNode

from ..Scene.Nodes import removeNodes
from ..Scene.Scans import VOLUME_CLASS, Scan, isFromStage, volumeOf
from ..Scene.SegmentedScan import SegmentedScan
from ..Scene.Segments import SEGMENTATION_CLASS, makeSegments, tagOf
from ..Scene.StageNodes import addRegistered

_ATTRIBUTE = "ShuffleMixer.Comparison1"
_STRUCTURE_TAG = "ShuffleMixer.Structure1"


def removeEarlierNodes(keep: Collection[Any]) -> None:
    """A registered scan that the user has renamed is theirs, and stays."""
    volumes = filter(isFromStage, slicer.util.getNodesByClass(VOLUME_CLASS))
    nodes = (*volumes, *slicer.util.getNodesByClass(SEGMENTATION_CLASS))
    removeNodes(*(node for node in nodes if node.GetAttribute(_ATTRIBUTE) and node not in keep))


def addRegisteredPrior(file: VolumeFile, prior: SegmentedScan, current: SegmentedScan) -> Any:
    content = _volume(file)
    content.SetName(f"{prior.scan.GetName()} - registered")
    node = addRegistered(current.segmentation, content, prior.scan, current.scan)
    node.SetAndObserveTransformNodeID(None)  # the worker's positions are in the world
    node.SetAttribute(_ATTRIBUTE, "true")
    return node


def addChange(masks: Mapping[str, Mapping[str, VolumeFile]]) -> Any:
    """It only illustrates the comparison, so it is in no selector and is not saved with the scene."""
    node = slicer.vtkMRMLSegmentationNode()
    node.SetAttribute(_ATTRIBUTE, "true")
    node.SetHideFromEditors(True)
    display = addTransientNode(node, "What grew and what shrank")
    display.SetVisibility(False)
    for index, (structure, parts) in enumerate(masks.items()):
        for part, file in parts.items():
            content, name, key = _volume(file), f"{structure}: {part}", f"{part}{index}"
            label = Label(1, name, CHANGE_COLORS[part])
            (segment,) = makeSegments(slicer.util.arrayFromVolume(content), [label], name, content).values()
            segment.SetTag(_STRUCTURE_TAG, structure)
            node.GetSegmentation().AddSegment(segment, key)
            display.SetSegmentOpacity2DFill(key, float(part != "unchanged"))
    showOnly(node, next(iter(masks), ""))
    return node


def showOnly(change: Any, structure: str) -> None:
    """One structure at a time, since a bleed grows where its edema shrinks."""
    segments = change.GetSegmentation()
    for key in segments.GetSegmentIDs():
        isOwn = tagOf(segments.GetSegment(key), _STRUCTURE_TAG) == structure
        change.GetDisplayNode().SetSegmentVisibility(key, isOwn)


def _volume(file: VolumeFile) -> Any:
    voxels = np.load(file.path)
    return volumeOf(
        Scan(voxels.view(np.uint8) if voxels.dtype == bool else voxels, np.array(file.ijk_to_ras))
    )

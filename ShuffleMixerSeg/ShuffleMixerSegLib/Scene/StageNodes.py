"""The registered sequences and the mask that a run adds to the scene, so that a user can check them."""

from collections.abc import Collection
from typing import Any

import numpy as np
import slicer

from ShuffleMixerCore.models.card import Label

from .Nodes import fileInStudyOf, removeNodes
from .Scans import STAGE_ATTRIBUTE, VOLUME_CLASS, Scan, isFromStage, scanOf, toModel, volumeOf
from .Segments import SEGMENTATION_CLASS, holdsUsersWork, makeSegments, replaceUntouched

_RESULT_ROLE = "ShuffleMixer.StageOf"
_MASK_COLOR = (80, 200, 255)


def makeRegistered(volume: Any, reference: Any, transform: np.ndarray) -> Any:
    """A moved copy outside the scene, for the space of `reference`'s parent transform.

    `transform` acts in the space in which the model saw both. The voxels are not interpolated.
    """
    scan = scanOf(volume, reference)
    ijkToRas = np.linalg.solve(toModel(reference), transform @ scan.ijkToRas)
    copy = volumeOf(Scan(scan.voxels, ijkToRas))
    copy.SetName(f"{volume.GetName()} - registered")
    return copy


def makeMask(voxels: np.ndarray, name: str, reference: Any) -> dict[int, Any]:
    """Its one segment, from a (K, J, I) array on the grid of `reference`."""
    return makeSegments(voxels, [Label(1, name, _MASK_COLOR)], name, reference)


def addRegistered(result: Any, content: Any, original: Any, reference: Any) -> Any:
    node = _add(VOLUME_CLASS, content.GetName(), result, reference)
    node.CopyOrientation(content)
    node.SetAndObserveImageData(content.GetImageData())
    node.SetAndObserveTransformNodeID(reference.GetTransformNodeID())
    node.CreateDefaultDisplayNodes()
    if (shown := original.GetDisplayNode()) is not None and not shown.GetAutoWindowLevel():
        node.GetDisplayNode().SetAutoWindowLevel(False)
        node.GetDisplayNode().SetWindowLevel(shown.GetWindow(), shown.GetLevel())
    return node


def addMask(result: Any, segments: dict[int, Any], reference: Any) -> Any:
    """It is drawn as an outline, so that it hides nothing."""
    node = _add(SEGMENTATION_CLASS, f"{reference.GetName()} - {segments[1].GetName()}", result, reference)
    replaceUntouched(node, segments, reference)
    node.GetDisplayNode().SetVisibility2DFill(False)
    node.GetDisplayNode().SetVisibility3D(False)
    return node


def masksInScene() -> dict[Any, Any]:
    """Each mask's result, or None where that was deleted."""
    return {node: node.GetNodeReference(_RESULT_ROLE) for node in _stageNodes(SEGMENTATION_CLASS)}


def removeStageNodes(result: Any, inUse: Collection[Any]) -> None:
    """Remove those of this result and of deleted ones. One that is `inUse` or edited becomes the user's."""
    for node in (*_stageNodes(VOLUME_CLASS), *_stageNodes(SEGMENTATION_CLASS)):
        if node.GetNodeReference(_RESULT_ROLE) in (result, None):
            if node in inUse or (node.IsA(SEGMENTATION_CLASS) and holdsUsersWork(node)):
                node.RemoveAttribute(STAGE_ATTRIBUTE)
            else:
                removeNodes(node)


def _stageNodes(className: str) -> list[Any]:
    return list(filter(isFromStage, slicer.util.getNodesByClass(className)))


def _add(className: str, name: str, result: Any, reference: Any) -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass(className, name)
    node.SetAttribute(STAGE_ATTRIBUTE, node.GetName())
    node.SetNodeReferenceID(_RESULT_ROLE, result.GetID())
    fileInStudyOf(reference, node)
    return node

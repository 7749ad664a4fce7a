"""A result's uncertainty as a volume node, shown over the scan."""

from typing import Any

import numpy as np
import slicer

from ShuffleMixerCore.runtime.errors import InputError

from .Frames import removeSequenceOf
from .Scans import UNCERTAINTY_MARK, VOLUME_CLASS, isUncertainty, localIjkToRas

_ROLE = "ShuffleMixer.Uncertainty"
_COLORS = "vtkMRMLColorTableNodeIron"
_CLEAR_BELOW = 20  # of 100; so the overlay leaves the rest of the scan as it is
_OPACITY = 0.7


def makeUncertainty(voxels: np.ndarray, volume: Any) -> Any:
    """A volume node outside the scene, from a (K, J, I) array on the volume's grid."""
    if voxels.shape[::-1] != volume.GetImageData().GetDimensions():
        raise InputError("The uncertainty does not fit the scan, and the result was discarded. Run again.")
    node = slicer.vtkMRMLScalarVolumeNode()
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(localIjkToRas(volume)))
    slicer.util.updateVolumeFromArray(node, voxels)
    return node


def uncertaintyOf(segmentation: Any) -> Any:
    return segmentation.GetNodeReference(_ROLE)


def replaceUncertainty(segmentation: Any, content: Any) -> Any:
    """Returns the segmentation's new uncertainty node. An earlier run's goes, also when `content` is None."""
    scene = slicer.mrmlScene
    if (earlier := uncertaintyOf(segmentation)) is not None:
        removeSequenceOf(earlier)
        scene.RemoveNode(earlier)
    if content is None:
        return None
    node = scene.AddNewNodeByClass(VOLUME_CLASS, f"{segmentation.GetName()} - uncertainty")
    node.CopyContent(content, False)
    node.SetAndObserveTransformNodeID(segmentation.GetTransformNodeID())
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetAttribute(UNCERTAINTY_MARK, "true")
    display.SetAndObserveColorNodeID(_COLORS)
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0, 100)
    display.SetThreshold(_CLEAR_BELOW, 100)
    display.SetApplyThreshold(True)
    segmentation.SetNodeReferenceID(_ROLE, node.GetID())
    return node


def sliceLayers() -> list[Any]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def isOverlaid(uncertainty: Any) -> bool:
    return any(view.GetForegroundVolumeID() == uncertainty.GetID() for view in sliceLayers())


def overlay(uncertainty: Any) -> None:
    """None takes any uncertainty off the views, and leaves a foreground of the user's own."""
    if uncertainty is not None:
        slicer.util.setSliceViewerLayers(foreground=uncertainty, foregroundOpacity=_OPACITY)
        return
    for view in sliceLayers():
        foreground = slicer.mrmlScene.GetNodeByID(view.GetForegroundVolumeID() or "")
        if foreground is not None and isUncertainty(foreground):
            view.SetForegroundVolumeID(None)

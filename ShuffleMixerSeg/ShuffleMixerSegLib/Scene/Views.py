"""What the slice views show."""

from collections.abc import Sequence
from typing import Any

import slicer

from .Frames import browserOf
from .Record import resultsInScene, segmentedVolumes
from .Uncertainty import sliceLayers


def showOver(node: Any, volumes: list[Any]) -> None:
    """Show a segmentation over one of `volumes`. Other scans' results could pass for it, and are hidden."""
    for other, record in resultsInScene().items():
        # A result for a single frame would be drawn over all the other frames too.
        isOtherFrame = record.frame is None and browserOf(node) is not None
        if other is not node and (isOtherFrame or not set(segmentedVolumes(other)) & set(volumes)):
            other.SetDisplayVisibility(False)
    node.CreateDefaultDisplayNodes()
    node.SetDisplayVisibility(True)
    shown = {view.GetBackgroundVolumeID() for view in sliceLayers()}
    if volumes and not shown <= {volume.GetID() for volume in volumes}:
        slicer.util.setSliceViewerLayers(background=volumes[0], fit=True)


def jumpTo(point: Sequence[float]) -> None:
    """Center the slice views on a point in the world."""
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*point)

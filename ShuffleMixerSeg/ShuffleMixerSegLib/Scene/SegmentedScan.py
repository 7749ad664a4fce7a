"""A segmentation node with the scan that it is measured on."""

from dataclasses import dataclass
from typing import Any

import slicer
import vtk

from ShuffleMixerCore.runtime.errors import InputError

from .Record import readRecord, segmentedVolumes
from .Scans import isUncertainty, localIjkToRas, problemWithVoxels, toWorld
from .Segments import LABELMAP, Measure, measureSegments


@dataclass(frozen=True)
class SegmentedScan:
    segmentation: Any
    scan: Any

    @classmethod
    def of(cls, segmentation: Any, scan: Any = None) -> "SegmentedScan":
        """`scan` defaults to the segmentation's own. Raises InputError if the two will not do."""
        if not isinstance(segmentation, slicer.vtkMRMLSegmentationNode):
            raise InputError("The labels are not a segmentation node. Import them into one, and give that.")
        if not isinstance(scan, slicer.vtkMRMLNode | None):
            raise InputError("The scan is not a node. Give a scalar volume node.")
        made = cls(segmentation, scan or ownScan(segmentation))
        if problem := made.problem():
            raise InputError(problem)
        return made

    def problem(self) -> str | None:
        """Why the two cannot be measured, or None. No voxel is read."""
        name, segments = f'"{self.segmentation.GetName()}"', self.segmentation.GetSegmentation()
        if self.scan is None:
            return f"The scan of {name} is not known. Load it, and choose it as the scan to measure on."
        for node in (self.segmentation, self.scan):
            if not slicer.mrmlScene.IsNodePresent(node):
                return f'"{node.GetName()}" is not in the scene. Load it again.'
        if segments.GetNumberOfSegments() and not segments.ContainsRepresentation(LABELMAP):
            return f"{name} is not a labelmap. Open it in Segment Editor, which offers to convert it."
        if problem := problemWithVoxels(self.scan, f'"{self.scan.GetName()}"', self.scan):
            return problem
        if isUncertainty(self.scan):
            return f'"{self.scan.GetName()}" is the uncertainty of a result. Choose the scan itself.'
        return None

    def state(self, measures: dict[str, Measure] | None = None) -> object:
        """Differs after any change that may change a figure. `measures` saves reading the segments."""
        if self.problem():
            return None
        node, segments = self.segmentation, self.segmentation.GetSegmentation()
        measures = measureSegments(node) if measures is None else measures
        return (
            (node.GetID(), _placement(node), readRecord(node)),
            [(key, each, segments.GetSegment(key).GetTerminology()) for key, each in measures.items()],
            (self.scan.GetID(), _placement(self.scan), localIjkToRas(self.scan).tolist()),
            self.scan.GetImageData().GetMTime(),
        )

    def watched(self) -> list[tuple[Any, int]]:
        """The nodes and events after which `state` may differ. Either node may be None."""
        volume, segments = slicer.vtkMRMLVolumeNode, slicer.vtkSegmentation
        shared = (vtk.vtkCommand.ModifiedEvent, volume.TransformModifiedEvent)
        ofSegments = (
            segments.SegmentAdded,
            segments.SegmentModified,
            segments.SegmentRemoved,
            segments.SegmentsOrderModified,
            segments.SourceRepresentationModified,
            segments.ContainedRepresentationNamesModified,
        )
        events = ((self.segmentation, ofSegments), (self.scan, (volume.ImageDataModifiedEvent,)))
        return [(node, event) for node, own in events if node is not None for event in (*shared, *own)]


def ownScan(segmentation: Any) -> Any:
    """The volume that the segmentation was made on, or None if that is unknown or has been removed."""
    drawnOn = segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())
    return next(iter(segmentedVolumes(segmentation)), None) or drawnOn


def _placement(node: Any) -> object:
    if (matrix := toWorld(node)) is not None:
        return matrix.tolist()
    chain = []
    while (node := node.GetParentTransformNode()) is not None:
        chain.append((node.GetID(), node.GetTransformToWorldMTime()))
    return chain

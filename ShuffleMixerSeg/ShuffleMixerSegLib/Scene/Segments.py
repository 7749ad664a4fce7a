"""Making segments from label arrays, measuring them, and noticing which ones the user has changed."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import get_vtk_array_type, numpy_to_vtk, vtk_to_numpy

from ShuffleMixerCore.models.card import Label
from ShuffleMixerCore.runtime.errors import InputError

from .Boxes import Box, cachedLabelBoxes, labelBoxes
from .Places import PLACE_TAG, Place
from .Scans import Scan, localIjkToRas, shifted, toWorld, transformBetween
from .Warps import transformedPoints

SEGMENTATION_CLASS = "vtkMRMLSegmentationNode"
LABELMAP = "Binary labelmap"
SURFACE = "Closed surface"

# A new way of computing fingerprints takes a new number. Older segments then count as the user's and stay.
_FINGERPRINT_TAG = "ShuffleMixer.Fingerprint1"
_WARP_SAMPLES = 2000


@dataclass(frozen=True)
class Measure:
    milliliters: float
    untouched: (
        bool  # a model made it, and its voxels, their place, its name and its review status are the same
    )
    content: object  # differs when its voxels, their place or its name do
    isOffScan: bool  # it is as a model made it, but the scan was moved from under it


def makeSegments(labels: np.ndarray, known: Sequence[Label], title: str, volume: Any) -> dict[int, Any]:
    """Segments, by label value, for the labels that occur in a (K, J, I) array on the volume's grid."""
    fits = labels.shape[::-1] == volume.GetImageData().GetDimensions() and labels.dtype.kind in "iu"
    boxes = labelBoxes(labels) if fits else {}
    if not fits or not boxes.keys() <= {label.value for label in known}:
        raise InputError(
            f"The result does not fit the scan or the labels of {title}, and was discarded. "
            "If the model was replaced just now, run again."
        )
    if not boxes:
        return {}
    start = [min(box[axis].start for box in boxes.values()) for axis in range(3)]
    stop = [max(box[axis].stop for box in boxes.values()) for axis in range(3)]

    layer = slicer.vtkOrientedImageData()  # a new layer, so that no existing segment is overwritten
    layer.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(localIjkToRas(volume)))
    layer.SetExtent(start[2], stop[2] - 1, start[1], stop[1] - 1, start[0], stop[0] - 1)
    layer.AllocateScalars(get_vtk_array_type(np.min_scalar_type(max(boxes))), 1)
    _voxels(layer)[:] = labels[tuple(map(slice, start, stop))]
    segments = {}
    for label in known:
        if label.value in boxes:
            segment = segments[label.value] = slicer.vtkSegment()
            segment.SetName(label.name)
            segment.SetColor(*(part / 255 for part in label.color))
            segment.SetLabelValue(label.value)
            segment.AddRepresentation(LABELMAP, layer)
            if terminology := label.terminology_entry():
                segment.SetTag("TerminologyEntry", terminology)
    return segments


def canHoldResult(node: Any, volumes: list[Any]) -> bool:
    """Whether a result for these volumes can join the node without moving or mixing with the user's work."""
    segmentation = node.GetSegmentation()
    if segmentation.GetSourceRepresentationName() != LABELMAP:
        return segmentation.GetNumberOfSegments() == 0
    drawnOn = node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
    isSameScan = (drawnOn is None or drawnOn in volumes) and (
        node.GetTransformNodeID() == volumes[0].GetTransformNodeID()
    )
    foreign = {
        key
        for key in segmentation.GetSegmentIDs()
        if not isSameScan or not _sharesVoxels(segmentation.GetSegment(key), volumes[0])
    }
    measures = measureSegments(node) if foreign else {}
    return all(m.untouched or not m.milliliters for key, m in measures.items() if key in foreign)


def liesOnGridOf(node: Any, volume: Any) -> bool:
    """Whether it has segments, and all of them have the volume's voxels. No voxel is read."""
    segmentation = node.GetSegmentation()
    segments = list(map(segmentation.GetSegment, segmentation.GetSegmentIDs()))
    drawn = [each for each in segments if (layer := each.GetRepresentation(LABELMAP)) and not layer.IsEmpty()]
    if not drawn or volume.GetImageData() is None or not np.linalg.det(localIjkToRas(volume)):
        return False
    return all(_sharesVoxels(each, volume) for each in drawn)


def replaceUntouched(node: Any, segments: dict[int, Any], volume: Any) -> dict[int, str]:
    """Swap the node's untouched segments for new ones. Returns the new segments' ids by label value."""
    segmentation = node.GetSegmentation()
    hadSurfaces = segmentation.ContainsRepresentation(SURFACE)
    _remove(segmentation, [key for key, measure in measureSegments(node).items() if measure.untouched])
    segmentation.SetSourceRepresentationName(LABELMAP)
    node.SetAndObserveTransformNodeID(
        volume.GetTransformNodeID()
    )  # before the reference geometry, which uses it
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    node.CreateDefaultDisplayNodes()
    ids = addSegments(segmentation, segments, volume)
    for segmentId in ids.values():
        node.GetDisplayNode().SetSegmentVisibility(segmentId, True)
    if hadSurfaces and segments:
        node.CreateClosedSurfaceRepresentation()
    return ids


def addSegments(segmentation: Any, segments: dict[int, Any], volume: Any = None) -> dict[int, str]:
    """Add segments to a vtkSegmentation and fingerprint them as untouched. Returns ids by label value.

    With the `volume` that they were made on, their place is noted too.
    """
    ids = {}
    taken = {segmentation.GetSegment(key).GetName().casefold() for key in segmentation.GetSegmentIDs()}
    for value, segment in segments.items():
        while segment.GetName().casefold() in taken:
            segment.SetName(f"{segment.GetName()} (model)")
        ids[value] = segmentation.GenerateUniqueSegmentID(f"ShuffleMixer_{value}")
        segmentation.AddSegment(segment, ids[value])
    for segmentId, segment, mask, corner in _masks(segmentation):
        if segmentId in ids.values():
            segment.SetTag(_FINGERPRINT_TAG, _fingerprint(segmentId, segment, mask))
            if volume is not None:
                segment.SetTag(PLACE_TAG, Place.on(volume, shifted(_ijkToRas(segment), corner)).tag())
    return ids


def measureSegments(node: Any, placedAs: Any = None) -> dict[str, Measure]:
    """Each segment as the views show it now, by id.

    For a frame of a sequence, give the proxy as `placedAs`, since the proxy has the parent transform.
    """
    measures = {}
    for segmentId, segment, mask, corner in _masks(node.GetSegmentation()):
        voxelMl = _meanVoxelMl(mask, corner, _ijkToRas(segment), placedAs or node)
        fingerprint = _fingerprint(segmentId, segment, mask)
        ijkToRas, place = shifted(_ijkToRas(segment), corner), Place.ofTag(tagOf(segment, PLACE_TAG))
        untouched = fingerprint == tagOf(segment, _FINGERPRINT_TAG) and not (
            place and place.wasMoved(ijkToRas, placedAs or node)
        )
        measures[segmentId] = Measure(
            float(np.count_nonzero(mask) * voxelMl),
            untouched,
            (fingerprint, ijkToRas.tolist()),
            bool(untouched and place and place.isOffScan(ijkToRas, placedAs or node)),
        )
    return measures


def segmentMasks(node: Any) -> dict[str, Scan]:
    """By id, each segment's voxels, boolean and cropped, in the space of the node's parent transform."""
    return {
        segmentId: Scan(mask, shifted(_ijkToRas(segment), corner))
        for segmentId, segment, mask, corner in _masks(node.GetSegmentation())
    }


def segmentIdsByName(node: Any) -> dict[str, str]:
    """By the name under which each segment is measured. Segments that share a name are numbered."""
    segmentation = node.GetSegmentation()
    ids: dict[str, str] = {}
    for segmentId in segmentation.GetSegmentIDs():
        name = given = (segmentation.GetSegment(segmentId).GetName() or "").strip() or "unnamed"
        number = 1
        while name in ids:
            number += 1
            name = f"{given} ({number})"
        ids[name] = segmentId
    return ids


def tagOf(segment: Any, name: str) -> str | None:
    stored = vtk.reference("")
    return str(stored) if segment.GetTag(name, stored) else None


def isFromModel(segment: Any) -> bool:
    return tagOf(segment, _FINGERPRINT_TAG) is not None


def overlapMl(node: Any, ids: Sequence[str], placedAs: Any = None) -> float:
    """By how much the sum of these segments' volumes exceeds their union's. Edits can make them overlap."""
    earlier: list[tuple[Any, np.ndarray, np.ndarray]] = []
    twice = 0.0
    for segmentId, segment, mask, corner in _masks(node.GetSegmentation()):
        if segmentId not in ids:
            continue
        layer = segment.GetRepresentation(LABELMAP)
        if others := [each for each in earlier if each[0].GetRepresentation(LABELMAP) is not layer]:
            voxels = np.argwhere(mask)[:, ::-1] + corner
            isShared = np.zeros(len(voxels), bool)
            for other, otherMask, otherCorner in others:
                toOther = np.linalg.solve(_ijkToRas(other), _ijkToRas(segment))
                at = np.rint(voxels @ toOther[:3, :3].T + toOther[:3, 3] - otherCorner).astype(int)[:, ::-1]
                inside = ((at >= 0) & (at < otherMask.shape)).all(axis=1)
                isShared[inside] |= otherMask[tuple(at[inside].T)]
            twice += isShared.sum() * _meanVoxelMl(mask, corner, _ijkToRas(segment), placedAs or node)
        earlier.append((segment, mask, corner))
    return float(twice)


def holdsUsersWork(segmentation: Any) -> bool:
    """Whether the user has drawn or edited any of its segments."""
    untouched = sum(measure.untouched for measure in measureSegments(segmentation).values())
    return untouched < segmentation.GetSegmentation().GetNumberOfSegments()


def setReferenceGeometry(node: Any, ijkToRas: np.ndarray, dimensions: Sequence[int]) -> None:
    """Set the grid on which Slicer saves the node's segments. `dimensions` is (I, J, K)."""
    converter, matrix = slicer.vtkSegmentationConverter, slicer.util.vtkMatrixFromArray(ijkToRas)
    extent = [end for size in dimensions for end in (0, size - 1)]
    node.GetSegmentation().SetConversionParameter(
        converter.GetReferenceImageGeometryParameterName(), converter.SerializeImageGeometry(matrix, extent)
    )


def _meanVoxelMl(mask: np.ndarray, corner: np.ndarray, ijkToRas: np.ndarray, node: Any) -> float:
    """The mean volume of the mask's voxels in the world.

    Under a warp, such as Slicer adds to a CT with gantry tilt or uneven gaps, it comes from a sample.
    """
    world = toWorld(node)
    if world is not None or not mask.any():
        return abs(np.linalg.det(ijkToRas if world is None else world @ ijkToRas)) / 1000
    inside = np.flatnonzero(mask)
    sample = inside[np.linspace(0, len(inside) - 1, min(len(inside), _WARP_SAMPLES)).astype(int)]
    centers = np.column_stack(np.unravel_index(sample, mask.shape)[::-1]) + corner
    faces = centers[:, None, None] + np.array([np.eye(3), -np.eye(3)]) / 2  # (voxel, side, axis, IJK)
    warp = transformBetween(node.GetParentTransformNode(), None)
    faces = transformedPoints(warp, faces @ ijkToRas[:3, :3].T + ijkToRas[:3, 3])
    return float(np.abs(np.linalg.det(faces[:, 0] - faces[:, 1])).mean()) / 1000


def _masks(segmentation: Any) -> Iterator[tuple[str, Any, np.ndarray, np.ndarray]]:
    """Each segment's voxels, cropped to them, and the crop's first (I, J, K).

    Saving and editing change a layer's extent and values, but not the crop.
    """
    layers: dict[Any, tuple[np.ndarray, dict[int, Box]]] = {}
    for segmentId in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(segmentId)
        layer = segment.GetRepresentation(LABELMAP)
        if layer is None:
            continue
        mask, corner = np.zeros((0, 0, 0), bool), np.array(layer.GetExtent()[::2])
        if not layer.IsEmpty() and layer.GetPointData().GetScalars() is not None:
            if layer not in layers:
                layers[layer] = _voxels(layer), cachedLabelBoxes(_voxels(layer))
            voxels, boxes = layers[layer]
            if box := boxes.get(segment.GetLabelValue()):
                mask = voxels[box] == segment.GetLabelValue()
                corner += [part.start for part in reversed(box)]
        yield segmentId, segment, mask, corner


def _voxels(layer: Any) -> np.ndarray:
    return vtk_to_numpy(layer.GetPointData().GetScalars()).reshape(layer.GetDimensions()[::-1])


def _remove(segmentation: Any, ids: list[str]) -> None:
    """Remove segments in one pass. RemoveSegment alone would go over a shared layer once for each."""
    leaving: dict[Any, list[int]] = {}
    for segmentId in ids:
        segment = segmentation.GetSegment(segmentId)
        leaving.setdefault(segment.GetRepresentation(LABELMAP), []).append(segment.GetLabelValue())
        segment.AddRepresentation(LABELMAP, slicer.vtkOrientedImageData())
        segmentation.RemoveSegment(segmentId)
    staying = {
        segmentation.GetSegment(key).GetRepresentation(LABELMAP) for key in segmentation.GetSegmentIDs()
    }
    for layer in staying & leaving.keys():
        voxels = _voxels(layer).copy()  # another node may share the array
        for value, box in cachedLabelBoxes(voxels).items():
            if value in leaving[layer]:
                voxels[box][voxels[box] == value] = 0
        layer.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel(), deep=True))
        layer.Modified()


def _fingerprint(segmentId: str, segment: Any, mask: np.ndarray) -> str:
    status = int(slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentStatus(segment))
    description = repr((segmentId, segment.GetName(), status, mask.shape))
    return hashlib.sha256(description.encode() + np.packbits(mask).tobytes()).hexdigest()[:16]


def _ijkToRas(segment: Any) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    segment.GetRepresentation(LABELMAP).GetImageToWorldMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def _sharesVoxels(segment: Any, volume: Any) -> bool:
    """Whether the two grids have the same voxels, so that saving blurs neither.

    The axes may differ in order and direction: Slicer flips a left-handed volume when it loads one.
    """
    if segment.GetRepresentation(LABELMAP) is None:
        return False
    relation = np.linalg.solve(localIjkToRas(volume), _ijkToRas(segment))
    axes = relation[:3, :3].round()
    return np.allclose(relation, relation.round(), atol=1e-3) and np.array_equal(axes @ axes.T, np.eye(3))

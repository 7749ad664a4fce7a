"""Removing a false lesion, and putting it back. What was removed stays on the node, and is saved with it."""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import slicer
from vtk.util.numpy_support import numpy_to_vtk

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import decode

from .Frames import editedFrameOf
from .Segments import LABELMAP, segmentMasks

_ATTRIBUTE = "ShuffleMixer.RemovedLesions1"  # another content takes a new number


@dataclass(frozen=True)
class _Piece:
    segmentId: str
    ijkToRas: tuple[tuple[float, ...], ...]  # to the space of the node's parent transform
    shape: tuple[int, int, int]  # (K, J, I)
    bits: str  # packed, compressed and in Base64

    def voxels(self) -> np.ndarray:
        packed = np.frombuffer(zlib.decompress(base64.b64decode(self.bits)), np.uint8)
        return np.unpackbits(packed, count=int(np.prod(self.shape))).reshape(self.shape)


@dataclass(frozen=True)
class _Removal:
    structure: str
    milliliters: float
    grid: tuple[float, ...]  # the node's reference geometry, which follows a transform that is hardened
    pieces: tuple[_Piece, ...]


def removeLesion(node: Any, segmentIds: Sequence[str], point: Sequence[float], name: str, ml: float) -> None:
    """Erase the connected piece of these segments' union that holds the world `point`."""
    from ShuffleMixerCore.imaging.masks import Mask, union  # scipy would slow Slicer's start

    if node.GetSegmentation().GetSourceRepresentationName() != LABELMAP:
        raise InputError(
            f'"{node.GetName()}" is not a labelmap. Open it in Segment Editor, which offers to convert it.'
        )
    local = [0.0] * 3
    node.TransformPointFromWorld(point, local)
    masks = {key: Mask(m.voxels.T, m.ijkToRas) for key, m in segmentMasks(node).items() if key in segmentIds}
    lesions = union(list(masks.values())).components() if masks else []
    lesion = next((each for each in lesions if _holds(each, local)), None)
    if lesion is None:
        raise InputError(f'"{name}" no longer has that lesion. Measure again.')
    pieces = tuple(
        _packed(key, union(own))
        for key, mask in masks.items()
        if (own := [each for each in mask.components() if _holds(lesion, each.center_ras_mm())])
    )
    _store(node, [*_removals(node), _Removal(name, ml, _gridOf(node), pieces)])
    for piece in pieces:
        _merge(node, piece, erase=True)


def restoreLesion(node: Any) -> None:
    """Put back the lesion that was removed last. Edits that were made since then stay."""
    if not (removals := _removals(node)):
        raise InputError(f'No lesion was removed from "{node.GetName()}".')
    removal, segmentation = removals.pop(), node.GetSegmentation()
    grid = _gridOf(node)
    if len(grid) != len(removal.grid) or not np.allclose(grid, removal.grid, atol=1e-3):
        raise InputError(
            f'"{node.GetName()}" was moved or given another geometry after the lesion was removed, so its '
            "place is no longer known. Draw it again, or segment again."
        )
    for piece in removal.pieces:
        if segmentation.GetSegment(piece.segmentId) is None:
            segmentation.AddEmptySegment(piece.segmentId, f"{removal.structure} (put back)")
        _merge(node, piece, erase=False)
    _store(node, removals)


def removedLesions(node: Any) -> list[tuple[str, float]]:
    """The structure's name and the milliliters of each, in the order of their removal."""
    return [(each.structure, each.milliliters) for each in _removals(node)]


def forgetRemovedLesions(node: Any) -> None:
    node.RemoveAttribute(_ATTRIBUTE)


def _removals(node: Any) -> list[_Removal]:
    try:
        return [decode(_Removal, each) for each in json.loads(node.GetAttribute(_ATTRIBUTE) or "[]")]
    except (ValueError, TypeError):
        return []


def _store(node: Any, removals: list[_Removal]) -> None:
    for each in filter(None, (editedFrameOf(node), node)):  # the browser may not save it by itself
        each.SetAttribute(_ATTRIBUTE, json.dumps(list(map(asdict, removals))))


def _gridOf(node: Any) -> tuple[float, ...]:
    name = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
    return tuple(map(float, filter(None, node.GetSegmentation().GetConversionParameter(name).split(";"))))[
        :16
    ]


def _holds(mask: Any, point: Sequence[float]) -> bool:
    index = np.linalg.solve(mask.affine, [*point, 1])[:3].round().astype(int)
    return bool(((index >= 0) & (index < mask.voxels.shape)).all() and mask.voxels[tuple(index)])


def _packed(segmentId: str, mask: Any) -> _Piece:
    bits = base64.b64encode(zlib.compress(np.packbits(mask.voxels.T).tobytes())).decode()
    return _Piece(segmentId, mask.affine.tolist(), mask.voxels.T.shape, bits)


def _merge(node: Any, piece: _Piece, erase: bool) -> None:
    """As Segment Editor's brush does, so that the other segments stay and the surface follows."""
    voxels, modifier = piece.voxels(), slicer.vtkOrientedImageData()
    modifier.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(np.array(piece.ijkToRas)))
    modifier.SetDimensions(piece.shape[::-1])
    modifier.GetPointData().SetScalars(numpy_to_vtk((1 - voxels if erase else voxels).ravel(), deep=True))
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    mode = logic.MODE_MERGE_MIN if erase else logic.MODE_MERGE_MASK
    if not logic.SetBinaryLabelmapToSegment(modifier, node, piece.segmentId, mode):
        raise InputError(f'Slicer could not change "{node.GetName()}". Correct it in Segment Editor.')

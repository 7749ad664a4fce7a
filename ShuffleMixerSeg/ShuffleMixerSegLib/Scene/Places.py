"""Where a model put a segment, so that one which is only shifted counts as edited too."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .Scans import localIjkToRas, matrixOf, transformBetween

PLACE_TAG = "ShuffleMixer.Place1"  # another content takes a new number
_TOLERANCE_MM = (1e-4, 1e-4, 1e-4, 1e-2)  # of each step between voxels, and of the corner


@dataclass(frozen=True)
class Place:
    """Two matrices from the indices of a segment's cropped voxels."""

    toNode: np.ndarray  # to the space of the node's parent transform
    toScan: np.ndarray  # to the indices of the scan

    @classmethod
    def on(cls, volume: Any, ijkToRas: np.ndarray) -> Self:
        """For a segment under the same transform as the volume."""
        return cls(ijkToRas, np.linalg.solve(localIjkToRas(volume), ijkToRas))

    @classmethod
    def ofTag(cls, text: str | None) -> Self | None:
        try:
            return cls(*np.array((text or "").split(), float).reshape(2, 4, 4))
        except ValueError:
            return None

    def tag(self) -> str:
        return " ".join(f"{number:.9g}" for number in np.ravel([self.toNode, self.toScan]))

    def wasMoved(self, ijkToRas: np.ndarray, node: Any) -> bool:
        """Whether the user has moved the segment, which now has `ijkToRas`, without its scan."""
        scan = _scanOf(node)
        isElsewhere = not _isClose(ijkToRas, self.toNode) or (scan and _hasOwnTransform(node, scan))
        return bool(isElsewhere and not (scan and self._liesOn(scan, ijkToRas, node)))

    def isOffScan(self, ijkToRas: np.ndarray, node: Any) -> bool:
        """Whether the segment no longer covers the same voxels of its scan, whichever of the two moved."""
        return (scan := _scanOf(node)) is not None and not self._liesOn(scan, ijkToRas, node)

    def _liesOn(self, scan: Any, ijkToRas: np.ndarray, node: Any) -> bool:
        between = matrixOf(transformBetween(node.GetParentTransformNode(), scan.GetParentTransformNode()))
        if between is None:
            return False
        reversal = np.diag([1.0, 1, -1, 1])  # Slicer reverses a left-handed scan's slices when it loads one
        reversal[2, 3] = scan.GetImageData().GetDimensions()[2] - 1
        scanToRas = localIjkToRas(scan)
        return any(
            _isClose(between @ ijkToRas, scanToRas @ each @ self.toScan) for each in (np.eye(4), reversal)
        )


def _scanOf(node: Any) -> Any:
    scan = node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
    return scan if scan is not None and scan.GetImageData() is not None else None


def _hasOwnTransform(node: Any, scan: Any) -> bool:
    own = node.GetParentTransformNode()
    while (scan := scan.GetParentTransformNode()) is not None:
        if scan is own:
            return False
    return own is not None


def _isClose(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((np.abs(first - second) <= _TOLERANCE_MM).all())

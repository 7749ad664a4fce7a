"""A set of voxels that carries its own place in patient space."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import ndimage

from ShuffleMixerCore.imaging.grids import Box, affine_of_box, placed
from ShuffleMixerCore.imaging.resampling import bounding_box
from ShuffleMixerCore.imaging.volume import Volume

_ROUNDING = 0.1  # of a voxel: headers round their positions


@dataclass(frozen=True, eq=False)
class Mask:
    """`voxels` [i, j, k] is boolean and may be empty. `affine` takes (i, j, k, 1) to RAS in mm."""

    voxels: np.ndarray
    affine: np.ndarray

    @classmethod
    def of(cls, voxels: np.ndarray, affine: np.ndarray) -> "Mask":
        """The voxels that are not 0, cropped to their box."""
        box = bounding_box(voxels)
        return cls(np.asfortranarray(voxels[box] != 0), affine_of_box(affine, box))

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.voxels))

    @property
    def volume_ml(self) -> float:
        """To 12 digits, so that a rigid motion's rounding moves it across no threshold."""
        return float(f"{self.count * abs(np.linalg.det(self.affine[:3, :3])) / 1000:.12g}")

    def lines_up_with(self, affine: np.ndarray) -> bool:
        """Whether its voxels are voxels of that grid too, in any order and direction of the axes."""
        relation = np.linalg.solve(affine, self.affine)
        whole, corners = relation.round(), self._corners()
        return np.array_equal(whole[:3, :3] @ whole[:3, :3].T, np.eye(3)) and bool(
            np.abs(corners @ (relation - whole).T).max() < _ROUNDING
        )

    def on(self, affine: np.ndarray) -> "Mask":
        """On another grid, without its bounds. Exact if the two line up, and else by nearest neighbor."""
        if not self.count:
            return Mask(np.zeros((0, 0, 0), bool), affine)
        relation = np.linalg.solve(affine, self.affine)
        ends = (self._corners() @ relation.T)[:, :3]
        start, stop = np.floor(ends.min(axis=0) + 0.7), np.ceil(ends.max(axis=0) + 0.3)
        moved = affine_of_box(affine, tuple(map(slice, start, stop)))
        if self.lines_up_with(affine):
            axes = relation[:3, :3].round()
            turned = self.voxels.transpose(np.abs(axes).argmax(axis=1))
            return Mask(np.flip(turned, tuple(np.flatnonzero(axes.sum(axis=1) < 0))), moved)
        to_own, shape = np.linalg.solve(self.affine, moved), tuple((stop - start).astype(int))
        voxels = ndimage.affine_transform(
            self.voxels.view(np.uint8), to_own, output_shape=shape, order=0, mode="grid-constant"
        )
        return Mask.of(voxels, moved)

    def within(self, scan: Volume) -> tuple[Box, np.ndarray]:
        """A box of the scan, and which of its voxels belong to the mask."""
        moved = self.on(scan.affine)
        start = moved._start_on(scan.affine)
        low, high = (np.clip(end, 0, scan.voxels.shape) for end in (start, start + moved.voxels.shape))
        if (low == high).any():
            return (slice(0, 0),) * 3, np.zeros((0, 0, 0), bool)
        return _box(low, high), moved.voxels[_box(low - start, high - start)]

    def filling(self, scan: Volume) -> np.ndarray:
        """As a boolean array of the scan's shape."""
        box, voxels = self.within(scan)
        return placed(voxels, box, scan.voxels.shape)

    def clipped_to(self, scan: Volume) -> "Mask":
        """Without what lies outside the scan. It keeps its own voxels, unless they are the scan's."""
        if self.lines_up_with(scan.affine):
            box, voxels = self.within(scan)
            return Mask.of(voxels, affine_of_box(scan.affine, box))
        indices = np.argwhere(self.voxels)
        relation = np.linalg.solve(scan.affine, self.affine)
        positions = indices @ relation[:3, :3].T + relation[:3, 3] + 0.5
        voxels = self.voxels.copy(order="F")
        voxels[tuple(indices.T)] = ((positions >= 0) & (positions <= scan.voxels.shape)).all(axis=1)
        return Mask.of(voxels, self.affine)

    def components(self) -> list["Mask"]:
        """Its connected pieces, the largest first. Voxels that share a corner are connected."""
        if not self.count:
            return []
        numbers, _ = ndimage.label(self.voxels.T, np.ones((3, 3, 3)))
        pieces = masks_by_value(numbers.T, self.affine).values()
        return sorted(pieces, key=lambda piece: (-piece.count, piece.center_ras_mm()[::-1]))

    def center_ras_mm(self) -> tuple[float, float, float]:
        """The center of one of its voxels, near its center of mass."""
        index: list[int] = []
        part = self.voxels
        for _ in range(3):  # the median slice, then that slice's median row, then that row's median voxel
            running = np.cumsum(np.count_nonzero(part, axis=tuple(range(part.ndim - 1))))
            index.insert(0, int(np.searchsorted(running, running[-1] / 2)))
            part = part[..., index[0]]
        right, anterior, superior = (self.affine[:3] @ (*index, 1)).tolist()
        return right, anterior, superior

    def corners_ras_mm(self) -> np.ndarray:
        """The outer corners of its box, (8, 3)."""
        return self._corners() @ self.affine[:3].T

    def _corners(self) -> np.ndarray:
        return np.array([(*each, 1) for each in product(*((-0.5, size - 0.5) for size in self.voxels.shape))])

    def _start_on(self, affine: np.ndarray) -> np.ndarray:
        return np.linalg.solve(affine, self.affine[:, 3])[:3].round().astype(int)


def masks_by_value(labels: np.ndarray, affine: np.ndarray) -> dict[int, Mask]:
    """For each value above 0 in a label map [i, j, k] of whole numbers."""
    if labels.flags.f_contiguous:  # scipy is several times faster along the order in memory
        boxes = [box and box[::-1] for box in ndimage.find_objects(labels.T)]
    else:
        boxes = ndimage.find_objects(labels)
    return {
        value: Mask(np.asfortranarray(labels[box] == value), affine_of_box(affine, box))
        for value, box in enumerate(boxes, 1)
        if box
    }


def reaches_edge(box: Box, scan: Volume) -> bool:
    """For a mask's box in the scan, which may be empty."""
    return any(
        part.start < part.stop and (part.start == 0 or part.stop == size)
        for part, size in zip(box, scan.voxels.shape, strict=True)
    )


def union(masks: Sequence[Mask]) -> Mask:
    """On the grid of the first that is not empty."""
    if not (filled := [mask for mask in masks if mask.count]):
        return masks[0]
    affine = filled[0].affine
    parts = [(part._start_on(affine), part.voxels) for mask in filled if (part := mask.on(affine)).count]
    low = np.min([start for start, _ in parts], axis=0)
    high = np.max([start + voxels.shape for start, voxels in parts], axis=0)
    joined = np.zeros(high - low, bool, order="F")
    for start, voxels in parts:
        joined[_box(start - low, start - low + voxels.shape)] |= voxels
    return Mask(joined, affine_of_box(affine, _box(low, high)))


def _box(start: np.ndarray, stop: np.ndarray) -> Box:
    return tuple(map(slice, start.tolist(), stop.tolist()))

"""The longest axial diameter of a mask, and the longest line at a right angle to it on the same plane.

Both end on the outline, which runs halfway between the voxels inside and those outside.
"""

from typing import NamedTuple

import numpy as np
from contourpy import contour_generator
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from ShuffleMixerCore.imaging.masks import Mask
from ShuffleMixerCore.imaging.orientation import Orientation

_TO_OUTLINE = np.array([(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])
_ANGLES = np.linspace(0, np.pi, 16, endpoint=False)
_TIE_MM = 1e-3


class _Section(NamedTuple):
    """One connected piece of the plane `k`. `ends` (2, 2) and `start` are in voxels along i and j."""

    length_mm: float
    ends: np.ndarray
    pixels: np.ndarray
    start: np.ndarray
    k: int


def axial_diameters(mask: Mask) -> tuple[np.ndarray, np.ndarray]:
    """The ends (2, 3) of the two lines, in RAS. The mask must not be empty.

    A line never spans two pieces that are apart on its plane.
    """
    planes = _axial_planes(mask)
    to_mm = planes.affine[:2, :2]
    section = _longest_section(planes.voxels, to_mm)
    origin = planes.affine[:3] @ (0, 0, section.k, 1)
    longest = section.ends @ to_mm.T
    outlines = contour_generator(z=np.pad(section.pixels, 1).T.astype(float)).lines(0.5)
    across = _longest_across([(np.asarray(line) - 1 + section.start) @ to_mm.T for line in outlines], longest)
    return origin + np.pad(longest, ((0, 0), (0, 1))), origin + np.pad(across, ((0, 0), (0, 1)))


def _axial_planes(mask: Mask) -> Mask:
    """The mask on a grid whose planes of one k are axial in the patient.

    On an oblique scan, each column of voxels slides along k to the nearest plane, so none is interpolated.
    """
    orientation, reordered = Orientation.of(mask.affine), mask.affine.copy()
    reordered[:, :3] = mask.affine[:, orientation.axes] * np.where(orientation.flipped, -1, 1)
    mask = mask.on(reordered)
    slopes, center = mask.affine[2, :2] / mask.affine[2, 2], (np.array(mask.voxels.shape[:2]) - 1) / 2
    shifts = np.rint((np.indices(mask.voxels.shape[:2]).T - center) @ slopes).T.astype(int)
    shear = np.eye(4)
    shear[2] = (*-slopes, 1, slopes @ center + shifts.min())
    voxels = mask.voxels
    if shifts.any():
        shifts -= shifts.min()
        voxels = np.zeros(np.add(voxels.shape, (0, 0, shifts.max())), bool, order="F")
        k, j, i = np.nonzero(mask.voxels.T)
        voxels[i, j, k + shifts[i, j]] = True
    return Mask(voxels, mask.affine @ shear)


def _longest_section(voxels: np.ndarray, to_mm: np.ndarray) -> _Section:
    """Of equally long ones, the largest, and then the one nearest to the middle."""
    planes = {k: np.asfortranarray(plane.T) for k, plane in enumerate(voxels.T) if plane.any()}
    bounds = {k: _length_bound(plane, to_mm) for k, plane in planes.items()}
    sections: list[_Section] = []
    longest = 0.0
    for k in sorted(bounds, key=lambda k: -bounds[k]):
        if bounds[k] < longest - _TIE_MM:
            break
        numbers, _ = ndimage.label(planes[k].T, np.ones((3, 3)))
        for number, box in enumerate(ndimage.find_objects(numbers), 1):
            pixels, start = (numbers[box] == number).T, np.array([box[1].start, box[0].start])
            if np.linalg.norm(np.abs(to_mm) @ pixels.shape) >= longest - _TIE_MM:
                length, ends = _farthest_pair(pixels, to_mm)
                sections.append(_Section(length, ends + start, pixels, start, k))
                longest = max(longest, length)
    tied = [section for section in sections if section.length_mm >= longest - _TIE_MM]
    middle = np.median([section.k for section in tied])
    return max(tied, key=lambda section: (section.pixels.sum(), -abs(section.k - middle)))


def _outermost(pixels: np.ndarray) -> np.ndarray:
    """Points (n, 2) of the outline, among which are all the corners of its convex hull."""
    rows = np.flatnonzero(pixels.any(axis=0))
    first, last = pixels.argmax(axis=0)[rows], len(pixels) - 1 - pixels[::-1].argmax(axis=0)[rows]
    centers = np.column_stack([np.concatenate([first, last]), np.tile(rows, 2)])
    return (centers[:, None] + _TO_OUTLINE).reshape(-1, 2)


def _length_bound(pixels: np.ndarray, to_mm: np.ndarray) -> float:
    """No diameter on the plane is longer, since each runs within half a step of one of the angles."""
    along = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) @ to_mm @ _outermost(pixels).T
    return float(np.ptp(along, axis=1).max() / np.cos(_ANGLES[1] / 2))


def _farthest_pair(pixels: np.ndarray, to_mm: np.ndarray) -> tuple[float, np.ndarray]:
    points = _outermost(pixels)
    corners = points[ConvexHull(points).vertices]
    lengths = cdist(corners @ to_mm.T, corners @ to_mm.T)
    pair = np.argwhere(lengths >= lengths.max() - _TIE_MM)[0]
    return float(lengths.max()), corners[pair]


def _longest_across(outlines: list[np.ndarray], longest: np.ndarray) -> np.ndarray:
    """The ends (2, 2) of the longest line at a right angle to `longest`, between its outermost crossings."""
    along = (longest[1] - longest[0]) / np.linalg.norm(longest[1] - longest[0])
    axes = np.array([along, (-along[1], along[0])])
    (u0, v0), (u1, v1) = (
        axes @ np.concatenate([line[part] for line in outlines]).T for part in (np.s_[:-1], np.s_[1:])
    )
    # The width is linear between the outline's corners, so it is greatest at one of them.
    places = np.unique(u0.round(6))
    first = np.searchsorted(places, np.minimum(u0, u1) - 1e-6)
    counts = np.searchsorted(places, np.maximum(u0, u1) + 1e-6) - first
    edge = np.repeat(np.arange(len(u0)), counts)
    place = first[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
    run = (u1 - u0)[edge]
    share = np.divide(places[place] - u0[edge], run, out=np.zeros(len(edge)), where=np.abs(run) > 1e-5)
    crossings = v0[edge] + share.clip(0, 1) * (v1 - v0)[edge]
    low, high = np.full(len(places), np.inf), np.full(len(places), -np.inf)
    np.minimum.at(low, place, crossings)
    np.maximum.at(high, place, crossings)
    widest = np.flatnonzero(high - low >= (high - low).max() - _TIE_MM)
    best = widest[len(widest) // 2]
    return np.array([(places[best], low[best]), (places[best], high[best])]) @ axes

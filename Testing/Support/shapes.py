"""Shapes with known measures, drawn in patient space on any grid."""

import numpy as np
from scipy.spatial.transform import Rotation

from ShuffleMixerCore.files.segments import Segment, SegmentSet
from ShuffleMixerCore.imaging.masks import Mask
from ShuffleMixerCore.imaging.volume import Volume


def grid(spacing=(1, 1, 1), degrees=(0, 0, 0), extent_mm=70):
    """A scan of zeros around the origin, turned about R, A and S."""
    shape = np.ceil(extent_mm / np.abs(spacing)).astype(int)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing
    affine[:3, 3] = -affine[:3, :3] @ ((shape - 1) / 2)
    return Volume(np.zeros(shape, np.int16), affine)


def positions(scan):
    """[i, j, k, RAS]"""
    return np.moveaxis(np.indices(scan.voxels.shape), 0, -1) @ scan.affine[:3, :3].T + scan.affine[:3, 3]


def ellipsoid(scan, diameters, center=(0, 0, 0), turn=0):
    """Its axes run along R, A and S, and are then turned about S by `turn` degrees."""
    own = (positions(scan) - center) @ Rotation.from_euler("z", turn, degrees=True).as_matrix()
    return np.square(2 * own / diameters).sum(axis=-1) <= 1


def segments_on(scan, masks, **known):
    """`masks` holds boolean arrays by name."""
    made = (Segment(name, (230, 80, 60), Mask.of(voxels, scan.affine)) for name, voxels in masks.items())
    return SegmentSet(tuple(made), **known)

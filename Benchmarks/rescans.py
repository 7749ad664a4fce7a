"""Made-up rescans: the same anatomy, moved in the scanner and sliced anew."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ShuffleMixerCore.imaging.volume import Volume


def random_motion(scan: Volume, degrees: float, mm: float, rng: np.random.Generator) -> np.ndarray:
    """4 x 4 in RAS: a turn about a random axis through the scan's middle, and a random shift."""
    axis, direction = (each / np.linalg.norm(each) for each in rng.normal(size=(2, 3)))
    center = scan.affine[:3] @ (*np.divide(scan.voxels.shape, 2), 1)
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_rotvec(axis * degrees, degrees=True).as_matrix()
    motion[:3, 3] = center - motion[:3, :3] @ center + mm * direction
    return motion


def resliced(scan: Volume, motion: np.ndarray) -> Volume:
    """The moved anatomy on the scan's own grid. What enters the field of view repeats the scan's edge."""
    to_source = np.linalg.solve(motion @ scan.affine, scan.affine)
    voxels = ndimage.affine_transform(scan.voxels, to_source, output=np.float32, order=1, mode="nearest")
    return Volume(voxels, scan.affine, scan.name)

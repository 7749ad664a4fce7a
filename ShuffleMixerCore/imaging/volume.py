"""Voxels with their place in the patient."""

from dataclasses import dataclass

import numpy as np

from ShuffleMixerCore.runtime.errors import InputError

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse


@dataclass(frozen=True, eq=False)
class Volume:
    """`voxels` is indexed [i, j, k]; `affine` takes (i, j, k, 1) to RAS in mm. `name` is for messages."""

    voxels: np.ndarray
    affine: np.ndarray
    name: str = "the volume"

    def __post_init__(self) -> None:
        shape = " x ".join(map(str, self.voxels.shape))
        if self.voxels.ndim > 3 or self.voxels.dtype.kind not in "buif":
            raise InputError(
                f"{self.name} holds several values per voxel ({shape}), such as frames or colors. "
                "Give one gray-value 3D volume."
            )
        if self.voxels.ndim < 3 or min(self.voxels.shape) < 2:
            raise InputError(f"{self.name} is a single 2D image ({shape}). Give the whole 3D scan.")
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise InputError(
                f"{self.name} has no usable voxel size or orientation. Export the scan again from its source."
            )

    @property
    def spacing(self) -> np.ndarray:
        """The distance between neighbors along i, j and k, in mm."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def shares_grid(self, other: "Volume") -> bool:
        same_place = np.allclose(self.affine, other.affine, rtol=0, atol=1e-4)
        return self.voxels.shape == other.voxels.shape and same_place

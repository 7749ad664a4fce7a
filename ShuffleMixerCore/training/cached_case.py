"""A prepared case on disk: plain arrays, memory-mapped only while a crop is cut."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

POINTS_PER_LABEL = 500


@dataclass(frozen=True)
class CachedCase:
    folder: Path

    @property
    def image(self) -> np.ndarray:
        """float16 (channel, R, A, S)."""
        return np.load(self.folder / "image.npy", mmap_mode="r")

    @property
    def classes(self) -> np.ndarray:
        """(R, A, S): 0 for the background and n for the card's nth label."""
        return np.load(self.folder / "classes.npy", mmap_mode="r")

    @property
    def points(self) -> np.ndarray:
        """(labels present, POINTS_PER_LABEL, 3): voxels inside each label, to center crops on."""
        return np.load(self.folder / "points.npy", mmap_mode="r")

    def write(self, image: np.ndarray, classes: np.ndarray) -> None:
        rng = np.random.default_rng(0)
        present = [index for index in np.unique(classes) if index]
        points = [rng.choice(np.argwhere(classes == index), POINTS_PER_LABEL) for index in present]
        np.save(self.folder / "image.npy", image.astype(np.float16))
        np.save(self.folder / "classes.npy", np.ascontiguousarray(classes))
        np.save(self.folder / "points.npy", np.array(points, np.int32).reshape(-1, POINTS_PER_LABEL, 3))

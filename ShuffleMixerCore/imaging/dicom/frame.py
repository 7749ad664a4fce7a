"""What the headers say of one slice."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class SeriesHeader:
    """`patient` only serves to tell patients apart, and is never shown. `description` is safe to show."""

    uid: str
    number: int | None
    modality: str
    description: str
    patient: str = field(repr=False)


@dataclass(frozen=True, eq=False)
class Frame:
    """The slice `index` of the file `path`, with `shape` (columns, rows). Places are LPS in mm.

    `steps` (2, 3) leads to the next column and the next row. `variant` holds what may tell two slices at
    one place apart, such as the echo.
    """

    path: Path
    index: int
    series: SeriesHeader
    instance_uid: str
    instance_number: int | None
    shape: tuple[int, int]
    position: np.ndarray
    steps: np.ndarray
    slope: float
    intercept: float
    localizer: bool
    variant: dict[str, str]

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(*self.steps)
        return normal / np.linalg.norm(normal)

    def stacks_with(self, other: "Frame") -> bool:
        """Whether the two have the same pixels, to within half of one at the far corner."""
        apart = np.linalg.norm(self.steps - other.steps, axis=1) * self.shape
        return self.shape == other.shape and bool((apart < np.linalg.norm(self.steps, axis=1) / 2).all())


@dataclass(frozen=True)
class Unusable:
    """A DICOM file that gives no slice. `cause` follows its name. It is `damaged` if it should give one."""

    path: Path
    series_uid: str | None
    cause: str
    damaged: bool = False

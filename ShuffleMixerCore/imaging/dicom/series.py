"""One stack of slices that can be read as a volume."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ShuffleMixerCore.imaging.dicom.files import needing_packages
from ShuffleMixerCore.imaging.dicom.frame import Frame, SeriesHeader, Unusable
from ShuffleMixerCore.imaging.dicom.grid import Grid
from ShuffleMixerCore.imaging.dicom.stacks import depths, repeats_places
from ShuffleMixerCore.imaging.limits import check_size
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress

WIDEST_HOLE_MM = 20  # across more, interpolation would invent anatomy


@dataclass(frozen=True, eq=False)
class Series:
    """`key` is what `--series` takes, and `name` is for messages. `detail` sets it apart from its siblings.

    `damaged` lists the files that may have been slices of it.
    """

    key: str
    name: str
    frames: tuple[Frame, ...]
    detail: str = ""
    localizer: bool = False
    damaged: tuple[Unusable, ...] = ()

    @property
    def header(self) -> SeriesHeader:
        return self.frames[0].series

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(frame.path for frame in self.frames))

    def describe(self) -> str:
        size = " x ".join(map(str, (*self.frames[0].shape, len(self.frames))))
        words = f'{self.header.modality} "{self.header.description}"'.removesuffix(' ""')
        return f"{self.key} ({', '.join(filter(None, (words, self.detail, size)))})"

    def grid(self) -> Grid:
        """Refuses, from the headers alone, what is not one volume within the size limit."""
        first = self.frames[0]
        if len(self.frames) < 2:
            raise InputError(
                f"{self.name} is a single 2D image ({first.shape[0]} x {first.shape[1]}). "
                "Give the folder that holds the whole series."
            )
        if repeats_places(self.frames):
            raise InputError(
                f"{self.name} has several slices at one position, as a series over time does. "
                "Put the files of one volume into a folder of their own."
            )
        grid = Grid.of(self.frames)
        check_size((*first.shape, len(self.frames)), grid.spacing, self.name)
        check_size(grid.shape, grid.spacing, self.name)
        return grid

    def read(self, progress: Progress = SILENT) -> Volume:
        grid = self.grid()
        self._check_complete(grid, progress)
        with needing_packages(self.name):
            from ShuffleMixerCore.imaging.dicom.pixels import read_slices
        slices = read_slices(self.frames, progress.part(0, 0.8))
        return Volume(grid.from_slices(slices, progress.part(0.8, 1)), grid.affine, self.name)

    def _check_complete(self, grid: Grid, progress: Progress) -> None:
        holes = self._holes(grid.spacing[2])
        if holes.size and holes.max() > WIDEST_HOLE_MM:
            raise InputError(
                f"{self.name} lacks slices: there are none over {holes.max():.3g} mm. "
                "Copy or export the whole series again."
            )
        if self.damaged:
            first, more = self.damaged[0], len(self.damaged) - 1
            progress.warn(
                f"{first.path} {first.cause}, and was left out{f' with {more} more' if more else ''}. "
                f"{self.name} may be incomplete."
            )
        if holes.size:
            progress.warn(
                f"{self.name} seems to lack slices in {holes.size} place{'s' * (holes.size > 1)}: gaps of up "
                f"to {holes.max():.3g} mm were filled by interpolation. Copy the whole series again."
            )

    def _holes(self, step: float) -> np.ndarray:
        """The wide gaps that stand alone or skip a number, unlike a protocol's run of thicker slices."""
        gaps = np.diff(depths(self.frames))
        neighbors = np.pad(gaps, 1)
        alone = gaps > 1.5 * np.maximum(neighbors[:-2], neighbors[2:])
        jumps = np.abs(np.diff([frame.instance_number or 0 for frame in self.frames]))
        skips = (jumps > 1) & (np.mean(jumps == 1) >= 0.5)
        return gaps[(gaps > 1.5 * step) & (alone | skips)]

"""Finding the DICOM series that a volume in Slicer was loaded from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from ShuffleMixerCore.files.dicom.finding import find_series, scans_among
from ShuffleMixerCore.files.dicom.pixels import read_slices
from ShuffleMixerCore.files.dicom.series import Series
from ShuffleMixerCore.imaging.volume import RAS_TO_LPS, Volume
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress

_SLICES, _PIXELS = 7, 64  # that are compared; the pixels along each side
_MAX_DIFFERENCE = 0.25  # of the values' standard deviation; an uneven series has been resampled


def series_in(files: Sequence[str], scan: Volume, progress: Progress) -> list[Series]:
    paths = list(map(Path, files))
    return [
        replace(each, name=scan.name) for each in scans_among(find_series(paths[0].parent, progress, paths))
    ]


def series_showing(scan: Volume, found: Sequence[Series]) -> Series:
    """A volume keeps its DICOM attributes when a transform is hardened, so its voxels have to tell."""
    for series in found:
        if _lies_on(scan, series):
            return series
    raise InputError(
        f"{scan.name} no longer lies on its DICOM series, so a SEG or SR would be misplaced. It was moved or "
        "changed after loading, or its tilt or uneven gaps were not corrected. Load the series again and "
        "segment that, or export PDF, CSV or JSON."
    )


def _lies_on(scan: Volume, series: Series) -> bool:
    """Whether the series' pixels are at their places in the scan, and fit no better one voxel further."""
    picked = np.unique(np.linspace(0, len(series.frames) - 1, _SLICES).astype(int))
    frames = [series.frames[index] for index in picked]
    axes = [np.arange(0, size, max(size // _PIXELS, 1)) for size in frames[0].shape]
    pixels = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    stored = read_slices(frames)[*pixels.T].T.ravel()
    places = np.concatenate([frame.position + pixels @ frame.steps for frame in frames])
    to_scan = np.linalg.solve(scan.affine, RAS_TO_LPS)
    indices = places @ to_scan[:3, :3].T + to_scan[:3, 3]

    def difference(shift: np.ndarray) -> float:
        values = ndimage.map_coordinates(scan.voxels, (indices + shift).T, float, order=1, mode="nearest")
        return float(np.abs(values - stored).mean())

    own, *shifted = map(difference, (np.zeros(3), *np.eye(3), *-np.eye(3)))
    return own <= _MAX_DIFFERENCE * float(stored.std()) + 1e-3 and own <= min(shifted) + 1e-3

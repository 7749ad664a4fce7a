"""The `.npy` files that messages name. They are [k, j, i] as in Slicer, and the core uses [i, j, k]."""

from pathlib import Path

import numpy as np

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import explained_write_errors
from ShuffleMixerCore.worker.messages import VolumeFile
from ShuffleMixerCore.worker.warps import resampled


def load_volume(file: VolumeFile) -> Volume:
    return Volume(load_array(file), np.array(file.ijk_to_ras, float), file.name)


def load_array(file: VolumeFile) -> np.ndarray:
    try:
        voxels = np.load(file.path)
        indices = np.load(file.warp.path) if file.warp else np.zeros(0)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"The temporary copy of {file.name} is missing or cut off. Free disk space and try again."
        ) from error
    if file.warp:
        voxels = resampled(voxels, indices, file.warp.steps, file.warp.shape)
    return voxels.swapaxes(0, 2)


def save_array(array: np.ndarray, path: Path) -> str:
    """Writes an array [i, j, k] or [i, j, k, component], and returns the path as a message holds it."""
    with explained_write_errors(path):
        np.save(path, np.ascontiguousarray(array.swapaxes(0, 2)))
    return str(path)

"""Undoing what another tool's normalization did to a masked scan, whose background must be 0."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.stages import Normalization

_MIN_FACE_SHARE = 0.2  # of the voxels on the scan's six faces, for a value to count as background
_MAX_NEGATIVE_SHARE = 0.02  # interpolation leaves a few voxels of a plain scan below 0
_MAX_GAP = 0.25  # from the background to the darkest tissue, as a share of that to the median tissue
_MAX_PLAIN_GAP = 0.75  # over a background of 0; a masked organ need have no dark tissue
_DARKEST = 0.01  # where the darkest tissue is put, as a share of the median tissue


def with_expected_backgrounds(volumes: Mapping[str, Volume], card: ModelCard) -> dict[str, Volume]:
    """Resets the background to 0 where a model of masked scans normalizes a channel by its own values."""

    def resets(normalization: Normalization) -> bool:
        may_be_masked = card.expects.masked or normalization.method == "foreground_mean"
        return may_be_masked and normalization.is_relative()

    return {
        name: with_zero_background(volume) if resets(card.normalization_of(name)) else volume
        for name, volume in volumes.items()
    }


def with_zero_background(volume: Volume) -> Volume:
    """The scan with its background at 0 and its tissue above. A scan that is like that is not changed.

    Normalization takes away a scan's scale and offset. But 0 marks the background, and resampling blends it
    into the tissue's rim, so the step between the two must be that of the scans in training.
    """
    fills = _fill_values(volume.voxels)
    sample = volume.voxels[::3, ::3, ::3]
    tissue = sample[~np.isin(sample, fills)].astype(np.float64)
    if not fills or not tissue.size or not np.isfinite(tissue).all():
        return volume
    darkest, median = tissue.min(), np.median(tissue)
    if darkest == median:  # a uniform object gives no intensity scale
        return volume
    lowest = fills[0]
    is_above = (tissue < lowest).mean() <= _MAX_NEGATIVE_SHARE
    is_near = darkest - lowest <= _MAX_GAP * (median - lowest)
    if is_above and fills == [0] and darkest <= _MAX_PLAIN_GAP * median:
        return volume
    voxels = volume.voxels.astype(np.float64)
    if is_above and is_near:
        voxels -= lowest
    else:
        step = _DARKEST * (median - darkest)
        voxels = np.maximum(voxels - darkest, 0) + step
    for fill in fills:
        filled = volume.voxels == fill
        # Among whole numbers, tissue may have the same value by chance.
        is_shared = darkest < fill and float(median).is_integer()
        voxels[_reaching_a_face(filled) if is_shared else filled] = 0
    return replace(volume, voxels=voxels.astype(np.float32))


def _faces(voxels: np.ndarray) -> np.ndarray:
    return np.concatenate([np.moveaxis(voxels, axis, 0)[[0, -1]].ravel() for axis in range(3)])


def _fill_values(voxels: np.ndarray) -> list[float]:
    """The constant values around the anatomy, from the lowest."""
    values, counts = np.unique(_faces(voxels), return_counts=True)
    common = counts >= _MIN_FACE_SHARE * counts.sum()
    if counts[common].sum() < counts.sum() / 2 or not np.isfinite(values[common]).all():
        return []
    return list(values[common])


def _reaching_a_face(mask: np.ndarray) -> np.ndarray:
    pieces, _ = ndimage.label(mask)
    return mask & np.isin(pieces, np.unique(_faces(pieces)))

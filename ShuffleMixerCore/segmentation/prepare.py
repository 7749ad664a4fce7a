"""From scans to the network's input. Training and inference both call `prepare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.resampling import onto_grid, resize
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard, Normalization
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress

LARGEST_GRID = 200_000_000  # voxels at the model's spacing; a whole body at 1.5 mm has 150 million
LEAST_OVERLAP = 0.25  # of the first channel's content, which every other channel must cover
Z_SCORE_RANGE = (-5.0, 8.0)


@dataclass(frozen=True)
class Prepared:
    """`image` is float32 (channel, R, A, S). It spans the same box as `reference`, the first channel."""

    image: np.ndarray
    reference: Volume
    orientation: Orientation


def prepare(volumes: Mapping[str, Volume], card: ModelCard, progress: Progress = SILENT) -> Prepared:
    """Bring the channels onto one grid at the model's spacing, normalize them and turn them to RAS."""
    if missing := [channel.name for channel in card.channels if channel.name not in volumes]:
        raise InputError(f"The model {card.name} also needs {', '.join(missing)}. Give a volume for each.")
    reference = volumes[card.channels[0].name]
    orientation = Orientation.of(reference.affine)
    shape = _model_shape(reference, orientation, card)
    channels = []
    for index, channel in enumerate(card.channels):
        part = progress.part(index / len(card.channels), (index + 1) / len(card.channels))
        volume = volumes[channel.name]
        voxels = _aligned(volume, reference, card.normalization, part.part(0, 0.5))
        resized = resize(voxels, shape, partial(_scaled, volume.name, card.normalization), part.part(0.5, 1))
        channels.append(_z_score(resized) if card.normalization.method == "z-score" else resized)
    return Prepared(np.ascontiguousarray(orientation.to_ras(np.stack(channels))), reference, orientation)


def _model_shape(volume: Volume, orientation: Orientation, card: ModelCard) -> tuple[int, ...]:
    extent = volume.spacing * volume.voxels.shape
    # The small addition keeps exact halves from rounding either way with the file format's precision.
    shape = np.round(extent / np.array(card.spacing_mm)[np.argsort(orientation.axes)] + 1e-3)
    if shape.prod() > LARGEST_GRID or shape.min() < 1:
        size = " x ".join(f"{length:.4g}" for length in extent)
        raise InputError(
            f"{volume.name} measures {size} mm, which the model {card.name} cannot take. "
            "Check that its voxel size is in millimeters, or crop it."
        )
    return tuple(int(size) for size in shape)


def _aligned(
    volume: Volume, reference: Volume, normalization: Normalization, progress: Progress
) -> np.ndarray:
    if volume.shares_grid(reference):
        return volume.voxels
    air = normalization.low if normalization.method == "window" else 0
    voxels, covered = onto_grid(volume, reference, outside=air, progress=progress)
    content = reference.voxels > air
    share = (covered & content).sum() / max(content.sum(), 1)
    if share < LEAST_OVERLAP:
        raise InputError(
            f"{volume.name} covers only {share:.0%} of {reference.name}. "
            "Give volumes of the same patient, registered to each other."
        )
    if share < 0.95:
        progress.warn(f"{volume.name} covers only {share:.0%} of {reference.name}. Do not trust the rest.")
    return voxels


def _scaled(name: str, normalization: Normalization, block: np.ndarray) -> np.ndarray:
    values = block.astype(np.float32)
    if block.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"{name} has voxels that are NaN or infinite. Replace them with the value of air.")
    if normalization.method == "window":
        values -= normalization.low
        values /= normalization.high - normalization.low
        np.clip(values, 0, 1, out=values)
    return values


def _z_score(values: np.ndarray) -> np.ndarray:
    content = values != 0
    inside = values[content]
    if inside.size:
        standard = (inside - inside.mean(dtype=np.float64)) / (inside.std(dtype=np.float64) or 1)
        values[content] = np.clip(standard, *Z_SCORE_RANGE)
    return values

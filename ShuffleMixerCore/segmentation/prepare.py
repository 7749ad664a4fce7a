"""From scans to the network's input. Training and inference both call `prepare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.imaging.tensors import CPU, resized_onto, to_ras
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard, Normalization
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.publisher_grid import PublisherGrid

LARGEST_GRID = 200_000_000  # voxels at the model's spacing; a whole body at 1.5 mm has 150 million
LEAST_OVERLAP = 0.25  # of the first channel's content, which every other channel must cover
Z_SCORE_RANGE = (-5.0, 8.0)


@dataclass(frozen=True)
class Prepared:
    """`image` is float32 (channel, R, A, S). It spans the box of `reference`, the first channel given.

    For a model with a protocol it runs along the protocol's axes, and `back` has the matrices that lead from
    its grid to the reference's, along i, j and k.
    """

    image: Tensor
    reference: Volume
    orientation: Orientation
    back: Sequence[np.ndarray] | None = None


def lacking_channels(volumes: Mapping[str, Volume], card: ModelCard) -> str | None:
    missing = [channel.name for channel in card.channels if channel.name not in volumes]
    if len(missing) <= card.spares_a_channel:
        return None
    return (
        f"The model {card.name} also needs {', '.join(missing)}{', or all but one' * card.spares_a_channel}."
    )


def given_channels(volumes: Mapping[str, Volume], card: ModelCard) -> dict[str, Volume]:
    """In the card's order. Raises InputError when more are missing than the model can spare."""
    if problem := lacking_channels(volumes, card):
        raise InputError(f"{problem} Give a volume for each.")
    return {channel.name: volumes[channel.name] for channel in card.channels if channel.name in volumes}


def prepare(
    volumes: Mapping[str, Volume], card: ModelCard, progress: Progress = SILENT, place: torch.device = CPU
) -> Prepared:
    """Bring the channels onto one grid at the model's spacing, normalize them and turn them to RAS."""
    reference = next(iter(given_channels(volumes, card).values()))
    orientation = Orientation.of(reference.affine)
    shape = _model_shape(reference, orientation, card)
    grid = card.protocol and PublisherGrid.of(reference, card.spacing_mm, card.protocol)
    if grid:
        orientation, shape = grid.orientation, tuple(map(len, grid.there))
    image = torch.zeros(len(card.channels), *shape, device=place)
    for index, channel in enumerate(card.channels):
        if volume := volumes.get(channel.name):
            part = progress.part(index / len(card.channels), (index + 1) / len(card.channels))
            voxels = _aligned(volume, reference, card.normalization, part.part(0, 0.5))
            # The extremes are NaN if any voxel is.
            if (
                voxels.dtype.kind == "f"
                and not np.isfinite(np.array([voxels.min(), voxels.max()], np.float32)).all()
            ):
                raise InputError(
                    f"{volume.name} has voxels that are NaN or infinite. Replace them with the value of air."
                )
            if grid:
                values = grid.sample(voxels, place, part.part(0.5, 1))
                image[index] = _as_published(card.normalization, values, grid.interpolates)
                continue
            values = resized_onto(
                place, voxels, shape, partial(_scaled, card.normalization), part.part(0.5, 1)
            )
            image[index] = _z_score(values) if card.normalization.method == "z-score" else values
    return Prepared(to_ras(image, orientation), reference, orientation, grid.back if grid else None)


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


def _scaled(normalization: Normalization, values: Tensor) -> Tensor:
    if normalization.method == "window":
        values.sub_(normalization.low).div_(normalization.high - normalization.low).clamp_(0, 1)
    return values


def _as_published(normalization: Normalization, values: Tensor, interpolated: bool) -> Tensor:
    """After resampling, and without our limits on a z-score."""
    if normalization.method == "window":
        return _scaled(normalization, values)
    # Before min-max, a z-score only moves exact zeros to the mean, and MONAI's interpolation leaves few.
    if normalization.method == "z-score" or not interpolated:
        values = _z_score(values, (-np.inf, np.inf))
    if normalization.method == "min-max":
        low, high = map(float, values.aminmax())
        values = (values - low) * (2 / (high - low or 1)) - 1
    return values


def _z_score(values: Tensor, limits: tuple[float, float] = Z_SCORE_RANGE) -> Tensor:
    content = values != 0
    inside = values[content].double()
    if not len(inside):
        return values
    deviation, mean = map(float, torch.std_mean(inside, correction=0))
    return ((values - mean) / (deviation or 1)).clamp(*limits) * content

"""Running the network over a whole image, in batches of blended windows."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ShuffleMixerCore.imaging.resampling import bounding_box
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device, cpu_device, is_out_of_gpu_memory
from ShuffleMixerCore.runtime.errors import RunError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.tiling import Span, tiles, tiles_for

_CPU_BATCH_VOXELS = 250_000  # larger batches fall out of the processor's cache
_GPU_BATCH_VOXELS = 4_000_000
_LARGEST_BATCH = 32
_FOCUS_MARGIN = 2  # voxels that interpolation draws on


@dataclass(frozen=True)
class Scores:
    """`values` is float32 (class, R, A, S) and sums to 1 over the classes."""

    values: np.ndarray
    device: Device


def predict(
    model: Model,
    image: np.ndarray,
    device: Device,
    overlap: float,
    progress: Progress,
    focus: np.ndarray | None = None,
) -> Scores:
    """`image` is prepared, (channel, R, A, S). Where it is empty, all is background.

    `focus` is a box, as (2, 3) shares of the image's extent. Inside it the scores are those of a full run.
    Elsewhere the windows barely overlap, which still shows where each structure's main part lies.
    """
    content = np.asarray(image.any(axis=0))
    scores = np.zeros((len(model.card.labels) + 1, *content.shape), np.float32)
    scores[0] = 1
    if not content.any():
        return Scores(scores, device)
    box = bounding_box(content)
    wanted = None if focus is None else _voxel_range(focus, content.shape) - [part.start for part in box]
    batch = _batch_size(device, model.card.window)
    while True:
        try:
            scores[:, *box] = _blend(model, image[:, *box], device, overlap, wanted, batch, progress)
            return Scores(scores, device)
        except RuntimeError as error:
            if not (device.is_gpu and is_out_of_gpu_memory(error)):
                raise
        # Only out here has the error let go of the tensors of the failed attempt.
        if batch > 1:
            batch //= 2
            progress.warn(f"The GPU ran out of memory. Trying again with {batch} windows at a time.")
        else:
            device = cpu_device("the GPU ran out of memory")
            batch = _batch_size(device, model.card.window)
            model.network.cpu()
            progress.warn("The GPU ran out of memory. Going on with the CPU, which is slower.")
        torch.cuda.empty_cache()


def _voxel_range(focus: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.array([np.floor(focus[0] * shape) - _FOCUS_MARGIN, np.ceil(focus[1] * shape) + _FOCUS_MARGIN])


def _batch_size(device: Device, window: int) -> int:
    voxels = _GPU_BATCH_VOXELS if device.is_gpu else _CPU_BATCH_VOXELS
    return min(max(voxels // window**3, 1), _LARGEST_BATCH)


def _blend(
    model: Model,
    image: np.ndarray,
    device: Device,
    overlap: float,
    wanted: np.ndarray | None,
    batch: int,
    progress: Progress,
) -> np.ndarray:
    window, shape = model.card.window, image.shape[1:]
    margins = [(max(window - size, 0) // 2, (max(window - size, 0) + 1) // 2) for size in shape]
    image = np.pad(image, [(0, 0), *margins])
    if wanted is None:
        chosen = tiles(shape, window, overlap)
    else:
        start, stop = wanted + [before for before, _ in margins]
        chosen = tiles_for(list(map(slice, start, stop)), shape, window, overlap)
    network = model.network.to(device.place).eval()
    with torch.inference_mode():
        voxels = torch.from_numpy(image).to(device.place)
        blended = torch.zeros(len(model.card.labels) + 1, *image.shape[1:], device=device.place)
        filled = []
        for tile in chosen:
            if image[:, *_box(tile)].any():
                filled.append(tile)
            else:
                blended[0][_box(tile)] += _weights(tile, device)
        for first in range(0, len(filled), batch):
            progress.update(first / len(filled))
            group = filled[first : first + batch]
            with device.autocast():
                logits = network(torch.stack([voxels[:, *_box(tile)] for tile in group]))
            for tile, tile_logits in zip(group, logits, strict=True):
                scores = tile_logits.to(torch.float32, memory_format=torch.contiguous_format).softmax(dim=0)
                blended[:, *_box(tile)].addcmul_(scores, _weights(tile, device))
        if wanted is not None:
            blended /= blended.sum(dim=0)
        if not blended[0].isfinite().all():
            raise RunError(
                f"The model {model.card.name} computed NaN on the {device.describe()}. Try the CPU."
            )
    inside = [slice(before, before + size) for (before, _), size in zip(margins, shape, strict=True)]
    return blended[:, *inside].cpu().numpy()


def _box(tile: tuple[Span, ...]) -> tuple[slice, ...]:
    return tuple(span.place for span in tile)


def _weights(tile: tuple[Span, ...], device: Device) -> Tensor:
    right, anterior, superior = (torch.from_numpy(span.weights).to(device.place) for span in tile)
    return right[:, None, None] * anterior[:, None] * superior

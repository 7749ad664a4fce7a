"""What each quality shows the network. `best` averages the scores of several views of the scan."""

from dataclasses import dataclass

import numpy as np

from ShuffleMixerCore.imaging.resampling import resize
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.tiling import OVERLAPS, Quality
from ShuffleMixerCore.segmentation.windows import Scores, predict

_ZOOM = 1.12  # within the scaling of the default augmentation


@dataclass(frozen=True)
class _View:
    overlap: float = OVERLAPS["standard"]
    zoom: float = 1.0
    mirror: bool = False


def _views(card: ModelCard, quality: Quality) -> list[_View]:
    """The first is the scan as it is. Only a model that was trained on mirror images sees any."""
    if quality != "best":
        return [_View(OVERLAPS[quality])]
    if card.mirror:
        return [_View(zoom=zoom, mirror=mirror) for zoom in (1, _ZOOM) for mirror in (False, True)]
    return [_View(OVERLAPS["best"]), _View(zoom=_ZOOM)]


def score(
    model: Model,
    image: np.ndarray,
    device: Device,
    quality: Quality,
    progress: Progress,
    focus: np.ndarray | None = None,
) -> Scores:
    """The mean of `predict` over the quality's views."""
    views = _views(model.card, quality)
    work = np.cumsum([0, *((view.zoom / (1 - view.overlap)) ** 3 for view in views)])
    parts = [progress.part(*map(float, work[n : n + 2] / work[-1])) for n in range(len(views))]
    first = predict(model, image, device, views[0].overlap, parts[0], focus)
    total, device = first.values, first.device
    for view, part in zip(views[1:], parts[1:], strict=True):
        device = _add_view(total, view, model, image, device, part, focus)
    if len(views) > 1:
        total /= len(views)
    return Scores(total, device)


def _add_view(
    total: np.ndarray,
    view: _View,
    model: Model,
    image: np.ndarray,
    device: Device,
    progress: Progress,
    focus: np.ndarray | None,
) -> Device:
    """Returns the device that finished the work."""
    shape, labels = image.shape[1:], model.card.labels
    classes = list(range(len(total)))
    if focus is not None:
        focus = focus + np.array([[-1], [1]]) / shape  # resizing back draws on one more voxel
    if view.mirror:
        image, total = image[:, ::-1], total[:, ::-1]
        index = {label.value: n for n, label in enumerate(labels, 1)}
        classes = [0, *(index[label.partner or label.value] for label in labels)]
        if focus is not None:
            focus[:, 0] = 1 - focus[::-1, 0]
    zoomed = tuple(round(size * view.zoom) for size in shape)
    seen = np.stack([_resized(channel, zoomed) for channel in image])
    scores = predict(model, seen, device, view.overlap, progress, focus)
    for target, values in zip(classes, scores.values, strict=True):
        total[target] += _resized(values, shape)
    return scores.device


def _resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return values if values.shape == shape else resize(values.T, shape[::-1]).T

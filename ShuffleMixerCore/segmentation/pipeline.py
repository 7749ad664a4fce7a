"""The whole job: prepare, check, windows, restore."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ShuffleMixerCore.imaging.measures import count_values
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.checks import UnsuitableError, objections
from ShuffleMixerCore.segmentation.cleanup import remove_strays
from ShuffleMixerCore.segmentation.prepare import prepare
from ShuffleMixerCore.segmentation.region import select
from ShuffleMixerCore.segmentation.restore import restore_labels
from ShuffleMixerCore.segmentation.tiling import OVERLAPS, Quality
from ShuffleMixerCore.segmentation.uncertainty import least_certain_place, rate_labels
from ShuffleMixerCore.segmentation.windows import predict


@dataclass(frozen=True)
class Segmentation:
    """`labels` lies on the first channel's grid. `device` is the one that finished the work.

    `uncertainty` is uint8 from 0 to 100 on the same grid, and `least_certain` a place in RAS mm.
    Both are None unless asked for, and the place also when nothing is in doubt.
    """

    labels: Volume
    volumes_ml: dict[int, float]
    device: Device
    warnings: tuple[str, ...] = ()
    uncertainty: Volume | None = None
    least_certain: tuple[float, float, float] | None = None


def segment(
    volumes: Mapping[str, Volume],
    model: Model,
    device: Device,
    progress: Progress = SILENT,
    quality: Quality = "standard",
    force: bool = False,
    region: np.ndarray | None = None,
    uncertainty: bool = False,
) -> Segmentation:
    """`volumes` go by channel name. `force` turns an `UnsuitableError` into a warning.

    `region` is a 4 x 4 matrix that takes the cube -1..1 to RAS in mm. Outside it, all voxels are 0.
    """
    card = model.card
    card.require("segmentation")
    progress, warnings = _recording(progress)
    prepared = prepare(volumes, card, progress.part(0, 0.08, "Preparing the scan"))
    reference, values = prepared.reference, [label.value for label in card.labels]
    selection = None if region is None else select(region, reference)
    for objection in objections(volumes, card):
        if not force:
            raise UnsuitableError(objection)
        progress.warn(objection)
    focus = selection.focus if selection else None
    scores = predict(
        model, prepared.image, device, OVERLAPS[quality], progress.part(0.08, 0.9, "Segmenting"), focus
    )
    drawing = progress.part(0.9, 0.95 if uncertainty else 1, "Drawing the segments")
    drawing.update(0)
    background = scores.values[0].copy()
    remove_strays(scores.values, card)
    turned = prepared.orientation.from_ras(scores.values)
    voxels = restore_labels(turned, values, reference.voxels.shape, drawing)
    if selection:
        selection.crop(voxels)
    counts = count_values(voxels)
    if not counts.keys() - {0}:
        progress.warn(f"The model {card.name} found nothing. That does not show that nothing is there.")
    volumes_ml = {value: counts.get(value, 0) * reference.voxel_ml for value in values}
    result = Segmentation(Volume(voxels, reference.affine), volumes_ml, scores.device, tuple(warnings))
    if not uncertainty:
        return result
    scores.values[0] = background  # where a stray was removed, the network was not sure of background
    rated = Volume(rate_labels(turned, values, voxels, progress.part(0.95, 1, "Rating them")), reference.affine)
    if selection:
        selection.crop(rated.voxels)
    return replace(result, uncertainty=rated, least_certain=least_certain_place(rated, turned.shape[1:]))


def _recording(progress: Progress) -> tuple[Progress, list[str]]:
    """The same progress, and a list that collects its warnings."""
    warnings: list[str] = []

    def warn(message: str) -> None:
        warnings.append(message)
        progress.warn(message)

    return replace(progress, warn=warn), warnings

"""The whole job: prepare, windows, restore."""

from collections.abc import Mapping
from dataclasses import dataclass

from ShuffleMixerCore.imaging.measures import count_values
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.checks import objections
from ShuffleMixerCore.segmentation.cleanup import remove_strays
from ShuffleMixerCore.segmentation.prepare import prepare
from ShuffleMixerCore.segmentation.restore import restore_labels
from ShuffleMixerCore.segmentation.tiling import OVERLAPS, Quality
from ShuffleMixerCore.segmentation.windows import predict


@dataclass(frozen=True)
class Segmentation:
    """`labels` lies on the first channel's grid. `device` is the one that finished the work."""

    labels: Volume
    volumes_ml: dict[int, float]
    device: Device


def segment(
    volumes: Mapping[str, Volume],
    model: Model,
    device: Device,
    progress: Progress = SILENT,
    quality: Quality = "standard",
    force: bool = False,
) -> Segmentation:
    """`volumes` go by channel name. `force` turns the refusal of unsuitable input into a warning."""
    card = model.card
    prepared = prepare(volumes, card, progress.part(0, 0.08, "Preparing the scan"))
    for objection in objections(volumes, card):
        if not force:
            raise InputError(objection)
        progress.warn(objection)
    scores = predict(model, prepared.image, device, OVERLAPS[quality], progress.part(0.08, 0.9, "Segmenting"))
    drawing = progress.part(0.9, 1, "Drawing the segments")
    drawing.update(0)
    remove_strays(scores.values, card)
    reference, values = prepared.reference, [label.value for label in card.labels]
    voxels = restore_labels(
        prepared.orientation.from_ras(scores.values), values, reference.voxels.shape, drawing
    )
    counts = count_values(voxels)
    if not counts.keys() - {0}:
        progress.warn(f"The model {card.name} found nothing. That does not show that nothing is there.")
    volumes_ml = {value: counts.get(value, 0) * reference.voxel_ml for value in values}
    return Segmentation(Volume(voxels, reference.affine), volumes_ml, scores.device)

"""Finding the blood in a head CT with the model `hematoma`, and correcting that by a click."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ShuffleMixerCore.growth.outline import outline_bleed
from ShuffleMixerCore.imaging.morphology import TOUCHING, components_touching
from ShuffleMixerCore.models.cache import cached_model
from ShuffleMixerCore.models.library import BLEED_MODEL, find_model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError, UnsuitableError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.head import Head
from ShuffleMixerCore.segmentation.pipeline import segment

_BLOOD = 1  # the model's label
_REMEDY = "If you see a bleed, mark it by a point or a mask."


def find_blood(head: Head, device: Device, progress: Progress = SILENT) -> np.ndarray:
    """A mask on the CT's grid, without the edema. Raises InputError if there is none."""
    model = cached_model(find_model(BLEED_MODEL))
    try:
        result = segment({"ct": head.ct}, model, device, replace(progress, warn=SILENT.warn))
    except UnsuitableError as error:  # nothing here can force the run
        raise InputError(f"{error} {_REMEDY}") from error
    nothing = model.card.expects.found_nothing(model.card.name)
    for warning in result.warnings:
        if warning != nothing:
            progress.warn(warning)
    if not result.volumes_ml[_BLOOD]:
        raise InputError(f"Found no bleed in {head.ct.name}. This does not rule out a bleed. {_REMEDY}")
    return result.labels.voxels == _BLOOD


def toggled(head: Head, blood: np.ndarray, point: Sequence[float], progress: Progress = SILENT) -> np.ndarray:
    """Without the bleed that `point` lies in, or else with the one around it. `point` is in RAS mm."""
    voxel = np.round(np.linalg.inv(head.ct.affine)[:3] @ [*point, 1]).astype(int)
    if ((voxel >= 0) & (voxel < blood.shape)).all() and blood[*voxel]:
        click = np.zeros_like(blood)
        click[*voxel] = True
        return blood & ~components_touching(blood, click, TOUCHING)
    return blood | outline_bleed(head, point, progress)

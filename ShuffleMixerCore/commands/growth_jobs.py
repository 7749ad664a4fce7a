"""The worker's requests for the growth panel. Docs/architecture.md has their fields and files."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ShuffleMixerCore.growth.comparison import outcome_map, score_growth
from ShuffleMixerCore.growth.head import Head, examine_head
from ShuffleMixerCore.growth.hematoma import hematoma_on, mask_on
from ShuffleMixerCore.growth.outline import outline_bleed
from ShuffleMixerCore.growth.prediction import SCENARIOS, predict_growth
from ShuffleMixerCore.growth.registration import register
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import explained_write_errors
from ShuffleMixerCore.runtime.progress import SILENT, Progress

REQUESTS = ("outline", "growth", "compare")


def run(
    request: dict[str, Any], volumes: dict[str, Volume], load: Callable[[Path], Model], progress: Progress
) -> dict[str, Any]:
    started, folder = time.monotonic(), Path(request["output"])
    progress.part(0, 0, "Finding the skull").update(0)
    head = examine_head(volumes["ct"])
    if request["type"] == "outline":
        progress.part(0.5, 1, "Outlining the bleed").update(0)
        baseline = outline_bleed(head, request["point"], progress)
        _save(baseline.astype(np.uint8), folder / "baseline.npy")
        return {"baseline_ml": _ml(baseline, head)}
    model = load(find_model(request["model"]))
    model.card.require("growth")
    assert model.card.growth
    if request["type"] == "growth":
        result = _predict(head, volumes["mask"], model, request.get("device", "auto"), folder, progress)
    else:
        result = _compare(head, volumes, model.card.growth.dilation_mm, folder, progress)
    return result | {"caveat": model.card.growth.caveat(), "seconds": time.monotonic() - started}


def _predict(
    head: Head, mask: Volume, model: Model, device: str, folder: Path, progress: Progress
) -> dict[str, Any]:
    baseline = hematoma_on(head, mask, progress)
    prediction = predict_growth(head, baseline, model, choose_device(device), progress.part(0.1, 0.7))
    scenarios = {}
    for index, name in enumerate(SCENARIOS):
        progress.part(0.7, 1, "Making the scenarios").update(index / len(SCENARIOS))
        scenario = prediction.scenario(name)
        scenarios[name] = asdict(scenario.figures)
        _save(scenario.arrival(), folder / f"{name}-arrival.npy")
        _save(scenario.displacement_mm(), folder / f"{name}-displacement.npy")
        _save(scenario.ct(), folder / f"{name}-ct.npy")
    return {
        "device": prediction.device.describe(),
        "baseline_ml": _ml(baseline, head),
        "box": [[part.start, part.stop] for part in prediction.scene.box],
        "scenarios": scenarios,
    }


def _compare(
    head: Head, volumes: dict[str, Volume], dilation_mm: float, folder: Path, progress: Progress
) -> dict[str, Any]:
    baseline, predicted = (hematoma_on(head, volumes[name], SILENT) for name in ("mask", "predicted"))
    progress.part(0.1, 0.3, "Finding the follow-up's skull").update(0)
    later = examine_head(volumes["follow_up_ct"])
    later_mask = Volume(hematoma_on(later, volumes["follow_up_mask"], progress), later.ct.affine)
    registration = register(head, later, progress.part(0.3, 0.6, "Registering the follow-up"))
    if not registration.is_good:
        progress.warn(registration.complaint(head.ct.name, later.ct.name))
    true = mask_on(registration.moved(later_mask), head.ct)
    if not true.any():
        raise InputError(
            f"Once registered, the hematoma of {later.ct.name} lies outside {head.ct.name}. "
            "Check that both scans show the same head."
        )
    comparing = progress.part(0.6, 1, "Comparing")
    moved, _ = onto_grid(registration.moved(later.ct), head.ct, later.ct.voxels.min(), progress=comparing)
    _save(moved, folder / "follow-up-ct.npy")
    _save(outcome_map(baseline, predicted, true), folder / "comparison.npy")
    scores = score_growth(head, baseline, predicted | baseline, true, dilation_mm)
    return {
        "follow_up_ml": _ml(later_mask.voxels, later),
        "agreement": registration.agreement,
        "metrics": {name: asdict(own) for name, own in scores.items()},
    }


def _ml(mask: np.ndarray, head: Head) -> float:
    return int(np.count_nonzero(mask)) * head.ct.voxel_ml


def _save(array: np.ndarray, path: Path) -> None:
    """As [k, j, i], with any components last."""
    with explained_write_errors(path):
        np.save(path, np.ascontiguousarray(array.swapaxes(0, 2)))

"""Whether a model's uncertainty finds its errors, and how often ordinary scans are refused or warned of."""

import argparse
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from measuring import DATA
from scipy import ndimage

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import Model, load_model
from ShuffleMixerCore.runtime.device import Device, choose_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.segmentation.pipeline import Segmentation, segment
from ShuffleMixerCore.training.binding import Binding, bind
from ShuffleMixerCore.training.datasets.dataset import Case
from ShuffleMixerCore.training.datasets.discovery import find_dataset
from ShuffleMixerCore.training.splitting import split_cases

BAND_VOXELS = 2


def auroc(rated: np.ndarray, wrong: np.ndarray) -> float:
    """The chance that a wrong voxel is rated above a right one, with ties as half. Ratings are 0 to 100."""
    errors, others = (np.bincount(rated[chosen], minlength=101) / chosen.sum() for chosen in (wrong, ~wrong))
    return float(errors @ (others.cumsum() - others / 2))


def near_boundary(labels: np.ndarray) -> np.ndarray:
    size = 2 * BAND_VOXELS + 1
    return ndimage.maximum_filter(labels, size) != ndimage.minimum_filter(labels, size)


def ranking(result: Segmentation, true: np.ndarray) -> tuple[float, float]:
    """Over the whole scan, and near the boundaries of either mask."""
    assert result.uncertainty
    rated, wrong = result.uncertainty.voxels, result.labels.voxels != true
    band = near_boundary(true) | near_boundary(result.labels.voxels)
    return auroc(rated, wrong), auroc(rated[band], wrong[band])


def kind_of(message: str, volumes: Mapping[str, Volume]) -> str:
    """Its first words, without what differs from scan to scan."""
    for volume in volumes.values():
        message = message.replace(volume.name, "SCAN")
    return " ".join(re.sub(r"\d[\d.]*", "N", message).partition(":")[0].split()[:9])


def run_split(cases: Sequence[Case], binding: Binding, model: Model, device: Device, rate: bool) -> None:
    refused, warned, kinds, rankings = 0, 0, Counter[str](), []
    for case in cases:
        volumes, true = binding.load(case)
        try:
            result = segment(volumes, model, device, uncertainty=rate)
        except InputError as error:
            refused += 1
            print(f"  {case.name} is refused: {error}", flush=True)
            continue
        warned += bool(result.warnings)
        kinds.update({kind_of(warning, volumes) for warning in result.warnings})
        for warning in result.warnings:
            print(f"  {case.name}: {warning}", flush=True)
        if rate:
            rankings.append(ranking(result, true))
    print(f"  {len(cases)} scans, {refused} refused, {warned} with a warning")
    for kind, count in kinds.most_common():
        print(f"  {count:4} x {kind}")
    for where, own in zip(("whole scan", "near boundaries"), zip(*rankings, strict=True), strict=False):
        print(f"  AUROC, {where}: mean {fmean(own):.3f}, lowest {min(own):.3f}, of {len(own)} cases")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a built-in name or a model folder")
    parser.add_argument("--data", type=Path, help="default: the test data's folder of the model's name")
    parser.add_argument("--most", type=int, help="take only this many cases of each split")
    options = parser.parse_args()
    model, device = load_model(find_model(options.model)), choose_device()
    dataset = find_dataset(options.data or DATA / model.card.name)
    binding, (training, validation) = bind(dataset, model.card), split_cases(dataset)
    for split, names in (("validation", validation), ("training", training)):
        print(f"{model.card.name}, {split} cases", flush=True)
        cases = [case for case in dataset.cases if case.name in names][: options.most]
        run_split(cases, binding, model, device, rate=split == "validation")


if __name__ == "__main__":
    main()

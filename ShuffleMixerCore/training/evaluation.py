"""Scoring a model on labeled cases, each on its own grid, through the same path as a user's scan."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ShuffleMixerCore.imaging.overlap import EMPTY_MASKS, Overlap, compare_masks
from ShuffleMixerCore.imaging.preview import write_preview
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Region
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import check_writable, explained_write_errors
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.runtime.records import write_json
from ShuffleMixerCore.runtime.tables import write_csv
from ShuffleMixerCore.segmentation.pipeline import segment
from ShuffleMixerCore.training.binding import Binding
from ShuffleMixerCore.training.datasets.dataset import Case

FORMAT_VERSION = 1
_REPORT_FILE, _CASES_FILE, _SUMMARY_FILE = "metrics.json", "cases.csv", "summary.csv"
METRICS = tuple(field.name for field in fields(Overlap))
_WORST_CASES = 3

Means = dict[str, float | None]  # by metric


@dataclass(frozen=True)
class Evaluation:
    """`targets` holds each label's or region's means over the cases, and `mean` the means of those."""

    cases: dict[str, dict[str, Overlap]]
    targets: dict[str, Means]
    mean: Means


@dataclass(frozen=True)
class _Shown:
    name: str
    dice: float
    scan: Volume
    maps: dict[str, np.ndarray]


def check_score_folder(folder: Path, data: Path) -> None:
    """Earlier scores may be replaced, but not a user's own files of the same names."""
    check_writable(folder / _REPORT_FILE)
    present = [
        folder / name for name in (_CASES_FILE, _SUMMARY_FILE, _REPORT_FILE) if (folder / name).exists()
    ]
    if present and (len(present) < 3 or any(map(data.samefile, present))):
        raise InputError(f"The scores would replace {present[0]}. Choose another folder for the output.")


def evaluate(
    model: Model,
    binding: Binding,
    cases: Sequence[Case],
    split: str,
    device: Device,
    folder: Path,
    progress: Progress,
) -> Evaluation:
    """Score, and write tables and pictures into `folder`. `split` says in words what the cases are."""
    targets = _scored_targets(binding, progress)
    scores: dict[str, dict[str, Overlap]] = {}
    worst: list[_Shown] = []
    for index, case in enumerate(cases):
        volumes, true = binding.load(case)
        part = Progress(
            lambda fraction, _: progress.update(fraction),
            lambda message, name=case.name: progress.warn(f"{name}: {message}"),  # type: ignore[misc]
        ).part(index / len(cases), (index + 1) / len(cases))
        predicted = segment(volumes, model, device, part, force=True).labels
        scores[case.name] = {
            target.name: compare_masks(_mask(predicted.voxels, target), _mask(true, target), predicted.affine)
            for target in targets
        }
        dice = _means([asdict(overlap) for overlap in scores[case.name].values()])["dice"]
        if dice is not None:
            scan = [volume for volume in volumes.values() if volume.shares_grid(predicted)][-1]
            shown = _Shown(case.name, dice, scan, {"Model": predicted.voxels, "Truth": true})
            worst = sorted([*worst, shown], key=lambda item: item.dice)[:_WORST_CASES]
    means = {t.name: _means([asdict(case[t.name]) for case in scores.values()]) for t in targets}
    evaluation = Evaluation(scores, means, _means(list(means.values())))
    _write_pictures(worst, model, folder)
    _write_tables(evaluation, model.card.name, split, folder)
    return evaluation


def _scored_targets(binding: Binding, progress: Progress) -> list[Region]:
    """A label that the data does not have is unknown there, not absent."""
    labeled, everything = set(binding.values.values()), binding.card.targets()
    targets = [target for target in everything if labeled.issuperset(target.values)]
    if unscored := ", ".join(target.name for target in everything if target not in targets):
        message = f"{binding.dataset.source} has no labels for {unscored}"
        if not targets:
            raise InputError(f"{message}. Name its labels as the model does.")
        progress.warn(f"{message}, which are not scored.")
    return targets


def _mask(labels: np.ndarray, target: Region) -> np.ndarray:
    mask = labels == target.values[0]
    for value in target.values[1:]:
        mask |= labels == value
    return mask


def _means(rows: Sequence[Means]) -> Means:
    defined = {metric: [value for row in rows if (value := row[metric]) is not None] for metric in METRICS}
    return {metric: fmean(values) if values else None for metric, values in defined.items()}


def _write_pictures(worst: list[_Shown], model: Model, folder: Path) -> None:
    with explained_write_errors(folder):
        for rank in range(len(worst), _WORST_CASES):
            (folder / f"worst-{rank + 1}.png").unlink(missing_ok=True)
    card = model.card
    for rank, shown in enumerate(worst, 1):
        title, path = f"{shown.name}: mean Dice {shown.dice:.3f}", folder / f"worst-{rank}.png"
        write_preview(shown.scan, shown.maps, card.labels, card.normalization.gray_range(), title, path)


def _write_tables(evaluation: Evaluation, model_name: str, split: str, folder: Path) -> None:
    rows: list[dict[str, Any]] = [
        {"case": case, "target": target, **asdict(overlap)}
        for case, overlaps in evaluation.cases.items()
        for target, overlap in overlaps.items()
    ]
    write_csv(folder / _CASES_FILE, rows)
    summary = [*evaluation.targets.items(), ("mean", evaluation.mean)]
    write_csv(folder / _SUMMARY_FILE, [{"target": name, **means} for name, means in summary])
    about = {
        "format_version": FORMAT_VERSION,
        "model": model_name,
        "split": split,
        "empty_masks": EMPTY_MASKS,
    }
    write_json(folder / _REPORT_FILE, about | asdict(evaluation))

"""Scoring a model on labeled cases, each on its own grid, through the same path as a user's scan."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np

from ShuffleMixerCore.evaluation.metrics import EMPTY_MASKS, Overlap, compare_masks
from ShuffleMixerCore.evaluation.score_files import Means, WorstCases, means, write_scores
from ShuffleMixerCore.files.preview import write_preview
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard, Region
from ShuffleMixerCore.models.volumetry import merges
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.preprocessing.model_stages import NoTargetError
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.checks.sequences import without_blanks
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.pipeline import segment
from ShuffleMixerCore.training.data.binding import Binding
from ShuffleMixerCore.training.data.dataset import Case

_BLANK: Means = dict.fromkeys(field.name for field in fields(Overlap))  # the mean of nothing


@dataclass(frozen=True)
class Evaluation:
    """`targets` holds each label's or region's means over the cases, and `mean` the means of those."""

    cases: dict[str, dict[str, Means]]
    targets: dict[str, Means]
    mean: Means

    def dice(self) -> dict[str, float]:
        return {name: dice for name, own in self.targets.items() if (dice := own["dice"]) is not None}


def evaluate(
    model: Model,
    cases: Sequence[tuple[Case, Binding]],
    split: str,
    device: Device,
    folder: Path,
    progress: Progress,
    without: str | None = None,
) -> Evaluation:
    """Score, and write tables and pictures into `folder`. `split` says in words what the cases are.

    `without` is a channel to withhold from the model.
    """
    _warn_of_unscored([binding for _, binding in cases], progress)
    scores: dict[str, dict[str, Means]] = {}
    worst = WorstCases()
    for index, (case, binding) in enumerate(cases):
        volumes, true = binding.load(case)
        truth = Volume(true, next(iter(volumes.values())).affine)
        volumes = {name: volume for name, volume in volumes.items() if name != without}
        part = Progress(
            lambda fraction, _: progress.update(fraction),
            lambda message, name=case.name: progress.warn(f"{name}: {message}"),  # type: ignore[misc]
        ).part(index / len(cases), (index + 1) / len(cases))
        predicted = predicted_labels(volumes, model, device, part)
        if not truth.shares_grid(predicted):
            true = onto_grid(truth, predicted, outside=0, order=0)[0].astype(true.dtype)
        drawn = predicted.voxels * (true != binding.ignored) if binding.ignored else predicted.voxels
        merged = merges(model.card, without_blanks(volumes)).items()
        scores[case.name] = {
            target.name: asdict(
                compare_masks(_mask(drawn, target.values), _mask(true, own), predicted.affine)
            )
            for target, own in _scored_targets(binding).items()
            if all((value in target.values) == (into in target.values) for value, into in merged)
        }
        if (dice := means([_BLANK, *scores[case.name].values()])["dice"]) is not None:
            scan = [volume for volume in volumes.values() if volume.shares_grid(predicted)][-1]
            maps = {"Model": predicted.voxels, "Truth": _as_labels(true, binding)}
            title = f"{case.name}: mean Dice {dice:.3f}"
            gray_range = model.card.normalization.intensity_window()
            worst.consider(dice, partial(write_preview, scan, maps, model.card.labels, gray_range, title))
    by_target = target_means(scores.values(), model.card)
    evaluation = Evaluation(scores, by_target, means([_BLANK, *by_target.values()]))
    worst.write(folder)
    about = {"model": model.card.name, "split": split, "empty_masks": EMPTY_MASKS}
    write_scores(folder, "target", scores, {**by_target, "mean": evaluation.mean}, about | asdict(evaluation))
    return evaluation


def target_means(cases: Collection[dict[str, Means]], card: ModelCard) -> dict[str, Means]:
    """Each target's means over the cases that label it."""
    found = {t.name: [case[t.name] for case in cases if t.name in case] for t in card.targets()}
    return {name: means(own) for name, own in found.items() if own}


def _as_labels(truth: np.ndarray, binding: Binding) -> np.ndarray:
    """For a picture: a partial label takes the color of its first candidate."""
    candidates = binding.candidates()
    table = np.zeros(max(candidates) + 1, truth.dtype)
    table[list(candidates)] = [min(own) for own in candidates.values()]
    return table[truth]


def require_targets(bindings: Sequence[Binding]) -> None:
    """Raises InputError if none of the data labels anything that the model is scored on."""
    targets = bindings[0].card.targets()
    if not any(binding.truth_values(target) for binding in bindings for target in targets):
        raise InputError(
            f"{bindings[0].dataset.source} has no labels for {', '.join(each.name for each in targets)}. "
            "Name its labels as the model does."
        )


def _scored_targets(binding: Binding) -> dict[Region, list[int]]:
    """With their values in the truth. A label that the data does not have is unknown there, not absent."""
    return {target: values for target in binding.card.targets() if (values := binding.truth_values(target))}


def _warn_of_unscored(bindings: Sequence[Binding], progress: Progress) -> None:
    for source in dict.fromkeys(binding.dataset.source for binding in bindings):
        scored = {
            target for each in bindings if each.dataset.source == source for target in _scored_targets(each)
        }
        if unscored := ", ".join(each.name for each in bindings[0].card.targets() if each not in scored):
            progress.warn(f"{source} has no labels for {unscored}, which are not scored.")


def predicted_labels(volumes: dict[str, Volume], model: Model, device: Device, progress: Progress) -> Volume:
    try:
        return segment(volumes, model, device, progress, SegmentOptions(force=True)).labels
    except NoTargetError as error:
        progress.warn(f"{error} It is scored as an empty mask.")
        first = next(iter(volumes.values()))
        return first.with_voxels(np.zeros(first.voxels.shape, np.uint8))


def _mask(labels: np.ndarray, values: Sequence[int]) -> np.ndarray:
    mask = labels == values[0]
    for value in values[1:]:
        mask |= labels == value
    return mask

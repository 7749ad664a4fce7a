"""Scoring the starting model beside the fine-tuned one, on the cases that the run held out."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from ShuffleMixerCore.evaluation.metrics import dice
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.label_names import match_labels
from ShuffleMixerCore.models.volumetry import merges
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.training.data.binding import Binding
from ShuffleMixerCore.training.data.dataset import Case
from ShuffleMixerCore.training.segmentation.scoring import predicted_labels
from ShuffleMixerCore.training.side_by_side import Row


def before_and_after(
    old: Model, new: Model, cases: Sequence[tuple[Case, Binding]], device: Device, progress: Progress
) -> tuple[Row, ...]:
    """One row for each of the new model's targets. Both models take the same channels."""
    renamed = {match.value: value for value, match in match_labels(new.card.labels, old.card.labels).items()}
    table = np.zeros(max(label.value for label in old.card.labels) + 1, np.uint16)
    table[list(renamed)] = list(renamed.values())
    silent = Progress(lambda fraction, _: progress.update(fraction))  # scoring gives the cases' warnings
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    for index, (case, binding) in enumerate(cases):
        volumes, true = binding.load(case)
        quiet = silent.part(index / len(cases), index / len(cases))
        earlier, later = (predicted_labels(volumes, model, device, quiet) for model in (old, new))
        truth = Volume(true, next(iter(volumes.values())).affine)
        if not truth.shares_grid(later):
            true = onto_grid(truth, later, outside=0, order=0)[0]
        known = true != binding.ignored if binding.ignored else np.ones(true.shape, bool)
        before, after, true = table[earlier.voxels][known], later.voxels[known], true[known]
        merged = merges(new.card, volumes).items()
        for target in new.card.targets():
            if any((value in target.values) != (into in target.values) for value, into in merged):
                continue
            masks = {"after": np.isin(after, target.values)}
            if set(target.values) & set(renamed.values()):
                masks["before"] = np.isin(before, target.values)
            found: dict[str, float | None] = {}
            if values := binding.truth_values(target):
                found = {name: dice(mask, np.isin(true, values)) for name, mask in masks.items()}
                # Where both are empty the model is right. That must count if the other one is wrong there.
                if any(score is not None for score in found.values()):
                    found = {name: 1.0 if score is None else score for name, score in found.items()}
            elif "before" in masks:
                found = {"agreement": dice(masks["before"], masks["after"])}
            for name, score in found.items():
                if score is not None:
                    scores[target.name, name].append(score)

    def mean(target: str, name: str) -> float | None:
        return round(fmean(own), 4) if (own := scores[target, name]) else None

    return tuple(
        Row(
            name,
            mean(name, "before"),
            mean(name, "after"),
            len(scores[name, "after"]),
            mean(name, "agreement"),
        )
        for name in (target.name for target in new.card.targets())
    )

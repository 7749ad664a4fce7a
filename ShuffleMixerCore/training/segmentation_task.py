"""Training and scoring on labeled cases."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.channels import words
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.tiling import OVERLAPS, tiles
from ShuffleMixerCore.training.binding import bind
from ShuffleMixerCore.training.cache import fill_cache
from ShuffleMixerCore.training.cached_case import CachedCase
from ShuffleMixerCore.training.datasets.dataset import Case, Dataset
from ShuffleMixerCore.training.datasets.loading import FaultsError
from ShuffleMixerCore.training.evaluation import evaluate
from ShuffleMixerCore.training.planning import derive_plan, for_fine_tuning
from ShuffleMixerCore.training.splitting import split_cases
from ShuffleMixerCore.training.suitability import check_for_training, for_scoring
from ShuffleMixerCore.training.survey import CaseFacts, survey
from ShuffleMixerCore.training.task import Draft, Scores

_READINGS_PER_SCORING = 4  # a case's resampling and metrics take about this many times its first reading


class SegmentationTask:
    def __init__(self, dataset: Dataset) -> None:
        self.source, self.splits = dataset.source, {case.name: case.split for case in dataset.cases}
        self._dataset = dataset
        self._facts: dict[str, CaseFacts] = {}
        self._trains = False

    def check_model(self, card: ModelCard) -> None:
        if card.growth:
            raise InputError(
                f"The model {card.name} previews growth, but {self.source} holds no pairs. Give a CSV file "
                "with the columns baseline ct, baseline mask, follow-up ct and follow-up mask."
            )

    def draft(self, architecture: str, start: ModelCard | None, device: Device, progress: Progress) -> Draft:
        self._facts = survey(self._dataset, progress)
        training, validation = split_cases(self._dataset)
        known = [self._facts[name] for name in training]
        if not any(case.labeled_range for case in known):
            raise InputError(
                f"No training case in {self.source} has a labeled voxel. Add labeled training cases."
            )
        plan = derive_plan(self._dataset, known, device, architecture)
        return Draft(for_fine_tuning(plan, start, self._dataset) if start else plan, training, validation)

    def approve(self, draft: Draft, progress: Progress) -> tuple[float, int]:
        card, held_out = draft.plan.model, [self._facts[name] for name in draft.validation]
        check_for_training(bind(self._dataset, card), self._facts, draft.training, progress)
        shapes = [np.ceil(case.extent / card.spacing_mm).astype(int) for case in held_out]
        rounds = 1 + len(_spared(card))
        return (
            rounds * _READINGS_PER_SCORING * sum(case.reading_seconds for case in held_out),
            rounds * sum(len(tiles(list(shape), card.window, OVERLAPS["standard"])) for shape in shapes),
        )

    def cached(
        self, card: ModelCard, names: Sequence[str], folder: Path, progress: Progress
    ) -> list[CachedCase]:
        if self._dataset.faults:
            raise FaultsError(list(self._dataset.faults))
        self._trains = True
        return fill_cache(self._named(names), bind(self._dataset, card), folder, progress)

    def score(
        self, model: Model, names: Sequence[str], split: str, device: Device, folder: Path, progress: Progress
    ) -> Scores:
        cases = self._named(names)
        if self._trains:  # then the cases are checked, and the model knows the data's labels
            binding = bind(self._dataset, model.card)
        else:
            facts = survey(
                replace(self._dataset, cases=tuple(cases)), progress.part(0, 0.1, "Checking the cases")
            )
            binding, progress = (
                for_scoring(bind(self._dataset, model.card), facts, progress),
                progress.part(0.1, 1),
            )
        spared = _spared(model.card)
        parts = [
            progress.part(n / (len(spared) + 1), (n + 1) / (len(spared) + 1)) for n in range(len(spared) + 1)
        ]
        whole = evaluate(model, binding, cases, split, device, folder, parts[0])
        without = {
            name: evaluate(
                model,
                binding,
                cases,
                split,
                device,
                folder / f"without-{'-'.join(words(name))}",
                replace(parts[n], warn=SILENT.warn),
                name,
            ).dice()
            for n, name in enumerate(spared, 1)
        }
        return Scores({**whole.targets, "mean": whole.mean}, whole.dice(), split, without)

    def _named(self, names: Sequence[str]) -> list[Case]:
        cases = {case.name: case for case in self._dataset.cases}
        return [cases[name] for name in names]


def _spared(card: ModelCard) -> list[str]:
    """The channels without each of which the model is scored once more."""
    return [channel.name for channel in card.channels if card.spares_a_channel]

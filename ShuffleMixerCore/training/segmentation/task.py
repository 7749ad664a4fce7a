"""Training and scoring on labeled cases."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ShuffleMixerCore.evaluation.score_files import FILE_NAMES, without_folder
from ShuffleMixerCore.inference.tiling import count_patches
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.label_names import match_labels
from ShuffleMixerCore.models.stage_models import spared_channels
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.training.data.binding import Binding, bind, bind_channels
from ShuffleMixerCore.training.data.cache import fill_cache, is_filled
from ShuffleMixerCore.training.data.cached_case import CachedCase
from ShuffleMixerCore.training.data.dataset import Case, Dataset, Split
from ShuffleMixerCore.training.data.joining import joined, set_names
from ShuffleMixerCore.training.data.loading import FaultsError
from ShuffleMixerCore.training.data.splitting import patients_of, split_sets
from ShuffleMixerCore.training.data.suitability import check_for_training, for_scoring, require_every_label
from ShuffleMixerCore.training.data.survey import CaseFacts, survey
from ShuffleMixerCore.training.planning.automatic import derive_plan, for_missing_channels
from ShuffleMixerCore.training.planning.fine_tuning import for_fine_tuning, for_keeping_labels
from ShuffleMixerCore.training.segmentation.before_and_after import before_and_after
from ShuffleMixerCore.training.segmentation.learning import SegmentationLearning
from ShuffleMixerCore.training.segmentation.scoring import evaluate, require_targets, target_means
from ShuffleMixerCore.training.side_by_side import SideBySide
from ShuffleMixerCore.training.task import Draft, Scores

_READINGS_PER_SCORING = 4  # a case's resampling and metrics take about this many times its first reading


class SegmentationTask:
    learning = SegmentationLearning()
    score_files = FILE_NAMES

    def __init__(self, datasets: Sequence[Dataset], keeps_labels: bool = False) -> None:
        """`keeps_labels` makes a plan with all labels of the model to start from."""
        self._keeps_labels = keeps_labels
        self.source, self.sources = datasets[0].source, [dataset.source for dataset in datasets]
        self.splits = {case.name: case.split for dataset in datasets for case in dataset.cases}
        self.patients = {name: own for dataset in datasets for name, own in patients_of(dataset).items()}
        self._datasets = list(datasets)
        self._facts: dict[str, CaseFacts] = {}
        self._trains = False

    @property
    def digests(self) -> dict[str, str]:
        return {name: case.digest for name, case in self._facts.items()}

    def check_model(self, card: ModelCard) -> None:
        if card.growth:
            raise InputError(
                f"The model {card.name} previews growth, but {self.source} holds no pairs. Give a CSV file "
                "with the columns baseline ct, baseline mask, follow-up ct and follow-up mask."
            )
        for dataset in self._datasets:
            bind_channels(dataset, card)

    def draft(self, architecture: str, start: ModelCard | None, device: Device, progress: Progress) -> Draft:
        self._facts = survey(self._datasets, progress)
        training, validation = split_sets(self._datasets, progress)
        whole = joined(self._datasets, start, self._keeps_labels)
        self._require_labels(training)
        known, channels = [], []
        for dataset in self._datasets:
            values = {
                value: match.value for value, match in match_labels(dataset.labels, whole.labels).items()
            }
            for case in (each for each in dataset.cases if each.name in training):
                facts, every = self._facts[case.name], [label.value for label in whole.labels]
                own = {old: new for old, new in values.items() if case.checked is None or old in case.checked}
                known.append(facts.renumbered(own, every) if dataset.labels else facts)
                channels.append(dataset.channels_of(case))
        plan = for_missing_channels(derive_plan(whole, known, device, architecture), channels)
        if start:
            plan = (for_keeping_labels if self._keeps_labels else for_fine_tuning)(plan, start, known)
        return Draft(plan, training, validation)

    def check_cases(self, draft: Draft, progress: Progress) -> None:
        splits: dict[str, Split] = dict.fromkeys(draft.training, "training")
        splits.update(dict.fromkeys(draft.validation, "validation"))
        self._datasets = [
            replace(dataset, cases=tuple(replace(case, split=splits[case.name]) for case in dataset.cases))
            for dataset in self._only(splits)
        ]
        self._facts = survey(self._datasets, progress)
        self._require_labels(draft.training)

    def _require_labels(self, training: Sequence[str]) -> None:
        """Raises InputError unless there is something to learn."""
        if not any(self._facts[name].labeled_range for name in training):
            raise InputError(
                f"No training case in {self.source} has a labeled voxel. Add labeled training cases."
            )

    def approve(self, draft: Draft, progress: Progress) -> tuple[float, int]:
        card, held_out = draft.plan.model, [self._facts[name] for name in draft.validation]
        if len(weights := draft.plan.optimization.set_weights) not in (0, len(self._datasets)):
            raise InputError(
                f"The plan has {len(weights)} set_weights for {len(self._datasets)} data sets. "
                "Give one for each --data, or none."
            )
        bindings, distills = (
            [bind(each, card) for each in self._datasets],
            draft.plan.optimization.distillation,
        )
        if not distills:
            require_every_label(bindings)
        check_for_training(bindings, self._facts, draft.training, progress)
        shapes = [np.ceil(case.extent / card.spacing_mm).astype(int) for case in held_out]
        rounds = 1 + len(spared_channels(card)) + 2 * bool(distills)
        return (
            rounds * _READINGS_PER_SCORING * sum(case.reading_seconds for case in held_out),
            rounds * sum(count_patches(shape.tolist(), card.inference) for shape in shapes),
        )

    def is_cached(self, card: ModelCard, names: Sequence[str], folder: Path) -> bool:
        return is_filled(_bound(names, [bind(each, card) for each in self._datasets]), folder)

    def cached(
        self, card: ModelCard, names: Sequence[str], folder: Path, device: Device, progress: Progress
    ) -> list[CachedCase]:
        if faults := [fault for dataset in self._datasets for fault in dataset.faults]:
            raise FaultsError(faults)
        self._trains = True
        cases = _bound(names, [bind(each, card) for each in self._datasets])
        return [
            replace(cached, set_index=self._datasets.index(binding.dataset))
            for cached, (_, binding) in zip(fill_cache(cases, folder, device, progress), cases, strict=True)
        ]

    def score(
        self, model: Model, names: Sequence[str], split: str, device: Device, folder: Path, progress: Progress
    ) -> Scores:
        datasets = self._only(names)
        bindings = [bind(dataset, model.card) for dataset in datasets if dataset.cases]
        if not self._trains:  # or else the cases are checked, and the model knows the data's labels
            facts = survey(datasets, progress.part(0, 0.1, "Checking the cases"))
            bindings, progress = (
                [for_scoring(each, facts, progress) for each in bindings],
                progress.part(0.1, 1),
            )
            require_targets(bindings)
        cases = _bound(names, bindings)
        sparing = {name: own for name in spared_channels(model.card) if (own := _can_spare(cases, name))}
        parts = [
            progress.part(n / (len(sparing) + 1), (n + 1) / (len(sparing) + 1))
            for n in range(len(sparing) + 1)
        ]
        whole = evaluate(model, cases, split, device, folder, parts[0])
        without = {
            name: evaluate(
                model, own, split, device, without_folder(folder, name), replace(part, warn=SILENT.warn), name
            ).dice()
            for (name, own), part in zip(sparing.items(), parts[1:], strict=True)
        }
        rows = {**whole.targets, "mean": whole.mean}
        if len(datasets) > 1:
            for title, dataset in zip(set_names(datasets), datasets, strict=True):
                by_target = target_means([whole.cases[case.name] for case in dataset.cases], model.card)
                rows |= {f"{title}: {target}": means for target, means in by_target.items()}
        return Scores(rows, whole.dice(), split, without)

    def side_by_side(
        self, old: Model, new: Model, names: Sequence[str], device: Device, progress: Progress
    ) -> SideBySide:
        cases = _bound(names, [bind(dataset, new.card) for dataset in self._only(names) if dataset.cases])
        rows = before_and_after(old, new, cases, device, progress)
        return SideBySide(patients=len({self.patients[name] for name in names}), rows=rows)

    def _only(self, names: Collection[str]) -> list[Dataset]:
        return [
            replace(dataset, cases=tuple(case for case in dataset.cases if case.name in names))
            for dataset in self._datasets
        ]


def _bound(names: Sequence[str], bindings: Sequence[Binding]) -> list[tuple[Case, Binding]]:
    cases = {
        case.name: (case, binding.for_case(case)) for binding in bindings for case in binding.dataset.cases
    }
    return [cases[name] for name in names]


def _can_spare(cases: Sequence[tuple[Case, Binding]], channel: str) -> list[tuple[Case, Binding]]:
    """The cases that have the channel, and enough others."""
    return [
        (case, binding)
        for case, binding in cases
        if channel in (given := binding.channels_of(case)) and binding.card.runs_on(given.keys() - {channel})
    ]

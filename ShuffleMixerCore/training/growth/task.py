"""Training and scoring on pairs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ShuffleMixerCore.evaluation.score_files import FILE_NAMES
from ShuffleMixerCore.files.reading import files_of
from ShuffleMixerCore.growth.registration import Registration
from ShuffleMixerCore.growth.roi import find_roi
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.runtime.tables import write_csv
from ShuffleMixerCore.training.data.cached_case import CachedCase, entry_name, fill_entries
from ShuffleMixerCore.training.data.splitting import split_names
from ShuffleMixerCore.training.growth.learning import GrowthLearning
from ShuffleMixerCore.training.growth.loading import LoadedPair, load_pair
from ShuffleMixerCore.training.growth.planning import derive_growth_plan, for_fine_tuning
from ShuffleMixerCore.training.growth.scoring import Dilation, evaluate_growth
from ShuffleMixerCore.training.growth.survey import PairFacts, fitted_dilation, survey_pairs, survey_rows
from ShuffleMixerCore.training.growth.table import PairTable
from ShuffleMixerCore.training.run_files import PAIRS_FILE
from ShuffleMixerCore.training.task import Draft, Scores

_LAYOUT_VERSION = 1
_READINGS_PER_SCORING = 3
_PATCHES_PER_PAIR = 27
_FINEST_SPACING_MM = 0.25


class GrowthTask:
    learning = GrowthLearning()
    score_files = (*FILE_NAMES, PAIRS_FILE)

    def __init__(self, table: PairTable) -> None:
        self.source, self.sources = table.source, [table.source]
        self.splits = {pair.name: pair.split for pair in table.pairs}
        self.patients = {pair.name: pair.patient for pair in table.pairs}
        self._pairs = {pair.name: pair for pair in table.pairs}
        self._names_patients = table.names_patients
        self._facts: dict[str, PairFacts] = {}
        self._trains = False

    @property
    def digests(self) -> dict[str, str]:
        return {name: pair.digest for name, pair in self._facts.items()}

    def check_model(self, card: ModelCard) -> None:
        if not card.growth:
            raise InputError(
                f"{self.source} lists hematoma pairs, but the model {card.name} segments. "
                "Choose a growth model."
            )
        if (
            len(set(card.spacing_mm)) > 1
            or len(card.channels) != 2
            or not card.normalization.intensity_window()
        ):
            raise InputError(
                f"The growth model {card.name} needs one spacing on all axes, two channels and a window of "
                "intensities. Correct the recipe."
            )

    def draft(self, architecture: str, start: ModelCard | None, device: Device, progress: Progress) -> Draft:
        if not self._names_patients:
            progress.warn(
                f"{self.source} has no column patient. If a patient has several pairs, add one: "
                "otherwise they may both train and validate, which flatters the scores."
            )
        usable = self._usable([name for name, split in self.splits.items() if split != "test"], progress)
        pairs = [self._pairs[name] for name in usable]
        _, held_out = split_names({pair.patient: pair.split for pair in pairs})
        training = tuple(pair.name for pair in pairs if pair.patient not in held_out)
        if not training:
            raise InputError(f"{self.source} has no usable pair for training. Add one.")
        simulated = any(self._pairs[name].simulated for name in training)
        plan = derive_growth_plan([self._facts[name] for name in training], simulated, device, architecture)
        validation = tuple(pair.name for pair in pairs if pair.patient in held_out)
        return Draft(for_fine_tuning(plan, start) if start else plan, training, validation)

    def check_cases(self, draft: Draft, progress: Progress) -> None:
        usable = self._usable([name for name, split in self.splits.items() if split != "test"], progress)
        if unusable := sorted({*draft.training, *draft.validation} - set(usable)):
            raise InputError(
                f"The run needs the pair {unusable[0]} of {self.source}, which can no longer be used. "
                "Give the data that the run began with."
            )

    def approve(self, draft: Draft, progress: Progress) -> tuple[float, int]:
        growth = draft.plan.model.growth
        if growth and not growth.simulated and any(self._pairs[name].simulated for name in draft.training):
            raise InputError(
                f"{self.source} holds simulated pairs, which the recipe must not deny. Correct it."
            )
        if draft.plan.model.spacing_mm[0] < _FINEST_SPACING_MM:
            raise InputError(
                f"The spacing is too fine for a growth model: the limit is {_FINEST_SPACING_MM} mm. "
                "Correct the recipe."
            )
        seconds = sum(self._facts[name].seconds for name in draft.validation)
        return _READINGS_PER_SCORING * seconds, _PATCHES_PER_PAIR * len(draft.validation)

    def is_cached(self, card: ModelCard, names: Sequence[str], folder: Path) -> bool:
        return all((folder / self._entry_name(name, card)).exists() for name in names)

    def cached(
        self, card: ModelCard, names: Sequence[str], folder: Path, device: Device, progress: Progress
    ) -> list[CachedCase]:
        self._trains = True
        if self._facts:
            write_csv(folder.parent / PAIRS_FILE, survey_rows(self._facts))
        entries = [(self._entry_name(name, card), partial(self._prepared, name, card)) for name in names]
        return fill_entries(entries, folder, progress)

    def score(
        self, model: Model, names: Sequence[str], split: str, device: Device, folder: Path, progress: Progress
    ) -> Scores:
        assert model.card.growth
        dilation = Dilation(model.card.growth.dilation_mm, "the model's training pairs")
        own = [name for name, given in self.splits.items() if given == "training" and name not in names]
        fits = bool(own) and not self._trains
        checking = progress.part(0, 0.7 if fits else 0.2, "Checking the pairs")
        usable = self._usable([*names, *(own if fits else ())], checking)
        if fitting := [self._facts[name] for name in usable if name not in names]:
            dilation = Dilation(fitted_dilation(fitting), "the data's training pairs")
        scored = [name for name in usable if name in names]
        if not scored:
            raise InputError(f"None of the pairs to score in {self.source} can be used. See the warnings.")
        if len(scored) < len(names):
            split += f", of which {len(names) - len(scored)} are left out"
        if any(self._pairs[name].simulated for name in scored):
            split += ", simulated"
        pairs = {name: partial(self._load, name) for name in scored}
        scores = evaluate_growth(
            model, pairs, dilation, split, device, folder, progress.part(0.7 if fits else 0.2, 1)
        )
        write_csv(folder / PAIRS_FILE, survey_rows({name: self._facts[name] for name in names}))
        return scores

    def _entry_name(self, name: str, card: ModelCard) -> str:
        settings = ("pair", _LAYOUT_VERSION, card.preprocessing)
        return entry_name([file for path in self._pairs[name].files for file in files_of(path)], settings)

    def _usable(self, names: Sequence[str], progress: Progress) -> list[str]:
        self._facts |= survey_pairs(
            [self._pairs[name] for name in names if name not in self._facts], progress
        )
        return [name for name in names if not self._facts[name].left_out]

    def _load(self, name: str) -> LoadedPair:
        """Silent, as the survey has warned already."""
        known: Registration | None = self._facts[name].registration if name in self._facts else None
        return load_pair(self._pairs[name], SILENT, known)

    def _prepared(self, name: str, card: ModelCard) -> tuple[np.ndarray, np.ndarray]:
        """The channels that `learning` names, and the baseline to center patches on."""
        pair = self._load(name)
        if not pair.registration.is_good:
            files = self._pairs[name].files
            raise InputError(pair.registration.describe_failure(str(files[0]), str(files[2])))
        roi = find_roi(pair.head, pair.baseline, card)
        later, covered = onto_grid(pair.follow_up_ct, roi.head.ct, card.normalization.low)
        excess, baseline = roi.inputs()
        truth = [
            roi.model_ct,
            roi.for_model(later, hounsfield=True),
            *map(roi.for_model, (pair.follow_up[roi.box], covered)),
        ]
        channels = np.stack([excess, baseline, roi.for_model(roi.mobility), *truth])
        return channels, (baseline >= baseline.max() / 2).astype(np.uint8)

"""What training and scoring need from a kind of data, whatever the model is for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.training.data.cached_case import CachedCase
from ShuffleMixerCore.training.data.dataset import Split
from ShuffleMixerCore.training.learning import Learning
from ShuffleMixerCore.training.planning.plan import Plan


@dataclass(frozen=True)
class Draft:
    """A plan before any recipe, with the names of the cases."""

    plan: Plan
    training: tuple[str, ...]
    validation: tuple[str, ...]


@dataclass(frozen=True)
class Scores:
    """`rows` is the table of means to print, and `dice` goes on the card with `scored_on`."""

    rows: dict[str, dict[str, float | None]]
    dice: dict[str, float]
    scored_on: str
    dice_without: dict[str, dict[str, float]] = field(default_factory=dict)  # by the channel withheld


class Task(Protocol):
    @property
    def learning(self) -> Learning:
        """The sampler, the loss and the head."""

    @property
    def score_files(self) -> Sequence[str]:
        """The names of the files that `score` may write or remove."""

    @property
    def source(self) -> Path:
        """The file or folder that lists the cases, or the first of several."""

    @property
    def sources(self) -> Sequence[Path]:
        """That of each data set."""

    @property
    def splits(self) -> dict[str, Split | None]:
        """Every case's name, with the split that the data gives it."""

    @property
    def patients(self) -> dict[str, str]:
        """By case name, a text that is equal for the cases of one patient."""

    @property
    def digests(self) -> dict[str, str]:
        """By case name, a hash of the scan of each case that has been checked."""

    def check_model(self, card: ModelCard) -> None:
        """Raise InputError unless a model like this can work with the data."""

    def draft(self, architecture: str, start: ModelCard | None, device: Device, progress: Progress) -> Draft:
        """Check every case, split and plan. `start` is the model to fine-tune."""

    def check_cases(self, draft: Draft, progress: Progress) -> None:
        """Check every case of a run that was drafted earlier."""

    def approve(self, draft: Draft, progress: Progress) -> tuple[float, int]:
        """Check the final plan. Returns the seconds and the patches that scoring will take."""

    def is_cached(self, card: ModelCard, names: Sequence[str], folder: Path) -> bool:
        """Whether `folder` holds all of the cases, prepared from the files as they are now."""

    def cached(
        self, card: ModelCard, names: Sequence[str], folder: Path, device: Device, progress: Progress
    ) -> list[CachedCase]:
        """The cases, prepared in `folder`. Stages that run a model do so on `device`."""

    def score(
        self, model: Model, names: Sequence[str], split: str, device: Device, folder: Path, progress: Progress
    ) -> Scores:
        """Write tables and pictures into `folder`. `split` says in words what the cases are."""

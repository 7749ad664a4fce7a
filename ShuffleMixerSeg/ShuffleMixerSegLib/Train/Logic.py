"""What the tab Train does, for scripts and the Python console. `folder` is always the training set's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from ShuffleMixerCore.models.label_names import match_labels
from ShuffleMixerCore.models.library import find_model, require_weights
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.kept.index import ONLY_CHANNEL, KeptCase, read_set
from ShuffleMixerCore.training.kept.runs import RunState, cases_seen_by, last_run, next_run
from ShuffleMixerCore.worker import messages

from ..Scene.SegmentedScan import SegmentedScan
from ..Worker.AddedModels import setAdded
from ..Worker.BaseLogic import BaseLogic, modelForWorker
from .ReviewJobs import OpenScanJob, RankedScan, RankJob
from .SetJobs import ChangeSetJob, KeepJob, OpenKeptJob
from .TrainJob import TrainJob

Change = Literal["remove", "one patient", "separate"]


class TrainLogic:
    """A `start...` raises InputError if its job cannot start. The others wait, and raise RuntimeError too."""

    def __init__(self, logic: BaseLogic) -> None:
        self._logic = logic

    def cases(self, folder: str | Path) -> tuple[KeptCase, ...]:
        return read_set(_absolute(folder)).cases

    def keep(self, *arguments: Any, **options: Any) -> str:
        """Returns the case's name."""
        return self.startKeep(*arguments, **options).waitForResult()

    def startKeep(
        self,
        folder: str | Path,
        segmentation: Any,
        checked: Sequence[str],
        scan: Any = None,
        *,
        mayDrop: bool = True,
    ) -> KeepJob:
        """Add a segmented scan to the set, or replace the case with that scan.

        checked: the names of the structures that a person has gone through. One without a segment is absent.
        scan: a scalar volume node, or None for the one that the segmentation was made on.
        mayDrop: if False, a case that shows further structures stays, and the job's `wouldDrop` names them.
        """
        source, names = (
            SegmentedScan.of(segmentation, scan),
            [checked] if isinstance(checked, str) else checked,
        )
        return KeepJob(self._logic.measuringWorker, _absolute(folder), source, list(names), mayDrop).start()

    def open(self, folder: str | Path, case: str) -> Any:
        """Returns the segmentation node."""
        return self.startOpen(folder, case).waitForResult()

    def startOpen(self, folder: str | Path, case: str) -> OpenKeptJob:
        return OpenKeptJob(self._logic.measuringWorker, _absolute(folder), case).start()

    def change(self, folder: str | Path, cases: Sequence[str], change: Change) -> tuple[KeptCase, ...]:
        """Returns the cases that the set then has."""
        return self.startChange(folder, cases, change).waitForResult()

    def startChange(self, folder: str | Path, cases: Sequence[str], change: Change) -> ChangeSetJob:
        names = (cases,) if isinstance(cases, str) else tuple(cases)
        request = messages.ChangeSetRequest(str(_absolute(folder)), names, change)
        return ChangeSetJob(self._logic.measuringWorker, request).start()

    def train(self, *arguments: Any, **options: Any) -> RunState:
        return self.startTrain(*arguments, **options).waitForResult()

    def startTrain(
        self, folder: str | Path, model: str | Path | None, minutes: float, device: str = "auto"
    ) -> TrainJob:
        """Start a new run from `model`, whose labels are kept, or with None from nothing."""
        folder = _absolute(folder)
        if problem := self.problem(folder, model):
            raise InputError(problem)
        if not 0 < minutes < 1e6:
            raise InputError(f"{minutes} minutes will not do. Give the time for the whole run.")
        run = next_run(folder, None if model is None else self._logic.modelCard(model).name)
        start = None if model is None else modelForWorker(model)
        return self._start(messages.TrainRequest(str(folder), str(run), device, float(minutes), start))

    def resume(self, folder: str | Path, device: str = "auto") -> RunState:
        return self.startResume(folder, device).waitForResult()

    def startResume(self, folder: str | Path, device: str = "auto") -> TrainJob:
        if (run := self.lastRun(folder)) is None or run.scores:
            raise InputError(f"{folder} has no unfinished run. Start one with Train.")
        if problem := self.resumeProblem(folder, run):
            raise InputError(problem)
        return self._start(messages.TrainRequest(str(_absolute(folder)), str(run.folder), device))

    def lastRun(self, folder: str | Path) -> RunState | None:
        return last_run(_absolute(folder))

    def problem(self, folder: str | Path, model: str | Path | None) -> str | None:
        """Why a run cannot start, or None."""
        kept = read_set(_absolute(folder))
        if kept.patient_count() < 2:
            has = "only one patient" if kept.cases else "no case"
            return (
                f"The training set has {has}. Keep cases of at least two, since one is held out to score the "
                "new model. Five or more teach much better."
            )
        if model is None:
            return None
        card, remedy = self._logic.modelCard(model), "Choose another model, or start from nothing."
        if not card.trainable:
            return f"{card.title} cannot be trained further. {remedy}"
        if len(card.channels) > 1 and ONLY_CHANNEL in kept.cases[0].channels:
            return f"{card.title} takes named sequences, and the cases are single scans. {remedy}"
        return None

    def resumeProblem(self, folder: str | Path, run: RunState) -> str | None:
        gone = {*run.training, *run.validation} - {case.name for case in self.cases(folder)}
        if gone:
            return f"{run.folder.name} cannot be resumed without {', '.join(sorted(gone))}. Start a new run."
        return None

    def cautions(self, folder: str | Path, model: str | Path) -> list[str]:
        """What to know before a run from `model`."""
        kept, card, cautions = read_set(_absolute(folder)), self._logic.modelCard(model), []
        known = match_labels(kept.checked_labels(), card.labels)
        if new := [label.name for label in kept.checked_labels() if label.value not in known]:
            cautions.append(
                f"New to this model: {', '.join(new)}. For a structure that it has, use the model's name."
            )
        seen = cases_seen_by(find_model(model), _absolute(folder))
        if scoring := [case.name for case in kept.cases if case.held_out and case.name in seen]:
            cautions.append(
                f"This model may have learned from {', '.join(scoring)}, now used for scoring. Its scores "
                "would flatter: start from the model that you first taught."
            )
        return cautions

    def addModel(self, model: str | Path) -> None:
        """Put a model's folder on the panel's list. No model is replaced."""
        self._logic.modelCard(model).require("segmentation")
        setAdded("segmentation", modelForWorker(model), True)

    def rank(self, *arguments: Any, **options: Any) -> list[RankedScan]:
        return self.startRank(*arguments, **options).waitForResult()

    def startRank(
        self,
        folder: str | Path,
        scans: str | Path,
        model: str | Path,
        device: str = "auto",
        known: dict[str, RankedScan] | None = None,
    ) -> RankJob:
        """Start ranking the cases in the folder `scans` that the set lacks, the most doubtful first.

        known: what earlier calls with the same scans and model have found. It is added to.
        """
        self._logic.modelCard(model).require("segmentation")
        require_weights(find_model(model))
        digests = {digest for case in self.cases(folder) for digest in case.digests}
        found = {} if known is None else known
        return RankJob(
            self._logic.worker, _absolute(scans), modelForWorker(model), device, digests, found
        ).start()

    def openScan(self, scans: str | Path, case: str, model: str | Path) -> dict[str, Any]:
        """Returns the volume nodes by channel, as `segment` takes them."""
        return self.startOpenScan(scans, case, model).waitForResult()

    def startOpenScan(self, scans: str | Path, case: str, model: str | Path) -> OpenScanJob:
        return OpenScanJob(self._logic.measuringWorker, _absolute(scans), modelForWorker(model), case).start()

    def _start(self, request: messages.TrainRequest) -> TrainJob:
        job = TrainJob(self._logic.place, request).start()
        self._logic.adopt(job)
        return job


def _absolute(path: str | Path) -> Path:
    return Path(path).expanduser().absolute()

"""Ranking a folder's scans by the model's confidence, and opening one. Files are read on this computer."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import TimeLeft
from ShuffleMixerCore.worker import messages

from ..Worker.Client import Worker
from ..Worker.Job import Job
from .SetJobs import addScans


@dataclass(frozen=True)
class RankedScan:
    """`confidence` is that of its most doubtful `structure`, and 0 if the model found none."""

    case: str
    confidence: float
    structure: str | None
    digest: str


@dataclass(frozen=True)
class _Failed(messages.Result):
    message: str


class RankJob(Job[messages.Result]):
    """Its result is a list of RankedScan, the most doubtful first. `warnings` names the cases that failed.

    `known` has the cases that need no run, by name. Each finished one is added to it.
    """

    afterCancel = "The next click goes on from there."

    def __init__(
        self,
        worker: Worker,
        scans: Path,
        model: str,
        device: str,
        keptDigests: Collection[str],
        known: dict[str, RankedScan],
    ) -> None:
        super().__init__(worker, {})
        self._scans, self._model, self._device = str(scans), model, device
        self._keptDigests, self._known = keptDigests, known
        self._cases: tuple[str, ...] | None = None
        self._waiting: list[str] = []
        self._read: messages.ScanResult | None = None
        self._failures: list[str] = []
        self._timeLeft = TimeLeft()

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.Request:
        if self._cases is None:
            return messages.ListScansRequest(self._scans, self._model)
        if self._read is None:
            return messages.ReadScanRequest(self._scans, self._model, self._waiting[0], str(folder))
        return messages.SegmentRequest(
            self._model, self._read.scans, str(folder / "labels.npy"), self._device
        )

    def _onEvent(self, event: messages.Event) -> None:
        isOfCase = isinstance(event, messages.ErrorEvent) and self._cases is not None
        super()._onEvent(_Failed(getattr(event, "message", "")) if isOfCase else event)

    def _onProgress(self, event: messages.ProgressEvent) -> None:
        if self._cases:
            done = len(self._cases) - len(self._waiting)
            self.fraction = (done + event.fraction * (self._read is not None)) / len(self._cases)
            self.stage = f"Ranking scan {done + 1} of {len(self._cases)}"
            self.secondsLeft = self._timeLeft.estimate(self.fraction)

    def _apply(self, answer: messages.Result) -> None:
        if isinstance(answer, messages.ListScansResult):
            self._cases = answer.cases
            self._waiting = [case for case in answer.cases if case not in self._known]
        elif isinstance(answer, messages.ScanResult) and answer.digest not in self._keptDigests:
            self._read = answer
        else:
            self._finishCase(self._waiting.pop(0), answer)
        if self._waiting:
            self._submit()
            return
        if not self._cases:
            raise InputError(f"Found no scan for this model in {self._scans}. Choose another folder.")
        self.warnings = self._failures
        if len(self._failures) == len(self._cases):
            self.warnings = []
            raise InputError(f"None of the scans could be segmented. {self._failures[0]}")
        ranked = (self._known[case] for case in self._cases if case in self._known)
        self.result = sorted(
            (each for each in ranked if each.digest not in self._keptDigests),
            key=lambda each: each.confidence,
        )

    def _finishCase(self, case: str, answer: messages.Result) -> None:
        read, self._read = self._read, None
        if isinstance(answer, _Failed):
            self._failures.append(f"{case} was left out: {answer.message}")
        elif isinstance(answer, messages.SegmentResult) and read:
            structure = min(answer.confidence, key=answer.confidence.__getitem__, default=None)
            self._known[case] = RankedScan(
                case, answer.confidence.get(structure or "", 0.0), structure, read.digest
            )


class OpenScanJob(Job[messages.ScanResult]):
    """Its result is the new volume nodes, by channel."""

    needsTorch = False

    def __init__(self, worker: Worker, scans: Path, model: str, case: str) -> None:
        super().__init__(worker, {})
        self._scans, self._model, self._case = str(scans), model, case

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.ReadScanRequest:
        return messages.ReadScanRequest(self._scans, self._model, self._case, str(folder))

    def _apply(self, answer: messages.ScanResult) -> None:
        self.result = addScans(answer, self._case)

"""Next to review: the most doubtful scan of a folder, opened and segmented."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..Panels.RunView import RunView
from .Logic import TrainLogic
from .ReviewJobs import RankedScan
from .Settings import FolderChoice

_FAILURES_SHOWN = 3


class ReviewView:
    """`startSegment` is the module logic's. `onOpened` gets the new segmentation node."""

    def __init__(
        self,
        ui: Any,
        logic: TrainLogic,
        run: RunView,
        startSegment: Callable[..., Any],
        onOpened: Callable[[Any], None],
        onChange: Callable[[], None],
    ) -> None:
        self._ui, self._logic, self._run = ui, logic, run
        self._startSegment, self._onOpened = startSegment, onOpened
        question = "Choose a folder of scans without labels"
        self._scans = FolderChoice(
            ui.scansEdit, ui.scansButton, "ShuffleMixer/ScansToReview1", question, onChange
        )
        self._ranked: dict[tuple[Path, str], dict[str, RankedScan]] = {}  # by folder and model
        self._opened: set[str] = set()  # digests

    def show(self, hasSet: bool) -> None:
        self._ui.nextButton.enabled = hasSet and self._scans.path() is not None and not self._run.busy

    def openNext(self, folder: Path, model: str, device: str) -> None:
        scans = self._scans.path()
        assert scans
        known, logic, run = self._ranked.setdefault((scans, model), {}), self._logic, self._run

        def onRanked(ranking: Any) -> None:
            waiting = [each for each in ranking.result if each.digest not in self._opened]
            failures = ranking.warnings[:_FAILURES_SHOWN]
            if rest := len(ranking.warnings) - len(failures):
                failures.append(f"... and {rest} more.")
            if not waiting:
                self._opened.clear()
                again = " The next click starts over with those that you did not keep." * bool(ranking.result)
                run.say("\n\n".join([f"No scan is left to review.{again}", *failures]))
                return
            scan = waiting[0]

            def onSegmented(job: Any) -> None:
                self._opened.add(scan.digest)
                self._onOpened(job.result.segmentation)
                run.say("\n\n".join([_description(scan, len(waiting) - 1), *job.warnings, *failures]))

            run.start(
                lambda: logic.startOpenScan(scans, scan.case, model),
                lambda read: run.start(
                    lambda: self._startSegment(read.result, model, device=device), onSegmented
                ),
            )

        run.run(lambda: logic.startRank(folder, scans, model, device, known), onRanked)


def _description(scan: RankedScan, left: int) -> str:
    doubt = (
        f"{scan.structure} has the confidence {scan.confidence:.2f}"
        if scan.structure
        else "the model found nothing"
    )
    return f"Opened {scan.case}, where {doubt}. {left} more to review."

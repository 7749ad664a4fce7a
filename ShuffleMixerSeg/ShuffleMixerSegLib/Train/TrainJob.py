"""A training run. It goes on when the scene is closed, and ends with Slicer."""

from pathlib import Path

from ShuffleMixerCore.training.kept.runs import RunState, run_state
from ShuffleMixerCore.worker import messages

from ..Worker.OwnWorkerJob import OwnWorkerJob
from ..Worker.Place import Place


class TrainJob(OwnWorkerJob):
    afterCancel = "Resume goes on from the last checkpoint."
    result: RunState | None

    def __init__(self, place: Place, message: messages.TrainRequest) -> None:
        super().__init__(place, message)
        self._run = Path(message.run)

    def _apply(self, answer: messages.Result) -> None:
        self.result = run_state(self._run)

"""The base class of long jobs that no other job should wait for. The scene is not used."""

from pathlib import Path

from ShuffleMixerCore.worker import messages

from .Client import Worker
from .Job import Job
from .Place import Place


class OwnWorkerJob(Job[messages.Result]):
    """Its worker starts afresh, and ends with the job."""

    def __init__(self, place: Place, message: messages.Request) -> None:
        super().__init__(Worker(place), {})
        self._message = message

    def close(self) -> None:
        self._worker.close()

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.Request:
        return self._message

    def _onEvent(self, event: messages.Event) -> None:
        if isinstance(event, messages.FinalEvent):
            self.close()
        super()._onEvent(event)

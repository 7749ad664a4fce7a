"""Installing packages, or a whole Python, beside the window. The scene is not used."""

from collections.abc import Callable
from pathlib import Path

from ShuffleMixerCore.worker import messages

from .Client import Worker
from .Job import Job
from .Place import Place


class InstallJob(Job[messages.Result]):
    """It has a worker of its own, which has imported none of the packages and ends with the job."""

    afterCancel = "You can start the installation again at any time."

    def __init__(
        self, message: messages.InstallRequest | messages.SetUpRequest, onInstalled: Callable[[str], None]
    ) -> None:
        """`onInstalled` gets the Python that was set up, or "" for Slicer's. That is also the result."""
        super().__init__(Worker(Place()), {})
        self.result: str | None = None
        self._message, self._onInstalled = message, onInstalled

    def close(self) -> None:
        self._worker.close()

    def _missingPackages(self) -> list[str]:
        return []

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.Request:
        return self._message

    def _onProgress(self, event: messages.ProgressEvent) -> None:
        """Nobody knows beforehand how much there is to download, so no time is given."""
        self.fraction, self.stage = event.fraction, event.stage

    def _onEvent(self, event: messages.Event) -> None:
        if isinstance(event, messages.FinalEvent):
            self.close()
        super()._onEvent(event)

    def _apply(self, answer: messages.Result) -> None:
        python = answer.python if isinstance(answer, messages.SetUpResult) else ""
        self._onInstalled(python)
        self.result = python

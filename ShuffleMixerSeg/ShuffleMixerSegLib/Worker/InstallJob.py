"""Installing packages, or a whole Python, beside the window. The scene is not used."""

from collections.abc import Callable

from ShuffleMixerCore.worker import messages

from .OwnWorkerJob import OwnWorkerJob
from .Place import Place


class InstallJob(OwnWorkerJob):
    """Its worker has imported none of the packages, which Windows could not replace then."""

    afterCancel = "You can start the installation again at any time."

    def __init__(
        self, message: messages.InstallRequest | messages.SetUpRequest, onInstalled: Callable[[str], None]
    ) -> None:
        """`onInstalled` gets the Python that was set up, or "" for Slicer's. That is also the result."""
        super().__init__(Place(), message)
        self.result: str | None = None
        self._onInstalled = onInstalled

    def _missingPackages(self) -> list[str]:
        return []

    def _onProgress(self, event: messages.ProgressEvent) -> None:
        """Nobody knows beforehand how much there is to download, so no time is given."""
        self.fraction, self.stage = event.fraction, event.stage

    def _apply(self, answer: messages.Result) -> None:
        python = answer.python if isinstance(answer, messages.SetUpResult) else ""
        self._onInstalled(python)
        self.result = python

"""Getting a published model's weights, from its publisher or from a file. The scene takes no part."""

from pathlib import Path

from .Job import Job
from .Worker import Event, Worker


class WeightsJob(Job):
    afterCancel = "You can start it again at any time."

    def __init__(self, worker: Worker, model: str, file: Path | None) -> None:
        super().__init__(worker, {})
        self.result: Path | None = None  # the model's folder
        self._fields = {
            "model": model,
            **({"type": "import", "file": str(file)} if file else {"type": "download"}),
        }

    def _request(self, inputs: dict[str, Event], folder: Path) -> Event:
        return self._fields

    def _apply(self, result: Event, folder: Path) -> None:
        self.result = Path(result["folder"])

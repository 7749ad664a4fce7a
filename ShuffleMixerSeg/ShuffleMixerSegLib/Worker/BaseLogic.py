"""The part of the module's logic that all tabs share: finding models, and getting their weights."""

import functools
from pathlib import Path
from typing import Any

from ShuffleMixerCore.models.card import CARD_FILE, ModelCard, read_card
from ShuffleMixerCore.models.library import (
    catalog_names,
    find_model,
    needed_downloads,
    published_source,
)
from ShuffleMixerCore.worker import messages

from ..Scene.Terminology import loadTerminology
from .Job import removeAbandonedScans
from .WeightsJob import WeightsJob
from .WorkersLogic import WorkersLogic


class BaseLogic(WorkersLogic):
    def __init__(self) -> None:
        super().__init__()
        removeAbandonedScans()
        loadTerminology()  # a module that is added after start-up has not loaded it yet

    def modelCard(self, model: str | Path) -> ModelCard:
        """The channels, labels and provenance of a built-in or published model, or a model folder."""
        folder = find_model(model)
        try:
            return _cachedCard((folder / CARD_FILE).read_bytes(), folder)
        except OSError:
            return read_card(folder)  # raises an InputError that explains the cause

    def hasWeights(self, model: str | Path) -> bool:
        """False for a published model until `getWeights` has succeeded, unless TotalSegmentator has it."""
        return not needed_downloads(str(model))

    def getWeights(self, model: str, file: str | Path | None = None) -> Path:
        """Run `startWeights`, wait, and return the model's folder. Raises RuntimeError when it fails."""
        return self.startWeights(model, file).waitForResult()

    def startWeights(self, model: str, file: str | Path | None = None) -> WeightsJob:
        """Start importing a published model's `file`, or without one downloading it, without asking."""
        published_source(model)
        return WeightsJob(
            self.worker, messages.WeightsRequest(model, _absolute(file) if file else None)
        ).start()

    def importNnUNet(self, *arguments: Any, **options: Any) -> Path:
        """Run `startImportNnUNet`, wait, and return the model's folder. Raises RuntimeError when it fails."""
        return self.startImportNnUNet(*arguments, **options).waitForResult()

    def startImportNnUNet(
        self,
        source: str | Path,
        output: str | Path,
        *,
        example: str | Path | None = None,
        axes: str | None = None,
        configuration: str | None = None,
    ) -> WeightsJob:
        """Start what the command `import-nnunet` does with the arguments of these names."""
        scan = _absolute(example) if example else None
        request = messages.ImportRequest(_absolute(source), _absolute(output), scan, axes, configuration)
        return WeightsJob(self.worker, request).start()


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())


def modelForWorker(model: str | Path) -> str:
    """A catalog name or an absolute path, since the worker has another working directory."""
    return str(model if model in catalog_names() else find_model(model))


@functools.lru_cache(maxsize=64)
def _cachedCard(_content: bytes, folder: Path) -> ModelCard:
    """Cached by the file's content, since a panel asks several times for each change in the scene."""
    return read_card(folder)

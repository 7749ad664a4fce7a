"""What the panel does, for scripts and the Python console."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from ShuffleMixerCore.models.card import ModelCard, read_card
from ShuffleMixerCore.models.library import builtin_names, find_model
from ShuffleMixerCore.runtime.errors import InputError

from . import Packages
from .GrowthLogic import GrowthLogic
from .Job import removeAbandonedScans
from .Scans import problemWithVolumes
from .SegmentJob import SegmentJob, SegmentResult
from .Worker import Event, Worker


class ShuffleMixerSegLogic(ScriptedLoadableModuleLogic):
    """Owns one worker process, which keeps the last model loaded until `close` or the end of Slicer."""

    def __init__(self) -> None:
        super().__init__()
        self._worker = Worker()
        self.growth = GrowthLogic(self._worker)
        removeAbandonedScans()

    def modelNames(self) -> list[str]:
        return builtin_names("segmentation")

    def modelCard(self, model: str | Path) -> ModelCard:
        """The channels, labels and provenance of a built-in model or a model folder."""
        return read_card(find_model(model))

    def missingPackages(self) -> list[str]:
        return Packages.missingPackages()

    def installPackages(self) -> None:
        """Install the missing packages into Slicer, without asking."""
        Packages.installPackages()

    def segment(
        self, volumes: Any, model: str | Path, output: Any = None, device: str = "auto"
    ) -> SegmentResult:
        """Run `startSegment` and wait. Raises RuntimeError when the run fails or is cancelled."""
        job = self.startSegment(volumes, model, output, device)
        job.wait()
        if job.result is None:
            raise RuntimeError(job.message)
        return job.result

    def startSegment(
        self, volumes: Any, model: str | Path, output: Any = None, device: str = "auto"
    ) -> SegmentJob:
        """Start segmenting and return at once. Raises InputError when the run cannot start.

        volumes: a volume node, or a dictionary of them by the model's channel names.
        model: a built-in name or a model folder.
        output: a segmentation node, or None for a new one. Only segments that a model made and that nobody
            has edited are replaced.
        device: "auto", "cpu" or "cuda".
        """
        card = self.modelCard(model)
        names = [channel.name for channel in card.channels]
        given = dict(volumes) if isinstance(volumes, Mapping) else {names[0]: volumes}
        areNodes = all(isinstance(volume, slicer.vtkMRMLNode | None) for volume in given.values())
        if not areNodes or not given.keys() <= set(names):
            raise InputError(
                f"{card.title} takes a dictionary of volume nodes with the keys {', '.join(names)}."
            )
        if problem := problemWithVolumes(card, given):
            raise InputError(problem)
        if not isinstance(output, slicer.vtkMRMLSegmentationNode | None):
            raise InputError("The output is not a segmentation node. Give one, or None for a new one.")
        if missing := self.missingPackages():
            raise InputError(f"Slicer lacks {', '.join(missing)}. Call installPackages() first.")
        model = str(model if model in builtin_names() else find_model(model))  # a folder in full
        job = SegmentJob(self._worker, {name: given[name] for name in names}, model, card, output, device)
        job.start()
        return job

    def describeDevice(self, callback: Callable[[str], None]) -> None:
        """Start the worker, and later tell `callback` which device a run would use and why."""

        def listen(event: Event) -> None:
            if event["type"] == "result":
                callback(event["device"])
            elif event["type"] == "error":
                callback(f"unknown. {event['message']}")

        self._worker.submit({"type": "device", "device": "auto"}, listen)

    def close(self) -> None:
        """Cancel any run and end the worker, which frees its memory. The next run starts a new one."""
        self._worker.close()

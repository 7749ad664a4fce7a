"""Work for the worker, from the scans' export to the result in the scene."""

import abc
import contextlib
import enum
import logging
import shutil
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np
import slicer

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.worker import messages

from ..Scene.Observers import Observers
from ..Scene.Scans import Scan, scanOf
from .Client import Worker

_SCRATCH_PREFIX = "ShuffleMixer-scans-"
_ABANDONED_AFTER_SECONDS = 12 * 3600

_Answer = TypeVar("_Answer", bound=messages.Result)


class JobState(enum.Enum):
    RUNNING = enum.auto()
    SUCCEEDED = enum.auto()
    FAILED = enum.auto()
    CANCELLED = enum.auto()


class Job(abc.ABC, Generic[_Answer]):
    """Changes the scene only when it succeeds, and only if its volumes are still what the model saw.

    `volumes` maps channel names to volume nodes; the first one's grid is the result's.
    A job without volumes does not use the scene, and goes on when the scene is closed.
    """

    afterCancel = "No segments were changed."
    needsTorch = True

    def __init__(self, worker: Worker, volumes: dict[str, Any]) -> None:
        self.state = JobState.RUNNING
        self.result: Any = None
        self.fraction = 0.0
        self.stage = "Starting"
        self.secondsLeft: float | None = None
        self.warnings: list[str] = []
        self.message = ""  # why the job failed or was cancelled
        self.canForce = False  # it failed with a refusal that `force` overrules
        self.onChange: Callable[[], None] = lambda: None
        self._worker = worker
        self._volumes = volumes
        self._reference: Any = next(iter(volumes.values()), None)
        self._requestId: int | None = None  # set while the worker has a request of this job
        self._observers = Observers()
        self._checksums: dict[str, int] = {}

    @abc.abstractmethod
    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.Request:
        """The message for the worker. `folder` is removed when the job ends."""

    @abc.abstractmethod
    def _apply(self, answer: _Answer) -> None:
        """Put the worker's result into the scene, or raise InputError and leave the scene alone.

        A job of several requests calls `_submit` here for the next one, and goes on running.
        """

    def start(self) -> Self:
        """Raises InputError when the job cannot start."""
        if missing := self._missingPackages():
            raise InputError(f"Slicer lacks {', '.join(missing)}. Call installPackages() first.")
        with contextlib.ExitStack() as cleanup:
            with explainedScratchErrors():
                self._folder = cleanup.enter_context(_scratchFolder())
            self._submit()
            self._cleanup = cleanup.pop_all()
        if self._volumes:
            scene = slicer.mrmlScene
            self._observers.add(scene, scene.StartCloseEvent, lambda: self.cancel("The scene was closed."))
            self._observers.addWithNode(scene, scene.NodeRemovedEvent, self._onNodeRemoved)
        return self

    def cancel(self, reason: str = "The run was cancelled.") -> None:
        if self._requestId is not None and not self.message:
            self.message, self.stage, self.secondsLeft = reason, "Cancelling", None
            self._worker.cancel(self._requestId)
            self.onChange()

    def wait(self) -> None:
        """Return when the job has ended, and keep the application responsive until then."""
        try:
            while self.state is JobState.RUNNING:
                slicer.app.processEvents()
                time.sleep(0.01)
        finally:
            self.cancel()

    def waitForResult(self) -> Any:
        """Raises RuntimeError when the job fails or is cancelled."""
        self.wait()
        if self.result is None:
            raise RuntimeError(self.message)
        return self.result

    def _missingPackages(self) -> list[str]:
        return self._worker.place.missingPackages(self.needsTorch)

    def _submit(self) -> None:
        self._checksums = {}
        with explainedScratchErrors():
            inputs = {channel: self._export(channel) for channel in self._volumes}
        self._requestId = self._worker.submit(self._request(inputs, self._folder), self._onEvent)

    def _scan(self, volume: Any) -> Scan:
        return scanOf(volume, self._reference)

    def _export(self, channel: str) -> messages.VolumeFile:
        volume = self._volumes[channel]
        scan = self._scan(volume)
        path = self._folder / f"input-{len(self._checksums)}.npy"
        np.save(path, scan.voxels)
        self._checksums[channel] = scan.checksum()
        return messages.VolumeFile(str(path), scan.ijkToRas.tolist(), volume.GetName())

    def _onNodeRemoved(self, node: Any) -> None:
        if node in self._volumes.values():
            self.cancel(f'"{node.GetName()}" was removed during the run.')

    def _onEvent(self, event: messages.Event) -> None:
        if isinstance(event, messages.FinalEvent):
            self._requestId = None
            self.state = self._conclude(event)
            if self.state is not JobState.RUNNING:
                self._observers.clear()
                self._cleanup.close()
        elif isinstance(event, messages.WarningEvent):
            self.warnings.append(event.message)
        elif isinstance(event, messages.ProgressEvent) and not self.message:
            self._onProgress(event)
        self.onChange()

    def _onProgress(self, event: messages.ProgressEvent) -> None:
        self.fraction, self.stage = event.fraction, event.stage
        self.secondsLeft = event.seconds_left

    def _conclude(self, event: messages.FinalEvent) -> JobState:
        # A result that was already on its way when the job was cancelled is dropped.
        if self.message or isinstance(event, messages.CancelledEvent):
            self.message = self.message or "The run was cancelled."
            return JobState.CANCELLED
        try:
            if isinstance(event, messages.ErrorEvent):
                self.canForce = event.can_force
                raise InputError(event.message)
            self._requireUnchangedVolumes()
            self._apply(cast(_Answer, event))
        except InputError as error:
            self.message = str(error)
        except Exception as error:  # a job that never ended would lock the panel
            # Only the traceback is logged, since the error's own text may name a scan.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logging.error("ShuffleMixer could not import a result: %s\n%s", type(error).__name__, frames)
            self.message = (
                f"The result could not be imported ({error!r}). Try again, and report it if it recurs."
            )
        if self.message:
            return JobState.FAILED
        return JobState.SUCCEEDED if self._requestId is None else JobState.RUNNING

    def _requireUnchangedVolumes(self) -> None:
        for channel, volume in self._volumes.items():
            hasVoxels = volume.GetImageData() is not None
            if not hasVoxels or self._scan(volume).checksum() != self._checksums[channel]:
                raise InputError(
                    f'"{volume.GetName()}" was changed or moved during the run, so the result no longer '
                    "belongs to it and was discarded. Run again."
                )


@contextlib.contextmanager
def explainedScratchErrors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The scan could not be written to {slicer.app.temporaryPath} ({error.strerror or error}). "
            "Free some space there, or choose another temporary directory in Application Settings."
        ) from error


@contextlib.contextmanager
def _scratchFolder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(
        prefix=_SCRATCH_PREFIX, dir=slicer.app.temporaryPath, ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder).resolve()


def removeAbandonedScans() -> None:
    """Remove what a crashed Slicer left behind. Younger folders may belong to another running Slicer."""
    for folder in Path(slicer.app.temporaryPath).glob(f"{_SCRATCH_PREFIX}*"):
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                shutil.rmtree(folder)

"""The base class of jobs on segmentations as the user has corrected them."""

from collections.abc import Sequence
from typing import TypeVar

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.worker import messages

from ..Scene.SegmentedScan import SegmentedScan
from .Client import Worker
from .Job import Job

_Answer = TypeVar("_Answer", bound=messages.Result)


class SegmentedScanJob(Job[_Answer]):
    """Fails if a source changes meanwhile. `_request` gets no `inputs`, and calls `handOver` for each."""

    needsTorch = False

    def __init__(self, worker: Worker, sources: Sequence[SegmentedScan]) -> None:
        nodes = [node for source in sources for node in (source.scan, source.segmentation)]
        super().__init__(worker, {node.GetID(): node for node in nodes})
        self._sources = sources

    def _submit(self) -> None:
        self.states = [source.state() for source in self._sources]
        self._requestId = self._worker.submit(self._request({}, self._folder), self._onEvent)

    def _requireUnchangedVolumes(self) -> None:
        for source, state in zip(self._sources, self.states, strict=True):
            if source.state() != state:
                raise InputError(
                    f'"{source.segmentation.GetName()}" or its scan was changed or moved meanwhile, so the '
                    "figures no longer belong to it. Run again."
                )

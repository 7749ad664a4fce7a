"""Segmenting every frame of a sequence, one request each, into a segmentation sequence."""

import dataclasses
from typing import Any, Self

import slicer

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import TimeLeft
from ShuffleMixerCore.worker import messages

from ..Scene.Frames import attachSequence, browserOf, findFrames, framesOf
from ..Scene.Record import Record, readRecord, writeRecord
from ..Scene.Scans import Scan, localIjkToRas, scanOf
from ..Scene.Segments import LABELMAP, addSegments, holdsUsersWork, setReferenceGeometry
from ..Scene.Uncertainty import replaceUncertainty
from ..Scene.Volumes import Volumes
from .SegmentJob import SegmentJob, SegmentResult


@dataclasses.dataclass(frozen=True)
class _Finished:
    """A frame's result. It stays out of the scene until every frame is finished."""

    segmentation: Any
    uncertainty: Any
    record: Record
    checksums: dict[str, int]
    answer: messages.SegmentResult


class FramesJob(SegmentJob):
    def start(self) -> Self:
        self._frames = findFrames(list(self._volumes.values()), self._options.roi)
        self._values = list(self._frames.contents)
        self._number = 0
        self._finished: dict[str, _Finished] = {}
        self._timeLeft = TimeLeft()
        return super().start()

    def _position(self) -> str:
        return f"{self._number + 1} of {len(self._values)}"

    def _contents(self) -> dict[Any, Any]:
        return self._frames.contents[self._values[self._number]]

    def _scan(self, volume: Any) -> Scan:
        return scanOf(volume, self._reference, self._contents())

    def _scanName(self) -> str:
        return self._frames.sequence.GetName()

    def _export(self, channel: str) -> messages.VolumeFile:
        """Uses the sequence's name, since the proxy may be named after another frame, the one on show."""
        sequence = self._frames.browser.GetSequenceNode(self._volumes[channel])
        return dataclasses.replace(super()._export(channel), name=sequence.GetName())

    def _onEvent(self, event: messages.Event) -> None:
        if isinstance(event, messages.ErrorEvent):
            event = dataclasses.replace(event, message=f"Frame {self._position()}: {event.message}")
        super()._onEvent(event)

    def _onProgress(self, event: messages.ProgressEvent) -> None:
        self.fraction = (self._number + event.fraction) / len(self._values)
        self.stage = f"Frame {self._position()}: {event.stage}"
        self.secondsLeft = self._timeLeft.estimate(self.fraction)

    def _requireUnchangedVolumes(self) -> None:
        frames = findFrames(list(self._volumes.values()), None)
        if list(frames.contents) != self._values:
            raise InputError(
                f'"{self._scanName()}" gained or lost frames during the run, so the result was discarded. '
                "Run again."
            )
        self._frames = frames
        super()._requireUnchangedVolumes()

    def _apply(self, answer: messages.SegmentResult) -> None:
        grid = self._contents()[self._reference]
        segments, uncertainty = self._read(grid)
        node = _emptySegmentation(grid)
        record = self._record(answer, addSegments(node.GetSegmentation(), segments, grid), self._position())
        finished = _Finished(node, uncertainty, record, self._checksums, answer)
        self._finished[self._values[self._number]] = finished
        self.warnings = []
        if len(self._finished) < len(self._values):
            self._number += 1
            self._submit()
            return
        for number, frame in enumerate(self._finished.values()):
            self._number, self._checksums = number, frame.checksums
            super()._requireUnchangedVolumes()
        self._publish()
        self._finished.clear()  # the sequences hold copies

    def _publish(self) -> None:
        finished = list(self._finished.values())
        self.warnings = _byFrame([frame.record.warnings for frame in finished]) + self._warningsAboutScene()
        proxy = self._destination()
        proxy.SetAndObserveTransformNodeID(self._reference.GetTransformNodeID())
        proxy.SetReferenceImageGeometryParameterFromVolumeNode(self._reference)
        proxy.CreateDefaultDisplayNodes()
        self._noteVolumes(proxy)
        for frame in finished:  # each frame gets all the warnings, since the user may not visit every frame
            writeRecord(frame.segmentation, dataclasses.replace(frame.record, warnings=self.warnings))
        attachSequence(proxy, {value: f.segmentation for value, f in self._finished.items()}, self._frames)
        uncertainty = replaceUncertainty(proxy, finished[0].uncertainty)
        if uncertainty is not None:
            attachSequence(
                uncertainty, {value: f.uncertainty for value, f in self._finished.items()}, self._frames
            )
        shown = readRecord(proxy)
        volumes = shown and Volumes(shown, proxy)
        self.result = SegmentResult(
            proxy,
            volumes.byName() if volumes else {},
            self.warnings,
            finished[-1].answer.device,
            sum(frame.answer.seconds for frame in finished),
            finished[0].answer.model_loaded,
            uncertainty,
            {value: Volumes(f.record, f.segmentation, proxy).byName() for value, f in self._finished.items()},
            totalsMl=volumes.totals() if volumes else {},
            asymmetryPercent=volumes.asymmetries() if volumes else {},
            notAssessed=shown.notAssessed if shown else [],
            confidence=shown.confidence if shown else {},
        )

    def _problemWithOutput(self, output: Any) -> str | None:
        browser = browserOf(output)
        if browser is None and output.GetSegmentation().GetNumberOfSegments() == 0:
            return None
        if browser is not self._frames.browser:
            return "is not a sequence of this scan's browser"
        if browser.GetMasterSequenceNode() is browser.GetSequenceNode(output):
            return "is the master sequence of its browser"
        if any(map(holdsUsersWork, [output, *framesOf(output)])):
            return "holds your segments or corrections"
        return None


def _emptySegmentation(grid: Any) -> Any:
    node = slicer.vtkMRMLSegmentationNode()
    node.GetSegmentation().SetSourceRepresentationName(LABELMAP)
    setReferenceGeometry(node, localIjkToRas(grid), grid.GetImageData().GetDimensions())
    return node


def _byFrame(warnings: list[list[str]]) -> list[str]:
    """Each warning once, after the numbers of the frames that had it."""
    numbers: dict[str, list[str]] = {}
    for number, texts in enumerate(warnings, 1):
        for text in dict.fromkeys(texts):
            numbers.setdefault(text, []).append(str(number))
    return [
        f"Every frame: {text}"
        if len(found) == len(warnings)
        else f"Frame{'s' * (len(found) > 1)} {', '.join(found)}: {text}"
        for text, found in numbers.items()
    ]

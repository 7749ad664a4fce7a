"""Keeping a case in a training set, and changing or opening what it holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ShuffleMixerCore.models.label_names import name_key
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.kept.index import ONLY_CHANNEL, read_set
from ShuffleMixerCore.worker import messages

from ..Scene.Nodes import holdsPrediction
from ..Scene.Record import segmentedChannels, segmentedVolumes, setCheckedNames, setSegmentedVolumes
from ..Scene.Scans import Scan, volumeOf
from ..Scene.SegmentedScan import SegmentedScan
from ..Scene.Segments import SEGMENTATION_CLASS, makeSegments
from ..Worker.Client import Worker
from ..Worker.Handover import handOver, handOverScan
from ..Worker.Job import Job
from .KeepView import rowText


class KeepJob(Job[messages.KeepResult]):
    """It keeps the case as it is at the job's start, whatever happens to the scene meanwhile."""

    afterCancel = "The list of cases shows whether it was kept."
    needsTorch = False

    def __init__(
        self, worker: Worker, folder: Path, source: SegmentedScan, checked: Sequence[str], mayDrop: bool
    ) -> None:
        super().__init__(worker, {})
        self.result: str | None = None  # the case's name
        self.replaced = False
        self.wouldDrop: tuple[str, ...] = ()  # without `mayDrop`, the structures for which it was not kept
        self._mayDrop = mayDrop
        self._set, self._source, self._checked = folder, source, checked

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.KeepRequest:
        node = self._source.segmentation
        if holdsPrediction(node):
            raise InputError(
                f'"{node.GetName()}" is a prediction of growth. Keep what the scan itself shows.'
            )
        (first, scan), *others = _channelsOf(self._source).items()
        files = handOver(SegmentedScan(node, scan), folder)
        # A name that is only spelled otherwise than its segment's must not pass for an absent structure.
        drawn = {each.mask.name for each in files.segments}
        spellings = {name_key(name): name for name in drawn}
        checked = [name if name in drawn else spellings.get(name_key(name), name) for name in self._checked]
        return messages.KeepRequest(
            folder=str(self._set),
            scans={first: files.scan} | {channel: handOverScan(volume, folder) for channel, volume in others},
            segments=tuple(each for each in files.segments if each.mask.name in checked),
            absent=tuple(name for name in checked if name not in drawn),
            may_drop=self._mayDrop,
        )

    def _apply(self, answer: messages.KeepResult) -> None:
        self.result, self.replaced, self.wouldDrop = answer.case, answer.replaced, answer.would_drop


def _channelsOf(source: SegmentedScan) -> dict[str, Any]:
    node = source.segmentation
    names, volumes = segmentedChannels(node), segmentedVolumes(node)
    if source.scan not in volumes or (not names and len(volumes) == 1):
        return {ONLY_CHANNEL: source.scan}
    if len(names) != len(volumes):
        raise InputError(
            f'It is not known which sequences "{node.GetName()}" was made from. Load them, and segment into '
            "it again: your corrections stay."
        )
    return dict(zip(names, volumes, strict=True))


class ChangeSetJob(Job[messages.Result]):
    afterCancel = "The list of cases shows whether it was changed."
    needsTorch = False

    def __init__(self, worker: Worker, message: messages.ChangeSetRequest) -> None:
        super().__init__(worker, {})
        self._message = message

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.ChangeSetRequest:
        return self._message

    def _apply(self, answer: messages.Result) -> None:
        self.result = read_set(Path(self._message.folder)).cases


class OpenKeptJob(Job[messages.ScanResult]):
    """Its result is a new segmentation node on new volumes."""

    needsTorch = False

    def __init__(self, worker: Worker, folder: Path, case: str) -> None:
        super().__init__(worker, {})
        self._set, self._kept, self._name = folder, read_set(folder), case

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.OpenKeptRequest:
        return messages.OpenKeptRequest(str(self._set), self._name, str(folder))

    def _apply(self, answer: messages.ScanResult) -> None:
        assert answer.labels
        case, voxels = self._kept.case(self._name), np.load(answer.labels.path)
        grid = volumeOf(Scan(voxels, np.array(answer.labels.ijk_to_ras)))
        segments = makeSegments(voxels, self._kept.labels, "the training set", grid)
        volumes = addScans(answer, self._name)
        node = slicer.mrmlScene.AddNewNodeByClass(SEGMENTATION_CLASS, f"{self._name} - checked")
        node.SetReferenceImageGeometryParameterFromVolumeNode(next(iter(volumes.values())))
        for segment in segments.values():
            node.GetSegmentation().AddSegment(segment)
        setSegmentedVolumes(node, list(volumes.values()), [] if ONLY_CHANNEL in volumes else list(volumes))
        setCheckedNames(node, [rowText(name, ml > 0) for name, ml in case.checked_ml.items()])
        self.result = node


def addScans(read: messages.ScanResult, name: str) -> dict[str, Any]:
    """New volume nodes, by channel."""
    volumes = {}
    for channel, file in read.scans.items():
        node = volumes[channel] = volumeOf(Scan(np.load(file.path), np.array(file.ijk_to_ras)))
        node.SetName(
            slicer.mrmlScene.GenerateUniqueName(f"{name} {channel}" if len(read.scans) > 1 else name)
        )
        slicer.mrmlScene.AddNode(node).CreateDefaultDisplayNodes()
    return volumes

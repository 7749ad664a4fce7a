"""The segmentation job."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ShuffleMixerCore.models.card import ModelCard

from .Job import Job
from .Record import Record, Structure, writeRecord
from .Scans import warningsAboutVolumes
from .Segments import canTake, makeSegments, measureSegments, replaceUntouched
from .Worker import Event, Worker


@dataclass(frozen=True)
class SegmentResult:
    segmentation: Any  # vtkMRMLSegmentationNode
    volumesMl: dict[str, float]  # by label name; 0 for what was not found
    warnings: list[str]
    device: str
    seconds: float
    modelLoaded: bool  # False when the worker still had the model


class SegmentJob(Job):
    def __init__(
        self, worker: Worker, volumes: dict[str, Any], model: str, card: ModelCard, output: Any, device: str
    ) -> None:
        super().__init__(worker, volumes)
        self.result: SegmentResult | None = None
        self._model, self._card, self._output, self._device = model, card, output, device

    def _request(self, inputs: dict[str, Event], folder: Path) -> Event:
        output = str(folder / "labels.npy")
        return {
            "type": "segment",
            "model": self._model,
            "device": self._device,
            "inputs": inputs,
            "output": output,
        }

    def _apply(self, result: Event, folder: Path) -> None:
        labels, volumes = self._card.labels, list(self._volumes.values())
        segments = makeSegments(np.load(folder / "labels.npy"), self._card, self._reference)
        self.warnings += warningsAboutVolumes(volumes)
        if not segments and not self.warnings:
            self.warnings.append("The model found nothing. Check that it suits this scan and body region.")

        node = self._destination(volumes)
        ids = replaceUntouched(node, segments, self._reference)
        for label in labels:
            if label.value in segments and segments[label.value].GetName() != label.name:
                newName = segments[label.value].GetName()
                self.warnings.append(f'Your segment "{label.name}" was kept. The new one is "{newName}".')
        finished = datetime.datetime.now().isoformat(timespec="seconds")
        structures = [Structure(label.name, ids.get(label.value)) for label in labels]
        record = Record(self._model, self._card.title, finished, result["device"], self.warnings, structures)
        writeRecord(node, record, volumes)

        measures = measureSegments(node)
        volumesMl = {s.name: measures[s.segmentId].milliliters if s.segmentId else 0.0 for s in structures}
        self.result = SegmentResult(
            node, volumesMl, self.warnings, result["device"], result["seconds"], result["model_loaded"]
        )

    def _destination(self, volumes: list[Any]) -> Any:
        """Decided at the end, since the user may draw in the output, or delete it, during the run."""
        scene = slicer.mrmlScene
        if self._output is not None and scene.IsNodePresent(self._output):
            if canTake(self._output, volumes):
                return self._output
            self.warnings.append(
                f'"{self._output.GetName()}" holds your segments for another scan, grid or transform. It was '
                "left as it is, and this result is in a new segmentation."
            )
        name = scene.GenerateUniqueName(f"{self._reference.GetName()} - {self._card.title}")
        node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
        hierarchy = scene.GetSubjectHierarchyNode()
        if scanItem := hierarchy.GetItemByDataNode(self._reference):  # DICOM export wants it in the study
            study = hierarchy.GetItemParent(scanItem)
            hierarchy.SetItemParent(
                hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(study, node), study
            )
        return node

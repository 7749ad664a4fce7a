"""The segmentation job."""

import datetime
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.stage_models import mask_name
from ShuffleMixerCore.models.volumetry import decimals, left_and_right, reported_totals
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.worker import messages

from ..Scene.Frames import browserOf, framesOf
from ..Scene.Lesions import forgetRemovedLesions
from ..Scene.Nodes import fileInStudyOf
from ..Scene.Record import (
    Record,
    Structure,
    Total,
    namesInWarnings,
    resultsInScene,
    segmentedVolumes,
    setSegmentedVolumes,
    writeRecord,
)
from ..Scene.Roi import regionOf
from ..Scene.Scans import toModel, warningsAboutVolumes
from ..Scene.SegmentedScan import ownScan
from ..Scene.Segments import (
    SEGMENTATION_CLASS,
    canHoldResult,
    makeSegments,
    replaceUntouched,
)
from ..Scene.StageNodes import addMask, addRegistered, makeMask, makeRegistered, removeStageNodes
from ..Scene.Uncertainty import makeUncertainty, replaceUncertainty
from ..Scene.Volumes import Volumes
from ..Worker.Client import Worker
from ..Worker.Job import Job
from .Options import Options


@dataclass(frozen=True)
class SegmentResult:
    segmentation: Any  # vtkMRMLSegmentationNode; after a run over every frame, the proxy of the sequence
    volumesMl: dict[str, float]  # by label name; 0 for what was not found or not assessed
    warnings: list[str]
    device: str
    seconds: float
    modelLoaded: bool  # False when the worker still had the model
    uncertainty: Any = None  # vtkMRMLScalarVolumeNode, from 0 to 100
    framesMl: dict[str, dict[str, float]] = field(
        default_factory=dict
    )  # `volumesMl` by each frame's index value
    totalsMl: dict[str, float] = field(default_factory=dict)
    asymmetryPercent: dict[str, float | None] = field(default_factory=dict)  # by the name of a pair's total
    notAssessed: list[str] = field(default_factory=list)  # names of labels and totals
    registered: dict[str, Any] = field(default_factory=dict)  # volume nodes by channel, but for the first
    mask: Any = None  # vtkMRMLSegmentationNode
    confidence: dict[str, float] = field(default_factory=dict)  # of the labels and totals that were found


class SegmentJob(Job[messages.SegmentResult]):
    def __init__(
        self,
        worker: Worker,
        volumes: dict[str, Any],
        model: str,
        card: ModelCard,
        output: Any,
        options: Options,
    ) -> None:
        super().__init__(worker, volumes)
        self.result: SegmentResult | None = None
        self._model, self._card, self._output, self._options = model, card, output, options
        self._region = None if options.roi is None else regionOf(options.roi, self._reference)

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.SegmentRequest:
        self._message = messages.SegmentRequest(
            model=self._model,
            inputs=inputs,
            output=str(folder / "labels.npy"),
            device=self._options.device,
            quality=self._options.quality,
            force=bool(self._options.force),
            region=None if self._region is None else self._region.tolist(),
            uncertainty=str(folder / "uncertainty.npy") if self._options.uncertainty else None,
            stages=str(folder / "mask.npy") if self._options.stages else None,
            structures=self._options.structures,
        )
        return self._message

    def _apply(self, answer: messages.SegmentResult) -> None:
        segments, uncertainty = self._read(self._reference)
        copies, mask = self._readStages(answer)
        self.warnings += self._warningsAboutScene()
        if len(framesOf(self._reference)) > 1:
            browser = browserOf(self._reference)
            self.warnings.append(
                f"This result belongs to frame {browser.GetSelectedItemNumber() + 1} alone, and stays as it "
                'is when the sequence plays. To segment them all, tick "Every frame" under Options.'
            )

        node = self._destination()
        if ownScan(node) is not self._reference:
            forgetRemovedLesions(node)
        ids = replaceUntouched(node, segments, self._reference)
        for label in self._card.labels:
            if label.value in segments and segments[label.value].GetName() != label.name:
                newName = segments[label.value].GetName()
                self.warnings.append(f'Your segment "{label.name}" was kept. The new one is "{newName}".')
        record = self._record(answer, ids)
        self._noteVolumes(node)
        writeRecord(node, record)
        results = resultsInScene()
        removeStageNodes(node, {*results, *(scan for each in results for scan in segmentedVolumes(each))})
        volumes = Volumes(record, node)
        self.result = SegmentResult(
            node,
            volumes.byName(),
            self.warnings,
            answer.device,
            answer.seconds,
            answer.model_loaded,
            replaceUncertainty(node, uncertainty),
            totalsMl=volumes.totals(),
            asymmetryPercent=volumes.asymmetries(),
            notAssessed=record.notAssessed,
            registered={
                channel: addRegistered(node, copy, self._volumes[channel], self._reference)
                for channel, copy in copies.items()
            },
            mask=addMask(node, mask, self._reference) if mask else None,
            confidence=record.confidence,
        )

    def _noteVolumes(self, node: Any) -> None:
        channels = list(self._volumes) if len(self._card.channels) > 1 else []
        setSegmentedVolumes(node, list(self._volumes.values()), channels)

    def _read(self, grid: Any) -> tuple[dict[int, Any], Any]:
        """The segments by label value, and the uncertainty if it was asked for. Neither is in the scene."""
        segments = makeSegments(_mapped(self._message.output), self._card.labels, self._card.title, grid)
        if not segments and not self.warnings:
            self.warnings.append("The model found nothing. Check that it suits this scan and body region.")
        if self._message.uncertainty is None:
            return segments, None
        return segments, makeUncertainty(_mapped(self._message.uncertainty), grid)

    def _readStages(self, answer: messages.SegmentResult) -> tuple[dict[str, Any], dict[int, Any]]:
        """The registered volumes by channel, and the mask's segment. Neither is in the scene."""
        copies = {
            channel: makeRegistered(self._volumes[channel], self._reference, np.array(transform))
            for channel, transform in answer.transforms.items()
            if self._volumes[channel] is not self._reference
        }
        if answer.mask is None:
            return copies, {}
        return copies, makeMask(_mapped(answer.mask), mask_name(self._card), self._reference)

    def _warningsAboutScene(self) -> list[str]:
        warnings = warningsAboutVolumes(list(self._volumes.values()))
        if self._region is not None:
            try:
                isInPlace = np.allclose(regionOf(self._options.roi, self._reference), self._region)
            except InputError:
                isInPlace = False
            if not isInPlace:
                warnings.append(
                    f'"{self._options.roi.GetName()}" was changed during the run. The segments end where it '
                    "was at the start. Run again to use it as it is now."
                )
        return warnings

    def _record(
        self, answer: messages.SegmentResult, ids: dict[int, str], frame: str | None = None
    ) -> Record:
        leastCertain = None
        if answer.least_certain is not None:
            leastCertain = np.linalg.solve(toModel(self._reference), [*answer.least_certain, 1])[:3].tolist()
        return Record(
            model=self._model,
            modelTitle=self._card.title,
            finished=datetime.datetime.now().isoformat(timespec="seconds"),
            device=answer.device,
            warnings=self.warnings,
            structures=[
                Structure(label.name, ids.get(label.value), decimals(self._card, [label.value]))
                for label in self._card.labels
            ],
            quality=self._options.quality,
            roi=None if self._options.roi is None else self._options.roi.GetName(),
            frame=frame,
            leastCertain=leastCertain,
            totals=_totals(self._card),
            notAssessed=list(answer.not_assessed),
            confidence=answer.confidence,
            minConfidence=self._card.expects.min_confidence,
            nodeNames=self._nodeNames(),
            modelSha256=answer.model_sha256,
        )

    def _nodeNames(self) -> dict[str, str]:
        """An export takes them out of the warnings, also after the nodes have been renamed."""
        scans = [
            *(each.name for each in self._message.inputs.values()),
            *(v.GetName() for v in self._volumes.values()),
        ]
        others = [node.GetName() for node in (self._options.roi, self._output) if node]
        return namesInWarnings(scans, others)

    def _problemWithOutput(self, output: Any) -> str | None:
        if browserOf(output) is not None:
            return "changes with the frames of a sequence"
        if not canHoldResult(output, list(self._volumes.values())):
            return "holds your segments for another scan, grid or transform"
        return None

    def _destination(self) -> Any:
        """The result's node. It is chosen last, since the user may edit or delete the output meanwhile."""
        scene = slicer.mrmlScene
        if self._output is not None and scene.IsNodePresent(self._output):
            problem = self._problemWithOutput(self._output)
            if problem is None:
                return self._output
            self.warnings.append(
                f'"{self._output.GetName()}" {problem}. It was left as it is, and this result is in a new '
                "segmentation."
            )
        name = scene.GenerateUniqueName(f"{self._scanName()} - {self._card.title}")
        node = scene.AddNewNodeByClass(SEGMENTATION_CLASS, name)
        fileInStudyOf(self._reference, node)
        return node

    def _scanName(self) -> str:
        return self._reference.GetName()


def _totals(card: ModelCard) -> list[Total]:
    names, totals = {label.value: label.name for label in card.labels}, []
    for total in reported_totals(card):
        pair = left_and_right(card, total)
        parts = [names[value] for value in pair or total.values]
        totals.append(Total(total.name, parts, pair is not None, decimals(card, total.values)))
    return totals


def _mapped(path: str) -> np.ndarray:
    """Memory-mapped, to save a copy. Keep no reference to it, or Windows cannot remove the file."""
    return np.asarray(np.load(path, mmap_mode="r"))

"""Comparing two segmented scans as they are at the job's start."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ShuffleMixerCore.reporting.comparison.changes import Changes
from ShuffleMixerCore.reporting.comparison.identity import interval_days
from ShuffleMixerCore.worker import messages

from ..Scene.SegmentedScan import SegmentedScan
from ..Worker.Client import Worker
from ..Worker.Handover import handOver, privateNames, removalWarnings
from ..Worker.Outputs import deliver
from ..Worker.SegmentedScanJob import SegmentedScanJob
from .Dates import checkScans, identityOf, patientDetailsOf, runWarnings
from .Nodes import addChange, addRegisteredPrior, removeEarlierNodes


@dataclass(frozen=True)
class CompareResult:
    changes: Changes
    prior: SegmentedScan
    current: SegmentedScan
    registeredPrior: Any  # vtkMRMLScalarVolumeNode; None if the scans did not register
    change: Any  # vtkMRMLSegmentationNode of what grew and shrank, not yet visible; None likewise
    files: list[Path]


class CompareJob(SegmentedScanJob[messages.TwoDatesResult]):
    result: CompareResult | None
    afterCancel = "No segments were changed, and no file was written."

    def __init__(
        self,
        worker: Worker,
        sources: tuple[SegmentedScan, SegmentedScan],
        output: Path | None,
        samePatient: bool,
        patientDetails: bool,
    ) -> None:
        super().__init__(worker, sources)
        self._output, self._samePatient, self._patientDetails = output, samePatient, patientDetails

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.TwoDatesRequest:
        prior, current = self._sources
        segmentations = [prior.segmentation, current.segmentation]
        warnings = (
            *checkScans(prior.scan, current.scan, self._samePatient),
            *runWarnings(segmentations),
        )
        return messages.TwoDatesRequest(
            prior=self._dateFiles(prior, folder),
            current=self._dateFiles(current, folder),
            interval_days=interval_days(identityOf(prior.scan), identityOf(current.scan)),
            warnings=warnings,
            folder=str(folder),
            output=str(self._output) if self._output else None,
        )

    def _dateFiles(self, source: SegmentedScan, folder: Path) -> messages.DateFiles:
        files = handOver(source, folder)
        return messages.DateFiles(
            source=replace(files, warnings=(*files.warnings, *removalWarnings(source.segmentation))),
            private_names=privateNames(source),
            patient=patientDetailsOf(source.scan) if self._patientDetails else {},
        )

    def _apply(self, answer: messages.TwoDatesResult) -> None:
        prior, current = self._sources
        files = [self._output / Path(each).name for each in answer.files] if self._output else []
        deliver(answer.files, files)
        removeEarlierNodes(keep=(prior.scan, current.scan))
        for display in filter(None, (prior.scan.GetDisplayNode(), current.scan.GetDisplayNode())):
            if answer.intensity_window and display.GetAutoWindowLevel():
                display.SetAutoWindowLevel(False)
                display.SetWindowLevelMinMax(*answer.intensity_window)
        self.warnings = list(answer.changes.warnings)
        self.result = CompareResult(
            answer.changes,
            prior,
            current,
            addRegisteredPrior(answer.registered_prior, prior, current) if answer.registered_prior else None,
            addChange(answer.masks) if answer.masks else None,
            files,
        )

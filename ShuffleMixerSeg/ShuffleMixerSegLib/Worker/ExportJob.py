"""Writing the report of a segmentation as it is at the job's start."""

from dataclasses import dataclass
from pathlib import Path

from ShuffleMixerCore.reporting.measurements import Measurements
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.worker import messages

from ..Scene.Dicom import dicomFilesOf, seriesSpaceOf
from ..Scene.SegmentedScan import SegmentedScan
from .Client import Worker
from .Handover import handOver, privateNames, removalWarnings
from .Job import Job
from .Outputs import deliver

_TRANSFORMED = (
    "The scan is under a transform in Slicer. These files describe it without that, as its DICOM series "
    "lies, so their figures may differ from the panel's."
)


@dataclass(frozen=True)
class ExportResult:
    files: list[Path]
    measurements: Measurements
    warnings: list[str]


class ExportJob(Job[messages.ExportResult]):
    """The worker has its own copies, so the job goes on when a node is removed or the scene is closed."""

    afterCancel = "No file was written."
    needsTorch = False

    def __init__(
        self, worker: Worker, source: SegmentedScan, files: list[Path], patientDetails: bool
    ) -> None:
        super().__init__(worker, {})
        self.result: ExportResult | None = None
        self._source, self._files, self._patientDetails = source, files, patientDetails

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.ExportRequest:
        node, scan = self._source.segmentation, self._source.scan
        isDicom = any(file.name.lower().endswith(".dcm") for file in self._files)
        series = dicomFilesOf(scan) if isDicom else []
        space = seriesSpaceOf(scan) if isDicom else None
        self.sourceState = self._source.state()
        return messages.ExportRequest(
            source=handOver(self._source, folder, space),
            outputs=tuple(map(str, self._files)),
            folder=str(folder),
            is_dicom=isDicom,
            series=tuple(map(str, series or self._seriesForPatient())),
            patient_details=self._patientDetails,
            private_names=privateNames(self._source),
            warnings=(*[_TRANSFORMED] * (space is not None), *removalWarnings(node)),
        )

    def _seriesForPatient(self) -> list[Path]:
        if not self._patientDetails:
            return []
        try:
            return dicomFilesOf(self._source.scan)
        except InputError:
            self.warnings.append("Without the scan's DICOM files, its name is the only patient detail.")
            return []

    def _apply(self, answer: messages.ExportResult) -> None:
        deliver(answer.files, self._files)
        self.warnings += answer.measurements.warnings
        if self._source.state() not in (None, self.sourceState):
            self.warnings.append("The files lack the changes that were made during the export. Export again.")
        self.result = ExportResult(self._files, answer.measurements, self.warnings)

"""Measuring, correcting and exporting any segmentation, for the tabs and for scripts."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ShuffleMixerCore.reporting.measurements import Measurements, Measures, StructureMeasures
from ShuffleMixerCore.runtime.errors import InputError

from ..Scene import Lesions
from ..Scene.SegmentedScan import SegmentedScan
from ..Scene.Segments import segmentIdsByName
from .BaseLogic import BaseLogic
from .ExportJob import ExportJob, ExportResult
from .MeasureJob import MeasureJob


class MeasureLogic(BaseLogic):
    def measure(self, segmentation: Any, scan: Any = None) -> Measurements:
        """Run `startMeasure` and wait. Raises RuntimeError when it fails or is cancelled."""
        return self.startMeasure(segmentation, scan).waitForResult()

    def startMeasure(self, segmentation: Any, scan: Any = None) -> MeasureJob:
        """Start measuring a segmentation node as the views show it. Raises InputError when that cannot start.

        scan: a scalar volume node, or None for the one that the segmentation was made on.
        """
        return MeasureJob(self.measuringWorker, [SegmentedScan.of(segmentation, scan)]).start()

    def removeLesion(self, segmentation: Any, structure: StructureMeasures, lesion: Measures) -> None:
        """Erase one of the `lesions` of a measured structure. That of a total leaves all of its parts."""
        ids = segmentIdsByName(segmentation)
        parts = [ids[name] for name in structure.parts or [structure.name] if name in ids]
        if lesion not in structure.lesions or lesion.center_ras_mm is None:
            raise InputError(f'That is not a lesion of "{structure.name}". Give one of its `lesions`.')
        Lesions.removeLesion(segmentation, parts, lesion.center_ras_mm, structure.name, lesion.volume_ml)

    def restoreLesion(self, segmentation: Any) -> None:
        """Put back the lesion that was removed last, also after the scene was saved and reopened."""
        Lesions.restoreLesion(segmentation)

    def export(self, *arguments: Any, **options: Any) -> ExportResult:
        """Run `startExport` and wait. Raises RuntimeError when it fails or is cancelled."""
        return self.startExport(*arguments, **options).waitForResult()

    def startExport(
        self,
        segmentation: Any,
        outputs: str | Path | Iterable[str | Path],
        scan: Any = None,
        *,
        patientDetails: bool = False,
    ) -> ExportJob:
        """Start writing the report of a segmentation as it is now. Raises InputError when that cannot start.

        outputs: files, which are replaced. Each ends in .pdf, .csv, .json, .seg.dcm or .sr.dcm. The last
            two need a scan that the DICOM module loaded.
        scan: as for `startMeasure`.
        patientDetails: name the patient and the scan in the PDF, CSV and JSON.
        """
        given = [outputs] if isinstance(outputs, str | Path) else outputs
        if not (files := [Path(each).expanduser().absolute() for each in given]):
            raise InputError("No output is named. Give at least one file, such as report.pdf.")
        source = SegmentedScan.of(segmentation, scan)
        return ExportJob(self.measuringWorker, source, files, bool(patientDetails)).start()

"""What the tab Compare does, for scripts and the Python console."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import slicer

from ShuffleMixerCore.runtime.errors import InputError

from ..Scene.SegmentedScan import SegmentedScan
from ..Worker.BaseLogic import BaseLogic
from .CompareJob import CompareJob, CompareResult
from .Dates import checkScans


class CompareLogic(BaseLogic):
    startSegment: Callable[..., Any]  # the module's logic has it from the tab Segment

    def compare(
        self, prior: Any, current: Any, model: str | Path | None = None, **options: Any
    ) -> CompareResult:
        """Run `startCompare` and wait. Raises RuntimeError when it fails or is cancelled.

        With a `model`, a date may also be given as for `segment`, and is segmented first.
        """
        dates = [prior, current]
        if model is not None:
            scans = [_scanOf(each) for each in dates]
            checkScans(scans[0], scans[1], bool(options.get("samePatient")))
            dates = [
                each if _isSegmented(each) else self.startSegment(each, model).waitForResult().segmentation
                for each in dates
            ]
        return self.startCompare(*dates, **options).waitForResult()

    def startCompare(
        self,
        prior: Any,
        current: Any,
        *,
        output: str | Path | None = None,
        samePatient: bool = False,
        patientDetails: bool = False,
    ) -> CompareJob:
        """Start comparing two dates as the views show them. Raises InputError when that cannot start.

        prior, current: a segmentation node, or a pair of one and the scan to measure it on.
        output: a folder, in which comparison.json and comparison.pdf are replaced.
        samePatient: compare even if the scans' DICOM names different patients.
        patientDetails: name the patient and the scans in the files.
        """
        sources = (_source(prior), _source(current))
        if sources[0].segmentation is sources[1].segmentation:
            raise InputError(
                f'"{sources[0].segmentation.GetName()}" is chosen for both dates. Choose each scan\'s own.'
            )
        folder = None if output is None else Path(output).expanduser().absolute()
        return CompareJob(self.worker, sources, folder, bool(samePatient), bool(patientDetails)).start()


def _isSegmented(date: Any) -> bool:
    return isinstance(date, tuple | slicer.vtkMRMLSegmentationNode)


def _source(date: Any) -> SegmentedScan:
    return SegmentedScan.of(*date) if isinstance(date, tuple) else SegmentedScan.of(date)


def _scanOf(date: Any) -> Any:
    if _isSegmented(date):
        return _source(date).scan
    scan = next(filter(None, date.values()), None) if isinstance(date, Mapping) else date
    if not isinstance(scan, slicer.vtkMRMLVolumeNode):
        raise InputError("A date is neither a segmentation nor a scan. Give one of these nodes for each.")
    return scan

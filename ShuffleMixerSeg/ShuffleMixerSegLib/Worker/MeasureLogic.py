"""Measuring, correcting and exporting any segmentation, for the tabs and for scripts."""

from typing import Any

from ShuffleMixerCore.reporting.measurements import Measurements

from ..Scene.SegmentedScan import SegmentedScan
from .BaseLogic import BaseLogic
from .MeasureJob import MeasureJob


class MeasureLogic(BaseLogic):
    def measure(self, segmentation: Any, scan: Any = None) -> Measurements:
        """Run `startMeasure` and wait. Raises RuntimeError when it fails or is cancelled."""
        return self.startMeasure(segmentation, scan).waitForResult()

    def startMeasure(self, segmentation: Any, scan: Any = None) -> MeasureJob:
        """Start measuring a segmentation node as the views show it. Raises InputError when that cannot start.

        scan: a scalar volume node, or None for the one that the segmentation was made on.
        """
        return MeasureJob(self._measuringWorker, [SegmentedScan.of(segmentation, scan)]).start()

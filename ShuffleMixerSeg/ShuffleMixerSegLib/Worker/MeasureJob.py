"""Measuring a segmentation on its scan."""

from pathlib import Path

from ShuffleMixerCore.reporting.measurements import Measurements
from ShuffleMixerCore.worker import messages

from .Handover import handOver
from .SegmentedScanJob import SegmentedScanJob


class MeasureJob(SegmentedScanJob[messages.MeasureResult]):
    result: Measurements | None

    def _request(self, inputs: dict[str, messages.VolumeFile], folder: Path) -> messages.MeasureRequest:
        return messages.MeasureRequest(handOver(self._sources[0], folder))

    def _apply(self, answer: messages.MeasureResult) -> None:
        self.result, self.warnings = answer.measurements, list(answer.measurements.warnings)

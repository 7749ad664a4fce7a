"""The Measure tab's choices in the module's parameter node."""

from typing import Any

from ..Scene.Settings import Settings


class MeasureSettings(Settings):
    def segmentation(self) -> Any:
        return self._reference("Measure.Segmentation")

    def scan(self) -> Any:
        return self._reference("Measure.Scan")

    def choose(self, segmentation: Any, scan: Any) -> None:
        self._setReference("Measure.Segmentation", segmentation)
        self._setReference("Measure.Scan", scan)

"""The base class of the tabs that show the table of figures."""

from ...Worker.MeasureLogic import MeasureLogic
from ..BasePanel import BasePanel
from .View import MeasurementsView


class MeasuringPanel(BasePanel):
    """Its form has a `measurementsHolder`. `_draw` calls the view's `show`, and watches its `watched`."""

    def __init__(self, logic: MeasureLogic) -> None:
        super().__init__(logic)
        self._measurements = MeasurementsView(self.ui, logic, self._addRunView, self._refreshSoon)

    def exit(self) -> None:
        """Out of sight nothing is measured, so the diameters must not stay in the views."""
        super().exit()
        self._measurements.show(None)

    def cleanup(self) -> None:
        super().cleanup()
        self._measurements.cleanup()

    def _onPlaceChanged(self) -> None:
        self._measurements.measureAgain()
        super()._onPlaceChanged()

    def _onSceneClosing(self) -> None:
        self._measurements.show(None)

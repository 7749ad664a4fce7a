"""Keeping a segmentation's figures up to date in the background."""

from collections.abc import Callable
from typing import Any

from ShuffleMixerCore.reporting.measurements import Measurements
from ShuffleMixerCore.runtime.errors import InputError

from ...Scene.SegmentedScan import SegmentedScan
from ...Worker.Job import JobState
from ...Worker.MeasureJob import MeasureJob
from ...Worker.MeasureLogic import MeasureLogic
from ..Widgets import singleShotTimer

_QUIET_MS = 200  # a playing sequence or a dragged transform is measured once it rests
_OUTDATED = "The figures are no longer wanted."
_NO_PACKAGES = "Intensities, diameters and lesions need Python packages that Slicer lacks."


class LiveMeasurements:
    """Keeps each outcome with the state that it belongs to, and offers it for that state only."""

    def __init__(self, owner: Any, logic: MeasureLogic, onChange: Callable[[], None]) -> None:
        self._logic, self._onChange = logic, onChange
        self._timer = singleShotTimer(owner, self._start)
        self._source: SegmentedScan | None = None
        self._state: object = None
        self._job: MeasureJob | None = None
        self._outcome: tuple[object, Measurements | str] | None = None

    def follow(self, source: SegmentedScan | None, state: object) -> Measurements | str | None:
        """The figures for `state`, or why there are none. None until `onChange` tells that they are there."""
        hasChanged = state != self._state
        self._source, self._state = source, state
        # Cancelling a worker that is still starting would only start it again.
        if hasChanged and self._job is not None and self._job.fraction:
            self._job.cancel(_OUTDATED)
        isKnown = self._outcome is not None and self._outcome[0] == state
        if source is None or isKnown:
            self._timer.stop()
        elif self._job is None and (hasChanged or not self._timer.active):
            self._timer.start(_QUIET_MS)
        return self._outcome[1] if self._outcome and isKnown else None

    def forget(self) -> None:
        self._outcome = None

    def cleanup(self) -> None:
        self._timer.stop()
        if self._job is not None:
            self._job.onChange = lambda: None
            self._job.cancel()

    def _start(self) -> None:
        if (source := self._source) is None:
            return
        try:
            if self._logic.missingPackages():
                raise InputError(_NO_PACKAGES)
            job = self._job = self._logic.startMeasure(source.segmentation, source.scan)
        except InputError as error:
            self._outcome = self._state, str(error)
            self._onChange()
        else:
            job.onChange = lambda: self._onJobChanged(job)

    def _onJobChanged(self, job: MeasureJob) -> None:
        if job.state is JobState.RUNNING:
            return
        self._job, (state,) = None, job.states
        if job.result is not None:
            self._outcome = state, job.result
        elif state == self._state and job.message != _OUTDATED:
            self._outcome = state, job.message
        self._onChange()

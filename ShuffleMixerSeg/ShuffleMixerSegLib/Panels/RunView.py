"""The controls that any job needs: progress, Cancel, messages and the device."""

import math
from collections.abc import Callable
from typing import Any

import slicer

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.packages import name_of

from ..Worker.BaseLogic import BaseLogic
from ..Worker.Job import Job, JobState

_ERROR_STYLE = "border: 2px solid #d9534f; padding: 6px;"  # no text color, so that it suits dark themes too


class RunView:
    """Runs one job at a time, after offering to install what is missing.

    Its widgets are `cancelButton`, `progressBar` and `statusLabel`, or with the prefix "batch",
    `batchCancelButton` and so on. One whose jobs may leave this computer also has a `placeLabel`. A tab's
    views share `deviceLabel`. `onChange` is called when `busy` is set.
    """

    def __init__(self, ui: Any, prefix: str, logic: BaseLogic, onChange: Callable[[], None]) -> None:
        self.busy = False
        self._logic, self._onChange = logic, onChange

        def named(name: str) -> str:
            return f"{prefix}{name[0].upper()}{name[1:]}" if prefix else name

        self._cancelButton, self._progressBar, self._statusLabel = (
            getattr(ui, named(name)) for name in ("cancelButton", "progressBar", "statusLabel")
        )
        self._placeLabel = getattr(ui, named("placeLabel"), None)
        self._ui, self._place = ui, logic.place
        self._job: Job | None = None
        self._checkedDevice: str | None = None
        self._cancelButton.connect("clicked()", self._onCancel)
        self._showProgress()
        self.showPlace()
        self.say("")

    def say(self, message: str, isError: bool = False) -> None:
        self._statusLabel.text = message
        self._statusLabel.visible = bool(message)
        self._statusLabel.styleSheet = _ERROR_STYLE if isError else ""

    def showDevice(self, description: str) -> None:
        self._ui.deviceLabel.text = f"Device: {description}"

    def askForDevice(self, device: str = "auto") -> None:
        """Show the device. Asking starts the worker, so that torch is loaded before the first click."""
        if self._checkedDevice == device:
            return
        self._checkedDevice = None
        if self._logic.missingPackages():
            self.showDevice("not known yet. The first run offers to install the missing packages.")
            return
        try:
            self._logic.describeDevice(self.showDevice, device)
        except InputError as error:
            self.showDevice(f"unknown. {error}")
        else:
            self._checkedDevice = device
            self.showDevice("checking...")

    def showPlace(self) -> None:
        place = self._logic.place
        if self._placeLabel is not None:
            where = f"on {place.host}, to which the scan is sent" if place.host else f"in {place.python}"
            self._placeLabel.text, self._placeLabel.visible = f"Runs {where}.", bool(place.python)
        if place != self._place and not self.busy:
            self.say("")  # an error of the last place would seem to be one of this
        self._place, self._checkedDevice = place, None

    def run(self, start: Callable[[], Job], onSuccess: Callable[[Any], None]) -> None:
        self.withPackages(lambda: self.start(start, onSuccess))

    def withPackages(self, work: Callable[[], None]) -> None:
        """Does the work at once, or offers to install the missing packages and does it then."""
        if not (missing := self._logic.missingPackages()):
            work()
            return
        hasTorch = "torch" in map(name_of, missing)
        size = "With PyTorch this can take several gigabytes and many minutes. " * hasTorch
        question = (
            f"ShuffleMixer needs these Python packages: {', '.join(missing)}.\n\n"
            f"Download and install them into Slicer now? {size}You can go on working meanwhile, and no scan "
            "leaves this computer for it."
        )
        if slicer.util.confirmOkCancelDisplay(question):
            self.start(self._logic.startInstall, lambda _: work())
        else:
            self.say("Nothing was installed, and the model cannot run without these packages.")

    def start(self, start: Callable[[], Job], onSuccess: Callable[[Any], None]) -> None:
        """As `run`, without looking for packages."""
        self.say("")
        self._setBusy(True)
        try:
            job = self._job = start()
            job.onChange = lambda: self._onJobChanged(job, onSuccess)
        except InputError as error:
            self.say(str(error), isError=True)
        except Exception as error:
            self.say(
                f"The run could not start ({error!r}). The Python console has the details.", isError=True
            )
            raise
        finally:
            self._setBusy(self._job is not None)

    def cleanup(self) -> None:
        if self._job is not None:
            self._job.onChange = lambda: None
            self._job.cancel()

    def _onCancel(self) -> None:
        if self._job is not None:
            self._job.cancel()

    def _onJobChanged(self, job: Job, onSuccess: Callable[[Any], None]) -> None:
        if job.state is JobState.RUNNING:
            self._showProgress()
            return
        self._job = None
        try:
            if job.state is JobState.SUCCEEDED:
                self.say("")
                onSuccess(job)
            elif job.state is JobState.FAILED:
                self.say("\n\n".join([job.message, *job.warnings]), isError=True)
            else:
                self.say(f"{job.message} {job.afterCancel}")
        finally:
            self._setBusy(self._job is not None)

    def _setBusy(self, busy: bool) -> None:
        self.busy = busy
        self._showProgress()
        self._onChange()

    def _showProgress(self) -> None:
        job = self._job
        self._progressBar.visible = job is not None
        self._cancelButton.enabled = job is not None and not job.message
        if job is not None:
            self._progressBar.value = round(100 * job.fraction)
            left = "" if job.secondsLeft is None else f", about {duration(job.secondsLeft)} left"
            self.say(f"{job.stage}{left}")


def duration(seconds: float) -> str:
    return f"{max(1, math.ceil(seconds))} s" if seconds < 90 else f"{round(seconds / 60)} min"

"""The controls that any job needs: progress, Cancel, messages and the device."""

import math
from collections.abc import Callable
from typing import Any

import slicer

from ShuffleMixerCore.runtime.errors import InputError

from ..Worker.BaseLogic import BaseLogic
from ..Worker.Job import Job, JobState

_ERROR_STYLE = "border: 2px solid #d9534f; padding: 6px;"  # no text color, so that it suits dark themes too


class RunView:
    """Runs one job at a time, after offering to install what is missing.

    Its widgets are `cancelButton`, `progressBar` and `statusLabel`, or with the prefix "batch",
    `batchCancelButton` and so on. A tab's views share `deviceLabel`. `onChange` is called when `busy` is set.
    """

    def __init__(self, ui: Any, prefix: str, logic: BaseLogic, onChange: Callable[[], None]) -> None:
        self.busy = False
        self._logic, self._onChange = logic, onChange
        self._cancelButton, self._progressBar, self._statusLabel = (
            getattr(ui, f"{prefix}{name[0].upper()}{name[1:]}" if prefix else name)
            for name in ("cancelButton", "progressBar", "statusLabel")
        )
        self._ui = ui
        self._job: Job | None = None
        self._checkedDevice: str | None = None
        self._cancelButton.connect("clicked()", self._onCancel)
        self._showProgress()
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
            self.showDevice("not known yet. The first run offers to install PyTorch and other packages.")
            return
        try:
            self._logic.describeDevice(self.showDevice, device)
        except InputError as error:
            self.showDevice(f"unknown. {error}")
        else:
            self._checkedDevice = device
            self.showDevice("checking...")

    def run(self, start: Callable[[], Job], onSuccess: Callable[[Any], None]) -> None:
        self.say("")
        self._setBusy(True)
        try:
            if self.hasPackages():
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

    def hasPackages(self) -> bool:
        """Offers to install the missing ones. Raises InputError when that fails."""
        missing = self._logic.missingPackages()
        if not missing:
            return True
        question = (
            f"ShuffleMixer needs these Python packages: {', '.join(missing)}.\n\n"
            "Download and install them into Slicer now? With PyTorch this can take several gigabytes and "
            "many minutes, during which Slicer responds slowly. No scan leaves this computer."
        )
        if not slicer.util.confirmOkCancelDisplay(question):
            self.say("Nothing was installed, and the model cannot run without these packages.")
            return False
        self.say("Installing packages. The Python console shows the progress.")
        with slicer.util.WaitCursor():
            self._logic.installPackages()
        self.say("")
        return True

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
                onSuccess(job)
            elif job.state is JobState.FAILED:
                self.say("\n\n".join([job.message, *job.warnings]), isError=True)
            else:
                self.say(f"{job.message} {job.afterCancel}")
        finally:
            self._setBusy(False)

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

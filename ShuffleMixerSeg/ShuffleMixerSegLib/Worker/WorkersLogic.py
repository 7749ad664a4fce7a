"""The part of the module's logic that owns the workers: where they run, their packages and their device."""

from collections.abc import Callable
from pathlib import Path

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from ShuffleMixerCore.models.library import data_folder
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.packages import REQUIREMENTS
from ShuffleMixerCore.worker import messages

from . import Packages
from .Client import Worker
from .InstallJob import InstallJob
from .Job import JobState
from .OwnWorkerJob import OwnWorkerJob
from .Place import Place, agreedHosts, agreeTo, storedPlace, storePlace


class WorkersLogic(ScriptedLoadableModuleLogic):
    """Owns the worker process, which keeps its models loaded until `close` or the end of Slicer.

    A second one measures and exports, so that neither waits for a run or a batch.
    """

    def __init__(self) -> None:
        super().__init__()
        place = storedPlace()
        self.worker, self.measuringWorker = Worker(place), Worker(place.local)
        self.placeObservers: list[Callable[[], None]] = []
        self._ownJobs: list[OwnWorkerJob] = []

    @property
    def place(self) -> Place:
        return self.worker.place

    def runOn(self, python: str | Path = "", host: str = "", *, agreed: bool = False) -> None:
        """Choose where jobs run from now on, also after a restart. Without arguments, in Slicer's Python.

        python: the program of another Python, on this computer or on `host`.
        host: another computer, as `ssh` knows it.
        agreed: the user agrees that voxels and own models go to `host`. It is needed once for each host.
        """
        host, python = host.strip(), str(python).strip()
        place = Place(python or "python3", host) if host else Place(python and str(Path(python).expanduser()))
        place.requireUsable()
        self._requireIdle()
        if host and host not in agreedHosts():
            if not agreed:
                raise InputError(f"The scans' voxels would be sent to {host}. To agree, pass agreed=True.")
            agreeTo(host)
        storePlace(place)
        self.worker.place, self.measuringWorker.place = place, place.local
        self._renewWorkers()

    def missingPackages(self) -> list[str]:
        return self.place.missingPackages()

    def installPackages(self) -> None:
        """Install the missing packages into Slicer, without asking. Raises InputError when that fails."""
        if self.missingPackages():
            job = self.startInstall()
            job.wait()
            if job.state is not JobState.SUCCEEDED:
                raise InputError(job.message)

    def startInstall(self) -> InstallJob:
        return self._start(Packages.installRequest(withNetworks=not self.place.host), self._onInstalled)

    def setUpPython(self) -> Path:
        """Download a Python with all packages, run on it from now on, and return its program."""
        return Path(self.startSetUpPython().waitForResult())

    def startSetUpPython(self) -> InstallJob:
        self._requireIdle()
        self._renewWorkers()  # they may run in the Python that is replaced
        return self._start(messages.SetUpRequest(str(self.ownPythonFolder()), REQUIREMENTS), self._onSetUp)

    def ownPythonFolder(self) -> Path:
        return data_folder() / "python"

    def doctor(self, callback: Callable[[list[tuple[str, str]]], None]) -> None:
        """Later tell `callback` the versions, the device and any remedy, as headings with text."""
        own = [("Slicer", slicer.app.applicationVersion)]
        if self.place.python and not self.place.host:
            own.append(("Runs in", self.place.python))
        if missing := self.missingPackages():
            own.append(("Missing", f"{', '.join(missing)}. Click Segment, which offers to install them."))

        def listen(event: messages.Event) -> None:
            if isinstance(event, messages.DoctorResult):
                callback([*own, *event.report])
            elif isinstance(event, messages.ErrorEvent):
                callback([*own, ("Worker", event.message)])
            elif isinstance(event, messages.CancelledEvent):
                callback([*own, ("Worker", "It was stopped. Check again.")])

        try:
            self.worker.submit(messages.DoctorRequest(), listen)
        except InputError as error:
            listen(messages.ErrorEvent(str(error)))

    def describeDevice(
        self,
        callback: Callable[[str], None],
        device: str = "auto",
        onError: Callable[[str], None] | None = None,
    ) -> None:
        """Start the worker, and later tell `callback` which device a run would use and why."""

        def listen(event: messages.Event) -> None:
            if isinstance(event, messages.DeviceResult):
                callback(event.device)
            elif isinstance(event, messages.ErrorEvent) and onError:
                onError(event.message)
            elif isinstance(event, messages.ErrorEvent):
                callback(f"unknown. {event.message}")

        self.worker.submit(messages.DeviceRequest(device), listen)

    def close(self) -> None:
        """Cancel any run and end the worker, which frees its memory. The next run starts a new one."""
        self.worker.close()
        self.measuringWorker.close()
        for job in self._ownJobs:
            job.close()

    def adopt(self, job: OwnWorkerJob) -> None:
        """`close` then ends its worker too."""
        self._ownJobs = [*self._running(), job]

    def _running(self) -> list[OwnWorkerJob]:
        return [job for job in self._ownJobs if job.state is JobState.RUNNING]

    def _isBusy(self) -> bool:
        return self.worker.isBusy or any(not isinstance(job, InstallJob) for job in self._running())

    def _start(
        self, message: messages.InstallRequest | messages.SetUpRequest, onInstalled: Callable[[str], None]
    ) -> InstallJob:
        if any(isinstance(job, InstallJob) for job in self._running()):
            raise InputError("Packages are being installed. Wait for that to end, then try again.")
        self.adopt(job := InstallJob(message, onInstalled).start())
        return job

    def _onInstalled(self, _python: str) -> None:
        if missing := self.missingPackages():
            raise InputError(f"{', '.join(missing)} cannot be found after installing. Restart Slicer.")
        if not self.worker.isBusy:
            self._renewWorkers()  # one that ran the doctor would remember the packages as missing

    def _onSetUp(self, python: str) -> None:
        if self._isBusy():
            raise InputError(f'{python} is ready. Choose it under "Run on" when the present run has ended.')
        self.runOn(python)

    def _requireIdle(self) -> None:
        if self._isBusy():
            raise InputError("A run is in progress. Wait for it or cancel it, then try again.")

    def _renewWorkers(self) -> None:
        self.worker.close()
        self.measuringWorker.close()
        for observer in self.placeObservers:
            observer()

"""Where the worker runs. The choice is kept in the application's settings, so that no scene can make it."""

import dataclasses
import json
import os
import shutil
from pathlib import Path

import slicer

import ShuffleMixerCore
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import decode
from ShuffleMixerCore.worker import outside
from ShuffleMixerCore.worker.remote.address import Address

from . import Packages

PACKAGE_ROOT = str(Path(ShuffleMixerCore.__file__).resolve().parents[1])
WORKER_ARGUMENTS = ["-m", "ShuffleMixerCore.worker"]
_RELAY_ARGUMENTS = ["-m", "ShuffleMixerCore.worker.remote.relay"]
# Each holds JSON. The number is the version of its format.
_PLACE_KEY, _AGREED_KEY = "ShuffleMixer/RunOn1", "ShuffleMixer/AgreedHosts1"


@dataclasses.dataclass(frozen=True)
class Place:
    """Without a `python`, Slicer's own. Without a `host`, this computer."""

    python: str = ""
    host: str = ""

    @property
    def title(self) -> str:
        return self.host or ("another Python" if self.python else "this Slicer's Python")

    @property
    def local(self) -> "Place":
        """For the work that never leaves this computer."""
        return Place() if self.host else self

    def missingPackages(self, withNetworks: bool = True) -> list[str]:
        """Those that Slicer's Python needs for this place, and lacks."""
        return Packages.missingPackages(withNetworks and not self.host) if self.local == Place() else []

    def requireUsable(self) -> None:
        if self.host:
            Address(self.host, self.python)
        elif self.python and not (Path(self.python).is_absolute() and shutil.which(self.python)):
            raise InputError(
                f'There is no program {self.python}. Under "Run on", give the full path of an environment\'s '
                "python (python.exe on Windows), or let the panel set one up."
            )

    def command(self) -> tuple[list[str], dict[str, str]]:
        """The worker's program with its arguments, and its whole environment."""
        self.requireUsable()
        before = slicer.util.startupEnvironment()  # before Slicer's launcher added its libraries and paths
        if self.python and not self.host:
            return [self.python, *WORKER_ARGUMENTS], _withCore(before)
        program = shutil.which("PythonSlicer")
        if program is None:
            raise InputError(
                "PythonSlicer is not on the PATH, so the model cannot run. Start Slicer with its launcher."
            )
        if self.host and self.host not in agreedHosts():
            raise InputError(
                f'You have not agreed to send scans to {self.host}. Choose it again under "Run on".'
            )
        arguments = [*_RELAY_ARGUMENTS, self.host, self.python] if self.host else WORKER_ARGUMENTS
        environment = _withCore({**os.environ, outside.VARIABLE: json.dumps(before)})
        return [program, *arguments, str(Packages.workerFolder())], environment


def _withCore(environment: dict[str, str]) -> dict[str, str]:
    searchPath = filter(None, [PACKAGE_ROOT, environment.get("PYTHONPATH")])
    return environment | {"PYTHONPATH": os.pathsep.join(searchPath)}


def storedPlace() -> Place:
    try:
        return decode(Place, json.loads(slicer.app.userSettings().value(_PLACE_KEY, "{}")))
    except (ValueError, TypeError):
        return Place()


def storePlace(place: Place) -> None:
    slicer.app.userSettings().setValue(_PLACE_KEY, json.dumps(dataclasses.asdict(place)))


def agreedHosts() -> list[str]:
    return json.loads(slicer.app.userSettings().value(_AGREED_KEY, "[]"))


def agreeTo(host: str) -> None:
    slicer.app.userSettings().setValue(_AGREED_KEY, json.dumps(sorted({*agreedHosts(), host})))

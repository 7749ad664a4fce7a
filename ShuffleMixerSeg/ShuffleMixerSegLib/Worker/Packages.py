"""Which of the core's packages Slicer lacks, judged without importing any."""

import importlib
import sys
from pathlib import Path

from ShuffleMixerCore.runtime import packages
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.installing.unfinished import lacking

REQUIREMENTS: tuple[str, ...] = packages.INSTALLED_BY_PANEL
WORKER_REQUIREMENTS: tuple[str, ...] = packages.DICOM_PACKAGES


def workerFolder() -> Path:
    return packages.worker_folder()


def searchPath() -> list[str]:
    return sys.path


def installRequest(withNetworks: bool) -> messages.InstallRequest:
    shared = tuple(text for text in REQUIREMENTS if withNetworks or text not in packages.NETWORK_PACKAGES)
    return messages.InstallRequest(shared, WORKER_REQUIREMENTS, str(workerFolder()))


def missingPackages(withNetworks: bool) -> list[str]:
    """The requirements that are absent, half installed or in a version that will not do."""
    importlib.invalidate_caches()
    request = installRequest(withNetworks)
    return lacking([*request.shared, *request.own], workerFolder(), searchPath())

"""Installing into Slicer's Python, where all extensions share one site-packages."""

import platform
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import explained_write_errors, replacing_folder
from ShuffleMixerCore.runtime.packages import installed_version, name_of, unmet
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.worker.installing.programs import InstallerError, pip_install
from ShuffleMixerCore.worker.installing.unfinished import journaled, lacking
from ShuffleMixerCore.worker.messages import InstallRequest

# pip must not replace these. torch is among them because the installed build was picked for the GPU.
_PINNED = ("numpy", "scipy", "SimpleITK", "vtk", "pillow", "pydicom", "torch")


def install(request: InstallRequest, progress: Progress) -> None:
    folder = Path(request.folder)
    path = [entry for entry in sys.path if entry != request.folder]
    wanted = lacking([*request.shared, *request.own], folder, path)
    try:
        with (
            explained_write_errors(folder.parent),
            journaled(folder.parent),
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as tools,
        ):
            _install_shared(unmet(request.shared, path), path, Path(tools), progress.part(0, 0.9))
            if set(wanted) & set(request.own):
                with replacing_folder(folder) as draft:
                    arguments = ["--no-deps", "--target", str(draft), *request.own]
                    pip_install(
                        arguments, Path(tools), progress.part(0.9, 1, "Installing the DICOM packages")
                    )
    except InstallerError as error:
        raise InputError(
            f"{', '.join(lacking(wanted, folder, path))} could not be installed. Check the network "
            f"connection and the free disk space, then try again. pip's last lines were:\n{error}"
        ) from error


def _install_shared(missing: list[str], path: Sequence[str], tools: Path, progress: Progress) -> None:
    def pinned() -> list[str]:
        pins = [f"{name}=={version}\n" for name in _PINNED if (version := installed_version(name, path))]
        (tools / "pins.txt").write_text("".join(pins))
        return ["--constraint", str(tools / "pins.txt")]

    by_name = {name_of(text): text for text in missing}
    if torch := by_name.pop("torch", None):
        _require_room_for_torch(torch, installed_version("torch", path))
        # As the PyTorch extension does it: light-the-torch picks the build that fits the GPU's driver, and
        # torchvision comes along, or another extension's pip would later replace that build to get it.
        finding = progress.part(0, 0.05, "Finding the PyTorch for this computer")
        pip_install(["--target", str(tools), "light-the-torch>=0.8"], tools, finding)
        installing = progress.part(0.05, 0.75, "Installing PyTorch")
        pip_install([*pinned(), torch, "torchvision"], tools, installing, "light_the_torch")
        progress = progress.part(0.75, 1)
    if by_name:
        pip_install([*pinned(), *by_name.values()], tools, progress.part(0, 1, "Installing packages"))


def _require_room_for_torch(requirement: str, version: str | None) -> None:
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        raise InputError(
            f"ShuffleMixer needs {requirement}, which does not exist for Slicer's Intel build for macOS. "
            'Open "Run on" and set up another Python, or choose another computer.'
        )
    if version:  # another extension may depend on that version
        raise InputError(
            f"PyTorch {version} is installed, and ShuffleMixer needs {requirement}. To keep it, set up "
            'another Python under "Run on". Or uninstall it in the PyTorch Utils module, restart Slicer '
            "and try again."
        )

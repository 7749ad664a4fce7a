"""Installing what the core needs, without touching Slicer's own packages or importing torch."""

import contextlib
import importlib
import importlib.metadata
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import slicer
from packaging.requirements import Requirement

from ShuffleMixerCore.runtime.errors import InputError

REQUIREMENTS = (
    "torch>=2.5",
    "safetensors>=0.4",
    # For train.py, and for the UNETR and DynUNet models that it can make:
    "einops>=0.6",
    "filelock>=3.12",
    "matplotlib>=3.7",
    "monai>=1.5",
    "nibabel>=5.2",
    "tqdm>=4.60",
)
_SLICERS_OWN = ("numpy", "scipy", "SimpleITK", "vtk", "pillow", "torch")  # once there, torch fits the GPU


def missingPackages() -> list[str]:
    """The requirements that are absent or too old, judged by metadata alone."""
    importlib.invalidate_caches()
    return [text for text in REQUIREMENTS if not _isMet(Requirement(text))]


def installPackages() -> None:
    """Install what is missing. Blocks while pip runs. Raises InputError when something is still missing."""
    missing = {Requirement(text).name: text for text in missingPackages()}
    try:
        if torch := missing.pop("torch", None):
            with _slicersOwnPinned():
                _installTorch(Requirement(torch))
        if missing:
            with _slicersOwnPinned():
                slicer.util.pip_install(list(missing.values()))
    except (subprocess.CalledProcessError, OSError) as error:
        raise InputError(
            f"{', '.join(missingPackages())} could not be installed. The Python console shows pip's reason. "
            "Check the network connection and the free disk space, then try again."
        ) from error
    if stillMissing := missingPackages():
        raise InputError(f"{', '.join(stillMissing)} cannot be found after installing. Restart Slicer.")


def _installedVersion(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _isMet(requirement: Requirement) -> bool:
    version = _installedVersion(requirement.name)
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def _installTorch(requirement: Requirement) -> None:
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        raise InputError(
            f"ShuffleMixer needs {requirement}, which does not exist for Slicer's Intel build for macOS. "
            "Use the shufflemixer command in a native Python, and load its .seg.nrrd file here."
        )
    if version := _installedVersion("torch"):  # another extension may depend on that version
        raise InputError(
            f"PyTorch {version} is installed, and ShuffleMixer needs {requirement}. "
            "Uninstall it in the PyTorch Utils module, restart Slicer and try again."
        )
    try:
        import PyTorchUtils
    except ModuleNotFoundError as error:
        raise InputError(
            "The PyTorch extension is not installed. Install it in the Extensions Manager, restart Slicer "
            "and try again."
        ) from error

    # installTorch's last step imports torch to return it. A None entry makes that one import fail.
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        PyTorchUtils.PyTorchUtilsLogic().installTorch(
            askConfirmation=False, torchVersionRequirement=str(requirement.specifier)
        )
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise InputError(
                f"The PyTorch extension lacks {error.name}. Restart Slicer and try again."
            ) from error
    finally:
        del sys.modules["torch"]


@contextlib.contextmanager
def _slicersOwnPinned() -> Iterator[None]:
    """Constrain every pip that starts meanwhile. The environment also reaches the PyTorch extension's pip."""
    pins = [f"{name}=={version}\n" for name in _SLICERS_OWN if (version := _installedVersion(name))]
    before = os.environ.get("PIP_CONSTRAINT")
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text("".join(pins))
        # As a URL, because pip splits this variable at spaces.
        os.environ["PIP_CONSTRAINT"] = f"{before or ''} {constraints.as_uri()}".strip()
        try:
            yield
        finally:
            if before is None:
                del os.environ["PIP_CONSTRAINT"]
            else:
                os.environ["PIP_CONSTRAINT"] = before

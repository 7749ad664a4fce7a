"""The packages that the core needs, and which of them are there. Nothing is imported to find that out."""

import os
import pkgutil
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path

REQUIREMENTS_FILE = Path(__file__).resolve().parents[1] / "requirements.txt"
_LINES = (line.partition("#") for line in REQUIREMENTS_FILE.read_text("utf-8").splitlines())
REASONS = {text.strip(): reason.strip() for text, _, reason in _LINES if text.strip()}
REQUIREMENTS = tuple(REASONS)

INSTALL_REMEDY = (
    "In Slicer, run a model in the ShuffleMixer panel once and let it install its packages. "
    "Elsewhere, run shufflemixer doctor."
)
TORCH_REMEDY = (
    "On Windows, install the latest Microsoft Visual C++ Redistributable first. If that is not it, install "
    "PyTorch again: in Slicer, uninstall it in the PyTorch Utils module, restart and click Segment; "
    "elsewhere, as pytorch.org describes."
)


def name_of(requirement: str) -> str:
    return re.split(r"[<>=!~]", requirement)[0]


def _named(*names: str) -> tuple[str, ...]:
    return tuple(text for text in REQUIREMENTS if name_of(text) in names)


# Slicer brings these, and they are never replaced there.
BUNDLED_WITH_SLICER = _named("numpy", "packaging", "pillow", "scipy", "SimpleITK")
# Slicer 5.10 runs on pydicom 2, so the panel puts these into `worker_folder`.
DICOM_PACKAGES = _named("highdicom", "pydicom", "pyjpegls")
INSTALLED_BY_PANEL = tuple(text for text in REQUIREMENTS if text not in BUNDLED_WITH_SLICER + DICOM_PACKAGES)
# Measuring, comparing and exporting do without these.
NETWORK_PACKAGES = _named("einops", "monai", "safetensors", "torch")


def worker_folder() -> Path:
    """Packages that come first on the path of the worker and of train.py, and are not on Slicer's."""
    return Path(sysconfig.get_path("purelib")) / "ShuffleMixer-worker-packages"


def use_worker_folder() -> None:
    """Slicer 5.10 has loaded pydicom 2 before it runs a script, so that is forgotten."""
    if worker_folder().is_dir():
        sys.path.insert(0, str(worker_folder()))
        replaced = {module.name for module in pkgutil.iter_modules([str(worker_folder())])}
        for name in [name for name in sys.modules if name.partition(".")[0] in replaced]:
            del sys.modules[name]


def installed_version(name: str, path: Sequence[str] | None = None) -> str | None:
    """Of the first one on `path`, which defaults to Python's own."""
    from importlib import metadata  # slow to import

    found = next(iter(metadata.distributions(name=name, path=list(path or sys.path))), None)
    return found.metadata["Version"] if found and "Version" in found.metadata else None


def unmet(requirements: Iterable[str] = REQUIREMENTS, path: Sequence[str] | None = None) -> list[str]:
    """Those that are absent, or in a version that will not do."""
    versions = {text: installed_version(name_of(text), path) for text in requirements}
    if not installed_version("packaging"):
        return [text for text, version in versions.items() if not version]
    from packaging.requirements import Requirement

    return [
        text
        for text, version in versions.items()
        if not version or not Requirement(text).specifier.contains(version, prereleases=True)
    ]


def pip_command(requirements: Iterable[str], python: str = sys.executable) -> str:
    """For a user to type."""
    return " ".join([f'"{python}" -m pip install', *(f'"{text}"' for text in requirements)])


def loading_fault(error: Exception) -> str | None:
    """The cause, if the error came from loading a package. A DLL of torch fails with an OSError."""
    files = [
        frame.filename for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"
    ]
    if any(file.endswith(f"{os.sep}torch{os.sep}__init__.py") for file in files):
        return f"PyTorch does not load ({error}). {TORCH_REMEDY}"
    if isinstance(error, ImportError):
        lacking = unmet()
        remedy = f"Elsewhere, run {pip_command(lacking)}" if lacking else "Elsewhere, install it again."
        return (
            f"A Python package is missing or broken ({error}). In Slicer, restart, click Segment and let it "
            f"install its packages, or set up another Python under Run on. {remedy}"
        )
    return None

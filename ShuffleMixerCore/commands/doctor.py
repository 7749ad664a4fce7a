"""`doctor`: versions, the device and why, and what to do about it. It runs with any package missing."""

import platform
import sys
import textwrap
from argparse import Namespace
from importlib import metadata

from ShuffleMixerCore import __version__
from ShuffleMixerCore.models.library import builtin_names
from ShuffleMixerCore.runtime.errors import InputError

_PACKAGES = (
    *("torch", "numpy", "scipy", "SimpleITK", "nibabel", "isal", "safetensors"),
    *("monai", "einops", "filelock", "matplotlib", "slicerio", "tqdm"),
)
_DICOM_PACKAGES = ("pydicom", "highdicom")
_COMPRESSIONS = {
    "JPEG-LS": "1.2.840.10008.1.2.4.80",
    "JPEG 2000": "1.2.840.10008.1.2.4.90",
    "RLE": "1.2.840.10008.1.2.5",
}
_PIP = f'"{sys.executable}" -m pip install'

Entry = tuple[str, str]


def run(options: Namespace) -> None:
    for heading, text in report(options.device):
        start = f"{heading + ':':14}"
        print(
            textwrap.fill(text, 100, initial_indent=start, subsequent_indent=" " * 14, break_on_hyphens=False)
        )


def report(device: str = "auto") -> list[Entry]:
    """Headings with plain text. A remedy follows whatever falls short."""
    return [
        ("ShuffleMixer", __version__),
        ("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"),
        *_packages(),
        *_dicom(),
        ("Models", ", ".join(builtin_names())),
        *_device(device),
    ]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _packages() -> list[Entry]:
    versions = {package: _version(package) for package in (*_PACKAGES, *_DICOM_PACKAGES)}
    entries = [("Packages", ", ".join(f"{name} {found or 'missing'}" for name, found in versions.items()))]
    if missing := [package for package in _PACKAGES if not versions[package]]:
        remedy = f"In Slicer, the first run offers to install them. Elsewhere, run {_PIP} {' '.join(missing)}"
        entries.append(("Remedy", remedy))
    return entries


def _dicom() -> list[Entry]:
    remedy = ("Remedy", f'For DICOM folders, run {_PIP} "pydicom>=3" "highdicom>=0.27"')
    try:
        from pydicom.pixels import get_decoder
    except ImportError:
        return [("DICOM", "Folders cannot be read without pydicom 3."), remedy]
    lacking = [f"decode {name}" for name, uid in _COMPRESSIONS.items() if not get_decoder(uid).is_available]
    lacking += ["write DICOM SEG"] * (_version("highdicom") is None)
    if lacking:
        return [("DICOM", f"Cannot {', '.join(lacking)}."), remedy]
    return [("DICOM", f"Decodes JPEG, {', '.join(_COMPRESSIONS)}, and writes DICOM SEG.")]


def _device(request: str) -> list[Entry]:
    try:
        from ShuffleMixerCore.runtime.device import choose_device
    except (ImportError, OSError) as error:
        return [
            ("Device", f"None, because PyTorch does not load ({error})."),
            ("Remedy", "Install it again as pytorch.org describes, or in Slicer's PyTorch Utils module."),
        ]
    try:
        device = choose_device(request)
    except InputError:
        if not request.startswith("cuda"):
            raise
        device = choose_device("auto")
    return [("Device", device.describe()), *[("Remedy", device.remedy)] * bool(device.remedy)]

"""The report of `doctor`: versions, the device in use, and remedies. It works with any package missing."""

import platform
from collections.abc import Sequence

from ShuffleMixerCore import __version__
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.packages import (
    REASONS,
    REQUIREMENTS,
    TORCH_REMEDY,
    installed_version,
    name_of,
    pip_command,
    unmet,
)

# The name of each DICOM compression, its transfer syntax, and the package that decodes it.
_COMPRESSIONS = (
    ("JPEG-LS", "1.2.840.10008.1.2.4.80", "pyjpegls"),
    ("JPEG 2000, HTJ2K", "1.2.840.10008.1.2.4.90", "pillow"),
)

Entry = tuple[str, str]


def report(model_names: Sequence[str], device: str = "auto") -> list[Entry]:
    """Pairs of a heading and plain text. Each problem is followed by its remedy."""
    return [
        ("ShuffleMixer", __version__),
        ("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"),
        *_packages(),
        *_dicom(),
        ("Models", ", ".join(model_names)),
        *_device(device),
    ]


def _packages() -> list[Entry]:
    versions = {text: installed_version(name_of(text)) for text in REQUIREMENTS}
    listed = (f"{name_of(text)} {found or 'missing'}" for text, found in versions.items())
    entries = [("Packages", ", ".join(listed))]
    if missing := [text for text, found in versions.items() if not found]:
        remedy = f"In Slicer, the first run offers to install them. Elsewhere, run {pip_command(missing)}"
        entries.append(("Remedy", remedy))
    for text in unmet(text for text, found in versions.items() if found):
        name, reason = name_of(text), f": {REASONS[text]}" if REASONS[text] else ""
        in_slicer = "uninstall it in the PyTorch Utils module, and " if name == "torch" else ""
        entries += [
            ("Unsupported", f"{name} {versions[text]}. ShuffleMixer needs {text}{reason}."),
            (
                "Remedy",
                f"In Slicer 5.10 or later, {in_slicer}let the next run install it. "
                f"Elsewhere, run {pip_command([text])}",
            ),
        ]
    return entries


def _dicom() -> list[Entry]:
    try:
        from pydicom.pixels import get_decoder
    except ImportError:
        return [("DICOM", "Folders cannot be read without pydicom 3.")]
    lacking = {package: name for name, uid, package in _COMPRESSIONS if not get_decoder(uid).is_available}
    if lacking:
        return [
            ("DICOM", f"Cannot decode {', '.join(lacking.values())}."),
            (
                "Remedy",
                'In Slicer, set up another Python under "Run on". '
                f"Elsewhere, run {pip_command(lacking)} --upgrade",
            ),
        ]
    return [("DICOM", f"Decodes JPEG, {', '.join(name for name, _, _ in _COMPRESSIONS)} and RLE.")]


def _device(request: str) -> list[Entry]:
    try:
        from ShuffleMixerCore.runtime.device import choose_device
    except (ImportError, OSError) as error:
        return [
            ("Device", f"None, because PyTorch does not load ({error})."),
            ("Remedy", TORCH_REMEDY),
        ]
    try:
        device = choose_device(request)
    except InputError:
        if not request.startswith("cuda"):
            raise
        device = choose_device("auto")
    entries = [("Device", device.describe())]
    if device.remedy:
        entries.append(("Remedy", device.remedy))
    return entries

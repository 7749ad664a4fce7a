"""Reading NRRD and MetaImage with ITK, once the header has passed.

SimpleITK is imported where it is used, since a NIfTI file does without it.
"""

from __future__ import annotations

import locale
import math
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ShuffleMixerCore.files.itk_header import TextHeader
from ShuffleMixerCore.imaging.limits import check_data_length, check_size, unoriented
from ShuffleMixerCore.imaging.volume import RAS_TO_LPS
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.silence import libraries_silenced

if TYPE_CHECKING:
    import SimpleITK as sitk

_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}
_ORIENTING_FIELDS = {"space directions", "transformmatrix", "orientation", "rotation"}


def itk_name(path: Path) -> str:
    """The name under which ITK can open `path`. Every path that goes to ITK must pass through here."""
    # ITK ends the whole process on a name that is not Unicode, as old archives leave them on Linux.
    if re.search("[\ud800-\udfff]", str(path)):
        raise InputError(f"The path {str(path)!a} is not in UTF-8. Rename the file or its folder.")
    if sys.platform == "win32" and not _use_utf8_names() and not str(path).isascii():
        raise InputError(
            f"This version of Windows cannot open {path} in ITK. Use a path of English letters and digits."
        )
    return str(path)


def _use_utf8_names() -> bool:
    """SimpleITK hands names to the C library as UTF-8, which on Windows expects the local code page.

    The setting stays, since another thread may be reading. Python's own encodings do not depend on it.
    """
    try:
        if not locale.setlocale(locale.LC_CTYPE).endswith("utf8"):
            locale.setlocale(locale.LC_CTYPE, ".utf8")
    except locale.Error:  # before Windows 10, version 1803
        return False
    return True


def read_itk(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Voxels [i, j, k, ...] and their RAS affine."""
    import SimpleITK as sitk

    reader = _reader(path)
    with libraries_silenced():
        reader.ReadImageInformation()
    if reader.GetDimension() < 3:
        size = " x ".join(map(str, reader.GetSize()))
        raise InputError(f"{path} is a single 2D image ({size}). Give the whole 3D scan.")
    header = TextHeader.of(path)
    affine, components = (
        ras_affine(reader, header.fields.get("space units", "")),
        reader.GetNumberOfComponents(),
    )
    shape = (*reader.GetSize(), *[components] * (components > 1))
    check_size(shape, np.linalg.norm(affine[:3, :3], axis=0), str(path))
    _check_data(header, shape, sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent())
    if not _ORIENTING_FIELDS & header.fields.keys():
        raise unoriented(path)
    with libraries_silenced():
        voxels = sitk.GetArrayFromImage(reader.Execute())
    return (np.moveaxis(voxels, -1, 0) if components > 1 else voxels).T, affine


def itk_affine_of(path: Path) -> np.ndarray | None:
    """The RAS affine that ITK reads from a header, or None if it refuses the file."""
    reader = header_reader(path)
    return reader and ras_affine(reader)


def holds_several_volumes(path: Path) -> bool:
    """Whether the header describes a 4D image."""
    reader = header_reader(path)
    return reader is not None and math.prod(reader.GetSize()[3:]) * reader.GetNumberOfComponents() > 1


def header_reader(path: Path) -> sitk.ImageFileReader | None:
    """A reader that has read the header, or None if ITK cannot."""
    try:
        reader = _reader(path)
        with libraries_silenced():
            reader.ReadImageInformation()
    except (RuntimeError, InputError):
        return None
    return reader


def _reader(path: Path) -> sitk.ImageFileReader:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(itk_name(path))
    if path.suffix.lower() in (".mha", ".mhd"):  # by itself, ITK knows these endings only in lower case
        reader.SetImageIO("MetaImageIO")
    return reader


def _check_data(header: TextHeader, shape: tuple[int, ...], voxel_bytes: int) -> None:
    try:
        stored = header.stored_bytes(enough=2 * math.prod(shape) * voxel_bytes)
    except FileNotFoundError as error:
        raise InputError(
            f"{header.path} keeps its voxels in {header.data_file()}, which is missing. Copy both files."
        ) from error
    if stored is not None:
        check_data_length(stored, shape, voxel_bytes, str(header.path))


def ras_affine(image: sitk.ImageFileReader | sitk.Image, units: str = "") -> np.ndarray:
    """From (i, j, k, 1) to RAS in mm. `units` is the field "space units" of a NRRD header."""
    dimension, affine = image.GetDimension(), np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing())[:3, :3]
    affine[:3, 3] = image.GetOrigin()[:3]
    for axis, unit in enumerate(re.findall(r'"(.*?)"', units)[:3]):
        affine[axis] *= _MM_PER_UNIT.get(unit, 1.0)
    return RAS_TO_LPS @ affine

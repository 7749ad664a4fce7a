"""Reading a volume file or a DICOM series, or saying why it cannot be read."""

import zlib
from pathlib import Path

import numpy as np
from isal.igzip_lib import IsalError
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from ShuffleMixerCore.imaging.dicom.files import files_under, is_dicom_file, is_named_dicom
from ShuffleMixerCore.imaging.dicom.finding import choose_series, find_series
from ShuffleMixerCore.imaging.itk_files import read_itk
from ShuffleMixerCore.imaging.itk_header import TextHeader
from ShuffleMixerCore.imaging.nifti import read_nifti
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress

VOLUME_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    IsalError,
    ImageFileError,
    HeaderDataError,
)


def volume_stem(path: Path) -> str | None:
    """The file's name without its ending, or None if that is not the ending of a volume."""
    ending = next((ending for ending in VOLUME_ENDINGS if path.name.lower().endswith(ending)), None)
    return path.name[: -len(ending)] if ending else None


def volume_files(folder: Path) -> list[Path]:
    """The volumes directly in `folder`. Hidden files, such as macOS's `._` companions, are not."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot open the folder {folder}: {error.strerror}. Check its path.") from error
    return [path for path in paths if volume_stem(path) and not path.name.startswith(".") and path.is_file()]


def is_dicom(path: Path) -> bool:
    """Whether `path` is a DICOM file, or a folder with one at any depth."""
    files = (file for file in files_under(path) if not volume_stem(file))
    return any(is_dicom_file(file) or (is_named_dicom(file) and file.is_file()) for file in files)


def files_of(path: Path) -> list[Path]:
    """Every file that reading `path` depends on."""
    if path.is_file() and path.suffix.lower() in (".nhdr", ".mhd"):
        return [path, *filter(Path.is_file, [TextHeader.of(path).data_file()])]
    return list(files_under(path))


def read_volume(path: Path, series: str | None = None, progress: Progress = SILENT) -> Volume:
    """`path` is a volume file, a DICOM file or a DICOM folder. `series` chooses among a folder's series."""
    if is_dicom(path):
        found = find_series(path, progress.part(0, 0.3))
        return choose_series(found, series, path).read(progress.part(0.3, 1))
    voxels, affine = _read(path, progress)
    if series is not None:
        raise InputError(f"{path} is not DICOM, so it has no series {series}. Omit --series.")
    return Volume(voxels, affine, str(path))


def read_stack(path: Path, progress: Progress = SILENT) -> list[Volume]:
    """One volume for each channel or layer of a 4D file, and one for anything else."""
    if is_dicom(path):
        return [read_volume(path, progress=progress)]
    voxels, affine = _read(path, progress)
    stack = np.moveaxis(voxels, 3, 0) if voxels.ndim == 4 else [voxels]
    return [Volume(layer, affine, str(path)) for layer in stack]


def _read(path: Path, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """Voxels [i, j, k] or [i, j, k, channel], and their RAS affine."""
    if path.is_dir():
        raise InputError(f"The folder {path} holds no DICOM files. Give a DICOM folder or a volume file.")
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    if volume_stem(path) is None:
        raise InputError(
            f"{path} is not a volume file. Give DICOM, NIfTI (.nii, .nii.gz), NRRD or MetaImage (.mha)."
        )
    try:
        is_nifti = path.name.lower().endswith((".nii", ".gz"))
        voxels, affine = read_nifti(path, progress) if is_nifti else read_itk(path)
    except _DAMAGE as error:  # type: ignore[misc]  # isal's stubs declare its error class as an instance
        raise InputError(
            f"{path} is cut off, damaged or not the kind of image that its name says. "
            "Copy or export it again."
        ) from error
    channels = [size for size in voxels.shape[3:] if size > 1]
    return voxels.reshape(*voxels.shape[:3], *channels, order="A"), affine

"""Reading a volume file, or saying why it cannot be read."""

import gzip
import zlib
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from ShuffleMixerCore.imaging.volume import RAS_TO_LPS, Volume
from ShuffleMixerCore.runtime.errors import InputError

VOLUME_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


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


def read_volume(path: Path) -> Volume:
    voxels, affine = _read(path)
    return Volume(voxels[..., 0] if voxels.shape[3:] == (1,) else voxels, affine, str(path))


def read_stack(path: Path) -> list[Volume]:
    """One volume for each channel or layer of a 4D file, and one for a 3D file."""
    voxels, affine = _read(path)
    stack = np.moveaxis(voxels, 3, 0) if voxels.ndim == 4 else [voxels]
    return [Volume(layer, affine, str(path)) for layer in stack]


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Voxels [i, j, k] or [i, j, k, channel], and their RAS affine."""
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    if volume_stem(path) is None:
        raise InputError(
            f"{path} is not a volume file. Give a NIfTI (.nii, .nii.gz), NRRD or MetaImage (.mha) file."
        )
    try:
        voxels, affine = _read_nifti(path) if path.name.lower().endswith((".nii", ".gz")) else _read_itk(path)
    except (
        OSError,
        EOFError,
        ValueError,
        RuntimeError,
        zlib.error,
        ImageFileError,
        HeaderDataError,
    ) as error:
        raise InputError(
            f"{path} is cut off, damaged or not the kind of image that its name says. "
            "Copy or export it again."
        ) from error
    channels = [size for size in voxels.shape[3:] if size > 1]
    return voxels.reshape(*voxels.shape[:3], *channels, order="A"), affine


def _read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """With nibabel: ITK fills a cut-off NIfTI file with zeros, and refuses a slightly skewed one."""
    kind = type(nibabel.load(path))
    if not issubclass(kind, nibabel.Nifti1Image):
        raise ImageFileError(path)
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        image = kind.from_file_map({"image": nibabel.FileHolder(fileobj=file)}, mmap=False)
        voxels = _nifti_voxels(image)
        file.read()  # gzip compares its checksum only at the very end
    header = image.header
    if not header["sform_code"] and not header["qform_code"]:
        raise InputError(
            f"{path} does not say how the patient lies (no qform or sform), so left and right are unknown. "
            "Open it in Slicer, check its orientation and save it again."
        )
    scale = _MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    return voxels, np.diag([scale, scale, scale, 1]) @ image.affine


def _nifti_voxels(image: nibabel.Nifti1Image) -> np.ndarray:
    """In the stored type, or as float32 if the header scales them: nibabel would take float64."""
    proxy = image.dataobj
    assert isinstance(proxy, nibabel.arrayproxy.ArrayProxy)
    voxels = np.asarray(proxy.get_unscaled())
    if (proxy.slope, proxy.inter) != (1, 0):
        voxels = voxels.astype(np.float32)
        voxels *= proxy.slope
        voxels += proxy.inter
    return voxels


def _read_itk(path: Path) -> tuple[np.ndarray, np.ndarray]:
    image = sitk.ReadImage(str(path))
    voxels, dimension = sitk.GetArrayFromImage(image), image.GetDimension()
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    if dimension < 3:
        size = " x ".join(map(str, image.GetSize()))
        raise InputError(f"{path} is a single 2D image ({size}). Give the whole 3D scan.")
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing())[:3, :3]
    affine[:3, 3] = image.GetOrigin()[:3]
    return voxels.T, RAS_TO_LPS @ affine

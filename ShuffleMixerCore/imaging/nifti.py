"""Reading NIfTI with nibabel: ITK fills a cut-off file with zeros, and refuses a slightly skewed one.

ISA-L unpacks the voxels, at a multiple of zlib's speed.
"""

import io
import math
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy

from ShuffleMixerCore.imaging.limits import check_data_length, check_size
from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.runtime.silence import libraries_silenced

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_CHUNK = 1 << 24


def read_nifti(path: Path, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """Voxels [i, j, k, ...] in the stored type, or float32 if the header scales them, and the RAS affine."""
    with libraries_silenced():
        image = nibabel.load(path)
    if not isinstance(image, nibabel.Nifti1Image) or min(image.shape, default=0) < 1:
        raise ValueError("not NIfTI")
    proxy, affine = image.dataobj, _affine(image, path)
    assert isinstance(proxy, ArrayProxy)
    check_size(image.shape, np.linalg.norm(affine[:3, :3], axis=0), str(path))
    with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if not image.header["sform_code"]:  # nibabel quietly makes 1 mm of a voxel size of 0
            stored = type(image.header).from_fileobj(file, check=False)
            check_size(image.shape, np.abs(stored["pixdim"][1:4]) * _scale(image), str(path))
        file.seek(proxy.offset)
        data = _read_past(file, math.prod(image.shape) * proxy.dtype.itemsize, progress)
    check_data_length(len(data), image.shape, proxy.dtype.itemsize, str(path))
    voxels = np.ndarray(image.shape, proxy.dtype, data, order="F")
    if not voxels.dtype.isnative:
        voxels = voxels.byteswap(inplace=True).view(voxels.dtype.newbyteorder())
    if (proxy.slope, proxy.inter) != (1, 0) and voxels.dtype.kind in "uif":
        voxels = voxels.astype(np.float32)
        voxels *= proxy.slope
        voxels += proxy.inter
    if conflict := _conflict(image):
        progress.warn(
            f"The header of {path} contradicts itself: {conflict}. The sform was used, and other programs "
            "may not. Check left, right and the size in a viewer."
        )
    return voxels, affine


def _read_past(file: io.BufferedIOBase, length: int, progress: Progress) -> bytearray:
    """Grows with what is there, not with what the header claims. gzip compares its checksum at the end."""
    data = bytearray()
    while len(data) < length + _CHUNK and (chunk := file.read(_CHUNK)):
        progress.update(min(len(data) / length, 1))
        data += chunk
    return data


def _affine(image: nibabel.Nifti1Image, path: Path) -> np.ndarray:
    header = image.header
    if not header["sform_code"] and not header["qform_code"]:
        raise InputError(
            f"{path} does not say how the patient lies (no qform or sform), so left and right are unknown. "
            "Open it in Slicer, check its orientation and save it again."
        )
    return np.diag([*[_scale(image)] * 3, 1]) @ image.affine


def _scale(image: nibabel.Nifti1Image) -> float:
    unit = nibabel.nifti1.unit_codes.label.get(int(image.header["xyzt_units"]) % 8)
    return _MM_PER_UNIT.get(str(unit), 1.0)


def _conflict(image: nibabel.Nifti1Image) -> str | None:
    """A registration moves the sform away from the qform, but it neither mirrors nor rescales by much."""
    header = image.header
    if not header["sform_code"] or len(image.shape) < 3:
        return None
    sform = header.get_sform()
    if header["qform_code"] and Orientation.of(header.get_qform()) != Orientation.of(sform):
        return "its qform and its sform turn the patient differently"
    if not np.allclose(header.get_zooms()[:3], np.linalg.norm(sform[:3, :3], axis=0), rtol=0.1):
        return "its pixdim and its sform give different voxel sizes"
    return None

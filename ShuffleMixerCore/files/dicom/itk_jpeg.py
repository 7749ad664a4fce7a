"""Lossless and 12-bit JPEG, which archives use widely. pydicom has no decoder for them, and ITK has."""

import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate, get_frame

from ShuffleMixerCore.files.itk_files import itk_name

SYNTAXES = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_LAYOUT = (
    "Rows",
    "Columns",
    "SamplesPerPixel",
    "BitsAllocated",
    "BitsStored",
    "HighBit",
    "PixelRepresentation",
)
_END_OF_IMAGE = b"\xff\xd9"


def stored_values(dataset: Dataset, index: int) -> np.ndarray:
    """One frame [row, column]. ITK gets it in a file with nothing else, so that it rescales nothing."""
    stream = get_frame(dataset.PixelData, index, number_of_frames=int(dataset.get("NumberOfFrames") or 1))
    if _END_OF_IMAGE not in stream[-16:]:
        raise EOFError  # ITK would silently fill in the rest
    bare = Dataset()
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    for name in _LAYOUT:
        bare.add(dataset[name])
    bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    bare.PhotometricInterpretation, bare.PixelData = "MONOCHROME2", encapsulate([stream])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "frame.dcm")
        bare.save_as(path, enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(itk_name(path), imageIO="GDCMImageIO"))[0]

"""From a file's header to its slices, for classic and enhanced multi-frame images alike."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian, MediaStorageDirectoryStorage

from ShuffleMixerCore.files.dicom.frame import Frame, Rescale, SeriesHeader, Unusable
from ShuffleMixerCore.runtime.silence import libraries_silenced

_NOT_SCANS = {"SEG": "a segmentation", "RTDOSE": "a dose map", "RTSTRUCT": "a structure set"}
_SCAN_CLASSES = re.compile(r"(CT|MR|PET|Tomography) Image Storage")
_RESCALE = ("RescaleSlope", "RescaleIntercept")
# Attributes that may tell apart two slices at one position: the name in messages, the functional group of an
# enhanced image, and the keyword.
_VARIANTS = (
    ("time point", "FrameContentSequence", "TemporalPositionIndex"),
    ("time point", "", "TemporalPositionIdentifier"),
    ("echo time", "MREchoSequence", "EffectiveEchoTime"),
    ("echo", "", "EchoNumbers"),
    ("b-value", "MRDiffusionSequence", "DiffusionBValue"),
    ("stack", "FrameContentSequence", "StackID"),
    ("type", "MRImageFrameTypeSequence", "FrameType"),
    ("type", "", "ImageType"),
    ("acquisition", "", "AcquisitionNumber"),
    ("echo time", "", "EchoTime"),
    ("trigger time", "", "TriggerTime"),
    ("kernel", "", "ConvolutionKernel"),
    ("thickness", "PixelMeasuresSequence", "SliceThickness"),
)


def read_frames(path: Path) -> list[Frame] | Unusable:
    uid = None
    with libraries_silenced():
        try:
            with path.open("rb") as file:
                header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
                deflated = header.file_meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian
                has_pixels = "Rows" in header and (deflated or bool(file.read(1)))
            uid = header.get("SeriesInstanceUID")
            return _why_unusable(path, header, has_pixels) or _frames(path, header)
        except Exception:  # pydicom parses lazily, and raises all kinds on damaged bytes
            return Unusable(path, uid, "is cut off or damaged", damaged=True)


def modality_of(path: Path) -> str | None:
    """None if the file is too damaged to tell. It reads only the start of the header."""
    with libraries_silenced(), suppress(Exception), path.open("rb") as file:
        return read_partial(file, lambda tag, *_: tag > Tag("Modality"), force=True).get("Modality")
    return None


def _why_unusable(path: Path, header: Dataset, has_pixels: bool) -> Unusable | None:
    uid, kind = header.get("SeriesInstanceUID"), header.file_meta.get("MediaStorageSOPClassUID")
    kind = kind or header.get("SOPClassUID")
    is_scan = not kind or bool(_SCAN_CLASSES.search(kind.name))
    if other := _NOT_SCANS.get(header.get("Modality")):
        return Unusable(path, uid, f"is {other}, not an image")
    if not has_pixels:
        cut_early = not uid and kind != MediaStorageDirectoryStorage
        return Unusable(path, uid, "holds no pixels", damaged=is_scan or cut_early)
    if header.get("SamplesPerPixel", 1) != 1 or header.get("PhotometricInterpretation") == "PALETTE COLOR":
        return Unusable(path, uid, "is a color picture")
    if "MOSAIC" in header.get("ImageType", ()):
        return Unusable(path, uid, "is a mosaic of slices, which dcm2niix can convert")
    enhanced = "PerFrameFunctionalGroupsSequence" in header
    if not enhanced and int(header.get("NumberOfFrames") or 1) > 1:
        return Unusable(path, uid, "has frames without positions")
    if not enhanced and not all(
        header.get(name) for name in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    ):
        return Unusable(path, uid, "lacks its position, orientation or pixel size", damaged=is_scan)
    return None


def _frames(path: Path, header: Dataset) -> list[Frame]:
    own_groups = header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    if len(own_groups) != int(header.get("NumberOfFrames") or 1):
        raise ValueError("the frames are miscounted")
    series = SeriesHeader(
        str(header.get("SeriesInstanceUID") or ""),
        _optional_int(header, "SeriesNumber"),
        str(header.get("Modality") or "image"),
        _description(header),
        str(header.get("PatientID") or header.get("PatientName") or ""),
        str(header.get("StudyInstanceUID") or ""),
        str(header.get("FrameOfReferenceUID") or ""),
    )
    return [_frame(path, index, series, header, own) for index, own in enumerate(own_groups)]


def _frame(path: Path, index: int, series: SeriesHeader, header: Dataset, own: Dataset) -> Frame:
    groups = [own, *header.get("SharedFunctionalGroupsSequence", [])]

    def value(group: str, name: str, default: Any = None) -> Any:
        holders = [item for each in groups if group for item in each.get(group) or []]
        found = (holder.get(name) for holder in (*holders, header))
        return next((item for item in found if item is not None and item != ""), default)

    position = np.array(value("PlanePositionSequence", "ImagePositionPatient"), float).reshape(3)
    directions = np.array(value("PlaneOrientationSequence", "ImageOrientationPatient"), float).reshape(2, 3)
    between_rows, between_columns = map(float, value("PixelMeasuresSequence", "PixelSpacing"))
    steps = directions / np.linalg.norm(directions, axis=1)[:, None] * [[between_columns], [between_rows]]
    square = np.allclose(directions @ directions.T, np.eye(2), atol=0.05)
    if not (square and np.isfinite([position, *steps]).all() and min(between_rows, between_columns) > 0):
        raise ValueError("the slice has no place")
    variant = {}
    for word, group, name in _VARIANTS:
        with suppress(ValueError):  # a number that an anonymizer overwrote with text
            if (item := value(group, name)) is not None:
                variant[word] = " ".join(re.findall(r"[\w.]+", str(item)))
    variant |= {"modality": series.modality, "description": series.description}
    slope, intercept = (value("PixelValueTransformationSequence", name) for name in _RESCALE)
    return Frame(
        path,
        index,
        series,
        str(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or ""),
        str(header.get("SOPInstanceUID") or ""),
        _optional_int(header, "InstanceNumber"),
        (int(header.Columns), int(header.Rows)),
        position,
        steps,
        _optional_positive(variant.get("thickness", "")),
        Rescale(None if slope is None else float(slope), None if intercept is None else float(intercept)),
        "PerFrameFunctionalGroupsSequence" in header,
        "LOCALIZER" in value("CTImageFrameTypeSequence", "FrameType", header.get("ImageType") or ()),
        variant,
    )


def _optional_int(header: Dataset, name: str) -> int | None:
    """None for a value that is blank or not a number, so that the slice is still read."""
    try:
        return int(header.get(name))
    except (TypeError, ValueError):
        return None


def _optional_positive(text: str) -> float | None:
    try:
        return float(text) if 0 < float(text) < np.inf else None
    except ValueError:
        return None


def _description(header: Dataset) -> str:
    """The series description without the patient's name and numbers, which staff sometimes type into it."""
    text = " ".join(str(header.get("SeriesDescription") or "").split())
    names = re.findall(
        r"[^\W_]{2,}", f"{header.get('PatientName', '')} {header.get('OtherPatientNames', '')}"
    )
    numbers = ("PatientID", "OtherPatientIDs", "PatientBirthDate", "AccessionNumber")
    private = [*names, *(str(header.get(name) or "").strip() for name in numbers)]
    for word in sorted(filter(None, private), key=len, reverse=True):
        # A short one, such as the name Li or the ID 1, would also be found within "liver" and "T1".
        pattern = re.escape(word) if len(word) > 3 else rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
        text = re.sub(pattern, "*", text, flags=re.IGNORECASE)
    return "".join(filter(str.isprintable, text))

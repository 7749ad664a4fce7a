"""Reading labels: a map of whole numbers, or the headers of a file of named segments."""

import re
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ShuffleMixerCore.files.archives import Archive
from ShuffleMixerCore.files.dicom.files import is_dicom_file, needing_packages
from ShuffleMixerCore.files.file_names import format_of, is_zip
from ShuffleMixerCore.files.itk_files import header_reader
from ShuffleMixerCore.files.itk_header import TextHeader
from ShuffleMixerCore.files.reading import read_image, scans_in
from ShuffleMixerCore.files.writing import WARNING_FIELD
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Label, Terminology
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress

if TYPE_CHECKING:
    from ShuffleMixerCore.files.dicom.seg_reading import SegFile

_ROUNDING = 1e-3


class DescribedSegment(NamedTuple):
    """In a file of named segments: the voxels of the `layer` that have the value of the `label`."""

    layer: int
    label: Label


def read_label_map(path: Path, progress: Progress = SILENT) -> Volume:
    """Values that stand for whole numbers become them. A map with true fractions is returned as it is.

    A file of scaled integers misses a number by up to half its slope, so that 1 may read as 0.996.
    """
    if is_zip(path):
        archive = Archive(path, SILENT)
        if is_slicer_segmentation(scans_in(archive)):
            raise InputError(f"{path} holds a Slicer segmentation. Unpack it, and give the file itself.")
    image = read_image(path, None, progress)
    voxels = image.voxels
    if voxels.dtype.kind == "f":
        # From a slope of 1 on, neighboring labels would share a stored value.
        tolerance = _ROUNDING + (image.slope / 2 if image.slope < 1 else 0)
        whole = np.rint(voxels)
        if np.allclose(voxels, whole, rtol=0, atol=tolerance):
            voxels = whole
    return image.volume(voxels)


def is_slicer_segmentation(path: Path) -> bool:
    """Decided by the header's fields, whatever the name. A `.seg.nrrd` counts even if it is damaged."""
    if format_of(path) != "itk":
        return False
    if path.name.lower().endswith((".seg.nrrd", ".seg.nhdr")):
        return True
    try:
        return any(name.startswith(("segment0_", "segmentation_")) for name in TextHeader.of(path).fields)
    except OSError:
        return False  # the error is reported when the file is read


def is_dicom_seg(path: Path) -> bool:
    if not (path.is_file() and is_dicom_file(path)):
        return False
    with needing_packages(path):
        from ShuffleMixerCore.files.dicom.headers import modality_of
    return modality_of(path) == "SEG"


def has_named_segments(path: Path) -> bool:
    return is_slicer_segmentation(path) or is_dicom_seg(path)


def dicom_seg_at(path: Path) -> "SegFile":
    with needing_packages(path):
        from ShuffleMixerCore.files.dicom.seg_reading import SegFile
    return SegFile.at(path)


def stored_warnings(path: Path) -> tuple[str, ...]:
    """Those of the model's run, which our NRRD and MetaImage files hold."""
    if format_of(path) != "itk" or (reader := header_reader(path)) is None:
        return ()
    return tuple(reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.startswith(WARNING_FIELD))


def segment_fields(path: Path) -> list[dict[str, str]] | None:
    """Each segment's fields, such as `Name`, `Layer` and `LabelValue`. None if the header is unreadable."""
    if (reader := header_reader(path)) is None:
        return None
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    if not any(key.startswith("Segment") for key in fields):
        raise InputError(f"{path} names no segments. Save it from Slicer as a segmentation.")
    segments = []
    for index in count():
        prefix = f"Segment{index}_"
        own = {key.removeprefix(prefix): text for key, text in fields.items() if key.startswith(prefix)}
        if not own:
            break
        # Before Slicer 4.11, each segment had a layer to itself.
        segments.append({"Layer": str(index), "LabelValue": "1"} | own)
    return segments


def described_segments(path: Path) -> list[DescribedSegment] | None:
    """Of a DICOM SEG, or of a segmentation that Slicer saved. None if the latter's header is unreadable."""
    if is_dicom_seg(path):
        return [DescribedSegment(0, label) for label in dicom_seg_at(path).labels]
    if (described := segment_fields(path)) is None:
        return None
    segments = []
    for own in described:
        try:
            red, green, blue = (round(255 * float(part)) for part in own.get("Color", "0.5 0.5 0.5").split())
            terminology = Terminology.of_entry(segment_tag(own, "TerminologyEntry"))
            label = Label(int(own["LabelValue"]), own["Name"].strip(), (red, green, blue), terminology)
            segments.append(DescribedSegment(int(own["Layer"]), label))
        except (ValueError, KeyError) as error:
            raise InputError(f"The segments in {path} are damaged. Save it again from Slicer.") from error
    return segments


def segment_tag(fields: dict[str, str], name: str) -> str:
    """Empty if the segment has no such tag."""
    found = re.search(rf"(?:^|\|){re.escape(name)}:([^|]*)", fields.get("Tags", ""))
    return found[1] if found else ""

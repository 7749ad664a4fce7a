"""What an object that is derived from a series, such as a SEG, takes from it: patient, study and references.

Anonymizers leave values that break the standard, and a derived object must not repeat them.
Only malformed UIDs are kept, since viewers find the scan by those very strings.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pydicom
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VM, keyword_for_tag
from pydicom.uid import UID, generate_uid
from pydicom.valuerep import DA, DT, STR_VR, TM, validate_value

from ShuffleMixerCore.files.dicom.content import digest
from ShuffleMixerCore.files.dicom.frame import Frame
from ShuffleMixerCore.files.dicom.series import Series

# The standard lets these be empty, and anonymizers drop them altogether.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "PositionReferenceIndicator"),
)
_NEEDED_UIDS = ("StudyInstanceUID", "FrameOfReferenceUID")
_DATE_TIME_TYPES = {"DA": DA, "DT": DT, "TM": TM}


@dataclass(frozen=True)
class CleanHeader:
    """`blanked` and `made_up` hold DICOM keywords. A nested attribute is listed by its sequence's keyword."""

    dataset: Dataset
    blanked: list[str]
    made_up: list[str]


def clean_header(series: Series) -> CleanHeader:
    """A typical slice's header, without its private attributes and its functional groups."""
    frame = next(frame for frame in series.frames if frame.series == series.header)
    header = pydicom.dcmread(frame.path, stop_before_pixels=True, force=True)
    for name in ("NumberOfFrames", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        header.pop(name, None)
    blanked = _blank_invalid(header)
    for name in _MAY_BE_EMPTY:
        header.setdefault(name, "")
    _state_deidentification(header)
    made_up = [name for name in _NEEDED_UIDS if not header.get(name)]
    for name in made_up:
        # The same for every object that is derived from this scan, so that they stay together.
        middle = series.frames[len(series.frames) // 2]
        setattr(header, name, generate_uid(entropy_srcs=[name, middle.instance_uid, digest(middle) or ""]))
    return CleanHeader(header, blanked, made_up)


def evidence(series: Series, header: Dataset) -> list[Dataset]:
    """The `header`, and the UIDs of each of the series' instances, as highdicom takes them for an SR.

    It gives the header the UIDs that it lacks.
    """
    for name in ("SOPInstanceUID", "SeriesInstanceUID"):
        setattr(header, name, header.get(name) or generate_uid())
    items = [header]
    for frame in filter(_has_uids, series.frames):
        items.append(item := Dataset())
        item.SOPClassUID, item.SOPInstanceUID = frame.class_uid, frame.instance_uid
        item.SeriesInstanceUID = frame.series.uid
        item.StudyInstanceUID = frame.series.study or header.StudyInstanceUID
    return items


def plain_text(text: str) -> str:
    """On one line, without the control characters that DICOM forbids."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def malformed_uids(derived: Dataset) -> list[str]:
    """The source's keywords for the UIDs in `derived` that break the standard."""
    keywords = (
        element.keyword.removeprefix("Referenced")
        for element in derived.iterall()
        if element.VR == "UI" and element.VM and not (element.VM == 1 and UID(element.value).is_valid)
    )
    return list(dict.fromkeys(keywords))


def can_refer_to_each(frames: Sequence[Frame]) -> bool:
    distinct = {(frame.instance_uid, frame.index) for frame in frames if _has_uids(frame)}
    return len(distinct) == len(frames)


def reference(frame: Frame) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = frame.class_uid, frame.instance_uid
    return item


def refer_to(derived: Dataset, frames: Sequence[Frame]) -> None:
    """Replace the lists of the instances that `derived` was made from."""
    instances = list({frame.instance_uid: frame for frame in frames if _has_uids(frame)}.values())
    by_study = defaultdict(list)
    for frame in instances:
        by_study[frame.series.study or derived.StudyInstanceUID].append(frame)
    own_series = _series_items(by_study.pop(derived.StudyInstanceUID, []))
    other_studies = []
    for study, members in by_study.items():
        other_studies.append(item := Dataset())
        item.StudyInstanceUID, item.ReferencedSeriesSequence = study, _series_items(members)
    for name, items in (
        ("SourceImageSequence", list(map(reference, instances))),
        ("ReferencedSeriesSequence", own_series),
        ("StudiesContainingOtherReferencedInstancesSequence", other_studies),
    ):
        derived.pop(name, None)
        if items:
            setattr(derived, name, items)


def _state_deidentification(header: Dataset) -> None:
    """The standard demands a method once the identity is removed, and allows no empty one."""
    methods = ("DeidentificationMethod", "DeidentificationMethodCodeSequence")
    for name in methods:
        if not header.get(name):
            header.pop(name, None)
    if header.get("PatientIdentityRemoved") == "YES" and not any(name in header for name in methods):
        header.DeidentificationMethod = "Not stated in the source series"


def _has_uids(frame: Frame) -> bool:
    return bool(frame.class_uid and frame.instance_uid and frame.series.uid)


def _series_items(frames: Iterable[Frame]) -> list[Dataset]:
    items: dict[str, Dataset] = defaultdict(Dataset)
    for frame in frames:
        item = items[frame.series.uid]
        item.SeriesInstanceUID = frame.series.uid
        item.setdefault("ReferencedInstanceSequence", []).value.append(reference(frame))
    return list(items.values())


def _blank_invalid(dataset: Dataset) -> list[str]:
    """Blanks the invalid attributes and returns their keywords.

    It also decodes each text, which the derived object then stores in its own character set.
    """
    blanked = []
    for tag in list(dataset.keys()):
        keyword = keyword_for_tag(tag)
        if not keyword:
            del dataset[tag]
            continue
        try:
            element = dataset[tag]
            if element.VR != "SQ":
                _validate(element)
            elif [name for item in element.value for name in _blank_invalid(item)]:
                blanked.append(keyword)
        except Exception:  # pydicom parses lazily, and raises all kinds on damaged bytes
            del dataset[tag]
            setattr(dataset, keyword, None)
            blanked.append(keyword)
    return blanked


def _validate(element: DataElement) -> None:
    """Raises ValueError for an invalid value.

    A malformed UID passes, since it is the only link to the scan.
    """
    if element.is_empty or element.VR == "UI":
        return
    if element.VM > 1 and dictionary_VM(element.tag) == "1":
        raise ValueError("several values")
    for value in element.value if element.VM > 1 else [element.value]:
        validate_value(element.VR, str(value) if element.VR in STR_VR else value, config.RAISE)
        if element.VR in _DATE_TIME_TYPES:
            _DATE_TIME_TYPES[element.VR](value)
    if element.keyword == "PatientSex" and element.value not in ("M", "F", "O"):
        raise ValueError("not one of the standard's values")

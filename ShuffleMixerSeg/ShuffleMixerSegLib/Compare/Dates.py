"""What the scene knows of one date: whose scan it is, when it was made, and which model outlined it."""

from collections.abc import Iterator, Sequence
from typing import Any

import slicer

from ShuffleMixerCore.reporting.comparison.identity import Identity, check_same_patient
from ShuffleMixerCore.runtime.errors import InputError

from ..Scene.Dicom import dicomFilesOf
from ..Scene.Record import readRecord, segmentedVolumes

_NO_NAME = "No name"  # what Slicer's DICOM module notes for a patient without one
_REMEDY = 'tick "Same patient" under Options'


def notedIdentity(scan: Any) -> Identity:
    """As Slicer's DICOM module noted it above the scan in the subject hierarchy, which a scene keeps."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()

    def attribute(keyword: str) -> str:
        item = hierarchy.GetItemByDataNode(scan)
        while item and not hierarchy.HasItemAttribute(item, f"DICOM.{keyword}"):
            item = hierarchy.GetItemParent(item)
        text = hierarchy.GetItemAttribute(item, f"DICOM.{keyword}") if item else ""
        return "" if text == _NO_NAME else text

    return Identity.of(attribute)


def identityOf(scan: Any) -> Identity:
    """From its file where that is at hand, since the hierarchy files all who share an ID as one patient."""
    try:
        return Identity.of_file(dicomFilesOf(scan)[0])
    except InputError:
        return notedIdentity(scan)


def checkScans(prior: Any, current: Any, samePatient: bool) -> list[str]:
    """Raises InputError if their DICOM names different patients. Returns warnings."""
    names = (f'"{prior.GetName()}"', f'"{current.GetName()}"')
    return check_same_patient(identityOf(prior), identityOf(current), names, samePatient, _REMEDY)


def patientDetailsOf(scan: Any) -> dict[str, str]:
    return identityOf(scan).details() | {"source": scan.GetName()}


def runWarnings(segmentations: Sequence[Any]) -> Iterator[str]:
    """About differences between the model's runs, which the worker cannot see."""
    if len({len(segmentedVolumes(node)) for node in segmentations} - {0}) > 1:
        yield "The model had more sequences for one date than for the other. That alone changes volumes."
    records = list(filter(None, map(readRecord, segmentations)))
    if len({record.quality for record in records}) > 1:
        yield "The model ran at another quality for each date. That alone changes volumes."

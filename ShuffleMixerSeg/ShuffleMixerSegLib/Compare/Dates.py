"""What the scene knows of one date: whose scan it is, when it was made, and which model outlined it."""

import contextlib
import datetime
from collections.abc import Sequence
from typing import Any

import slicer

from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.stage_models import model_files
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


def modelWithNoise(segmentations: Sequence[Any]) -> str | None:
    """The model that made them all in the way in which its noise is measured, or None.

    A result that is older than the model's files may be that of other weights.
    """
    records = list(filter(None, map(readRecord, segmentations)))
    if len(records) < len(segmentations) or len({record.model for record in records}) > 1:
        return None
    with contextlib.suppress(InputError, OSError, ValueError):  # the model is gone, or a record is damaged
        folder = find_model(records[0].model)
        installed = int(max(file.stat().st_mtime for file in model_files(folder)))
        channels = len(read_card(folder).channels)
        if all(
            (record.quality, record.roi, len(segmentedVolumes(node))) == ("standard", None, channels)
            and record.confidence  # release 1 stored none
            and datetime.datetime.fromisoformat(record.finished).timestamp() >= installed
            for node, record in zip(segmentations, records, strict=True)
        ):
            return records[0].model
    return None


def sequenceWarnings(segmentations: Sequence[Any]) -> list[str]:
    counts = {len(segmentedVolumes(node)) for node in segmentations} - {0}
    if len(counts) < 2:
        return []
    return ["The model had more sequences for one date than for the other. That alone changes volumes."]

"""The DICOM files behind a volume node."""

from pathlib import Path
from typing import Any

import slicer

from ShuffleMixerCore.runtime.errors import InputError

_INSTANCES_ATTRIBUTE = "DICOM.instanceUIDs"  # Slicer's DICOM module sets it, and it is saved with the scene
_ACQUISITION_TRANSFORM = "acquisition transform"  # in the name that the DICOM module gives it


def dicomFilesOf(volume: Any) -> list[Path]:
    """The files that Slicer's DICOM module loaded the volume from. Raises InputError that says why not.

    The user may have changed or moved the volume since.
    """
    instances = list(dict.fromkeys((volume.GetAttribute(_INSTANCES_ATTRIBUTE) or "").split()))
    if not instances:
        raise InputError(
            f'"{volume.GetName()}" was not loaded from DICOM. Load its series in the DICOM module, and '
            "choose that as the scan."
        )
    database = getattr(slicer, "dicomDatabase", None)
    names = list(map(database.fileForInstance, instances)) if database and database.isOpen else []
    if not names or not all(name and Path(name).is_file() for name in names):
        raise InputError(
            f'Slicer\'s DICOM database does not hold all files of "{volume.GetName()}". Import its series '
            "again in the DICOM module."
        )
    return list(map(Path, names))


def modalityOf(volume: Any) -> str | None:
    """As Slicer's DICOM module noted it, such as "CT"."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(volume)
    name = slicer.vtkMRMLSubjectHierarchyConstants.GetDICOMSeriesModalityAttributeName()
    return (hierarchy.GetItemAttribute(item, name) or None) if item else None


def seriesSpaceOf(volume: Any) -> Any:
    """The transform node below which the volume lies as its DICOM series does, or None for the world.

    The DICOM module corrects a tilt or uneven gaps with a transform of its own. Any other is the user's.
    """
    parent = volume.GetParentTransformNode()
    if parent is not None and _ACQUISITION_TRANSFORM in parent.GetName():
        return parent.GetParentTransformNode()
    return parent

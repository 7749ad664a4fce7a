"""Stands in for Slicer's DICOM module: its database, and what it notes on a volume that it loads."""

import pydicom
import slicer
import vtk


class Database:
    """The two members of ctkDICOMDatabase that the module uses."""

    isOpen = True

    def __init__(self):
        self._files = {}

    def fileForInstance(self, uid):
        return self._files.get(uid, "")

    def load(self, folder, name):
        """Import the folder's series, and read it with Slicer's own reader. A tilt is not corrected."""
        headers = {str(file): pydicom.dcmread(file, stop_before_pixels=True) for file in folder.iterdir()}
        files = sorted(headers, key=lambda file: headers[file].ImagePositionPatient[2])
        self._files |= {headers[file].SOPInstanceUID: file for file in files}
        names = vtk.vtkStringArray()
        for file in files:
            names.InsertNextValue(file)
        volume = slicer.modules.volumes.logic().AddArchetypeScalarVolume(files[0], name, 0, names)
        volume.SetAttribute("DICOM.instanceUIDs", " ".join(headers[file].SOPInstanceUID for file in files))
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        item = hierarchy.GetItemByDataNode(volume) or hierarchy.CreateItem(hierarchy.GetSceneItemID(), volume)
        hierarchy.SetItemAttribute(item, "DICOM.Modality", headers[files[0]].Modality)
        return volume

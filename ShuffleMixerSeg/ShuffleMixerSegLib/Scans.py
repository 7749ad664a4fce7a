"""Volume nodes as the arrays and matrices that the worker takes."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from ShuffleMixerCore.models.card import ModelCard

VOLUME_CLASS = "vtkMRMLScalarVolumeNode"  # exactly: its subclasses hold labels, vectors or tensors


@dataclass(frozen=True)
class Scan:
    voxels: np.ndarray  # (K, J, I)
    ijkToRas: np.ndarray  # (4, 4), to millimeters

    def checksum(self) -> int:
        geometry = zlib.crc32(repr((self.voxels.shape, self.ijkToRas.tolist())).encode())
        return zlib.crc32(np.ascontiguousarray(self.voxels).data, geometry)


def problemWithVolumes(card: ModelCard, volumes: dict[str, Any]) -> str | None:
    """Why the model cannot run on these volumes, given by channel name; None when it can."""
    missing = [channel.title for channel in card.channels if volumes.get(channel.name) is None]
    if missing:
        return f"Choose a volume for {', '.join(missing)}."
    titles: dict[Any, str] = {}
    for channel in card.channels:
        volume = volumes[channel.name]
        if problem := _problemWithVolume(volume):
            return f'"{volume.GetName()}" {problem}'
        if volume in titles:
            return (
                f'"{volume.GetName()}" is chosen for both {titles[volume]} and {channel.title}. '
                "Choose a different volume for each."
            )
        titles[volume] = channel.title
    return None


def _problemWithVolume(volume: Any) -> str | None:
    if not slicer.mrmlScene.IsNodePresent(volume):
        return "is not in the scene. Load it again."
    image = volume.GetImageData() if volume.GetClassName() == VOLUME_CLASS else None
    if volume.GetClassName() != VOLUME_CLASS or (image and image.GetNumberOfScalarComponents() > 1):
        return "is not a scalar volume. Choose the scan itself, with one value in each voxel."
    if image is None or image.GetPointData().GetScalars() is None or image.GetNumberOfPoints() == 0:
        return "holds no voxels. Load the scan again."
    if min(image.GetDimensions()) == 1:
        return "is a single slice, and the model needs a 3D scan. Load the whole series."
    return None


def warningsAboutVolumes(volumes: list[Any]) -> list[str]:
    """What the worker cannot know, since only the scene holds it."""
    warnings = []
    if toWorld(volumes[0]) is None:
        warnings.append(
            f'"{volumes[0].GetName()}" is under a warping transform. The scan was segmented and measured '
            "unwarped, and the segments are warped with it. Harden the transform to segment the warped scan."
        )
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    items = filter(None, (hierarchy.GetItemByDataNode(volume) for volume in volumes))
    if len({hierarchy.GetItemAncestorAtLevel(item, "Patient") for item in items} - {0}) > 1:
        warnings.append("The volumes are filed under different patients. Check that they show the same one.")
    return warnings


def localIjkToRas(volume: Any) -> np.ndarray:
    """From the indices of the volume's array to the space of its parent transform."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    fromArray = np.eye(4)
    fromArray[:3, 3] = volume.GetImageData().GetExtent()[::2]
    return slicer.util.arrayFromVTKMatrix(matrix) @ fromArray


def toWorld(node: Any) -> np.ndarray | None:
    """The node's parent transforms as one matrix, or None where they warp."""
    return _matrixOf(_transformBetween(node.GetParentTransformNode(), None))


def scanOf(volume: Any, reference: Any) -> Scan:
    """The volume in the space in which the model sees `reference`.

    That is the world, as the views show it, unless `reference` is warped; then it is that volume's own space.
    A volume that is warped relative to `reference` is resampled to its grid.
    """
    world = toWorld(reference)
    toModel = np.eye(4) if world is None else world
    toReference = _matrixOf(
        _transformBetween(volume.GetParentTransformNode(), reference.GetParentTransformNode())
    )
    if toReference is None:
        return Scan(_resampled(volume, reference), toModel @ localIjkToRas(reference))
    return Scan(slicer.util.arrayFromVolume(volume), toModel @ toReference @ localIjkToRas(volume))


def _transformBetween(source: Any, target: Any) -> Any:
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def _matrixOf(transform: Any) -> np.ndarray | None:
    linear = vtk.vtkTransform()
    if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, linear):
        return None
    return slicer.util.arrayFromVTKMatrix(linear.GetMatrix())


def _resampled(volume: Any, reference: Any) -> np.ndarray:
    rasToIjk = vtk.vtkMatrix4x4()
    volume.GetRASToIJKMatrix(rasToIjk)
    lookUp = vtk.vtkGeneralTransform()  # from the reference's voxels to the volume's
    lookUp.PostMultiply()
    lookUp.Concatenate(slicer.util.vtkMatrixFromArray(localIjkToRas(reference)))
    lookUp.Concatenate(_transformBetween(reference.GetParentTransformNode(), volume.GetParentTransformNode()))
    lookUp.Concatenate(rasToIjk)

    i, j, k = reference.GetImageData().GetDimensions()
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(volume.GetImageData())
    reslice.SetResliceTransform(lookUp)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent(0, i - 1, 0, j - 1, 0, k - 1)
    reslice.SetOutputScalarType(vtk.VTK_FLOAT)
    reslice.SetInterpolationModeToLinear()
    reslice.SetBackgroundLevel(volume.GetImageData().GetScalarRange()[0])
    reslice.Update()
    return vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars()).reshape(k, j, i)

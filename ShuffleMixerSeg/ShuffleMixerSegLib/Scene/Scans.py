"""Volume nodes as the arrays and matrices that the worker takes."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from ShuffleMixerCore.imaging.limits import check_size
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.runtime.errors import InputError

VOLUME_CLASS = "vtkMRMLScalarVolumeNode"  # exactly: its subclasses hold labels, vectors or tensors
# It is set on the display node, since a sequence browser overwrites the attributes of the volume itself.
UNCERTAINTY_ATTRIBUTE = "ShuffleMixer.Uncertainty1"
STAGE_ATTRIBUTE = "ShuffleMixer.Stage1"


@dataclass(frozen=True)
class Scan:
    voxels: np.ndarray  # (K, J, I)
    ijkToRas: np.ndarray  # (4, 4), to millimeters

    def checksum(self) -> int:
        geometry = zlib.crc32(repr((self.voxels.shape, self.ijkToRas.tolist())).encode())
        return zlib.crc32(np.ascontiguousarray(self.voxels).data, geometry)


def problemWithVolumes(card: ModelCard, volumes: dict[str, Any], mayRepeat: bool = False) -> str | None:
    """Why the model cannot run on these volumes, given by channel name; None when it can."""
    missing = [channel.title for channel in card.channels if volumes.get(channel.name) is None]
    if not card.runs_on([name for name, volume in volumes.items() if volume is not None]):
        if needed := [channel.title for channel in card.channels if channel.name in card.needs_one_of]:
            return f"Choose a volume for {' or '.join(needed)}. The others may stay empty."
        return f"Choose a volume for {', '.join(missing)}.{' One may stay empty.' * card.spares_a_channel}"
    titles: dict[Any, str] = {}
    for channel in card.channels:
        if (volume := volumes.get(channel.name)) is None:
            continue
        if not slicer.mrmlScene.IsNodePresent(volume):
            return f'"{volume.GetName()}" is not in the scene. Load it again.'
        if problem := problemWithVoxels(volume, f'"{volume.GetName()}"', volume):
            return problem
        if isUncertainty(volume):
            return f'"{volume.GetName()}" is the uncertainty of a result. Choose the scan itself.'
        if volume in titles and not mayRepeat:
            return (
                f'"{volume.GetName()}" is chosen for both {titles[volume]} and {channel.title}. '
                "Choose a different volume for each."
            )
        titles[volume] = channel.title
    return None


def problemWithVoxels(volume: Any, name: str, placedAs: Any) -> str | None:
    """Why the volume is no usable 3D scan, or None. No voxel is read.

    `placedAs` is the node with the parent transform: the volume itself, or the proxy of a frame.
    """
    image = volume.GetImageData() if volume.GetClassName() == VOLUME_CLASS else None
    if volume.GetClassName() != VOLUME_CLASS or (image and image.GetNumberOfScalarComponents() > 1):
        return f"{name} is not a scalar volume. Choose the scan itself, with one value in each voxel."
    if image is None or image.GetPointData().GetScalars() is None or image.GetNumberOfPoints() == 0:
        return f"{name} holds no voxels. Load the scan again."
    if min(image.GetDimensions()) == 1:
        return f"{name} is a single slice, and a 3D scan is needed. Load the whole series."
    axes = (toModel(placedAs) @ localIjkToRas(volume))[:3, :3]
    try:
        check_size(image.GetDimensions(), np.linalg.norm(axes, axis=0), name)
    except InputError as error:
        return str(error)
    return None


def isUncertainty(volume: Any) -> bool:
    display = volume.GetDisplayNode()
    return display is not None and display.GetAttribute(UNCERTAINTY_ATTRIBUTE) is not None


def isFromStage(node: Any) -> bool:
    """Whether a run added it for checking. The attribute holds its name, so a renamed one is the user's."""
    return node.GetAttribute(STAGE_ATTRIBUTE) == node.GetName()


def warningsAboutVolumes(volumes: list[Any]) -> list[str]:
    """Warnings about transforms and patients, which the worker cannot see."""
    warnings = []
    if toWorld(volumes[0]) is None:
        warnings.append(
            f'"{volumes[0].GetName()}" is under a warping transform. The model saw the scan unwarped, and '
            "the segments are warped with it. Harden the transform to segment the scan as it is shown."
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
    return matrixOf(transformBetween(node.GetParentTransformNode(), None))


def toModel(reference: Any) -> np.ndarray:
    """From the space of the volume's parent transform to the space in which the model sees the volume."""
    world = toWorld(reference)
    return np.eye(4) if world is None else world


def scanOf(volume: Any, reference: Any, frames: Mapping[Any, Any] | None = None) -> Scan:
    """The volume in the space in which the model sees `reference`.

    That is the world, as the views show it, unless `reference` is warped; then it is that volume's own space.
    A volume that is warped relative to `reference` is resampled to its grid.
    Where the two are proxies of sequences, `frames` may give each the frame that stands in for its content.
    """
    parent, referenceParent = volume.GetParentTransformNode(), reference.GetParentTransformNode()
    content, grid = (frames[volume], frames[reference]) if frames else (volume, reference)
    toReference = matrixOf(transformBetween(parent, referenceParent))
    if toReference is None:
        voxels = _resampled(content, grid, transformBetween(referenceParent, parent))
        return Scan(voxels, toModel(reference) @ localIjkToRas(grid))
    ijkToRas = toModel(reference) @ toReference @ localIjkToRas(content)
    return Scan(slicer.util.arrayFromVolume(content), ijkToRas)


def transformBetween(source: Any, target: Any) -> Any:
    """The transform from one transform node to another. None stands for the world."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def matrixOf(transform: Any) -> np.ndarray | None:
    linear = vtk.vtkTransform()
    if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, linear):
        return None
    return slicer.util.arrayFromVTKMatrix(linear.GetMatrix())


def _resampled(volume: Any, reference: Any, fromReference: Any) -> np.ndarray:
    rasToIjk = vtk.vtkMatrix4x4()
    volume.GetRASToIJKMatrix(rasToIjk)
    lookUp = vtk.vtkGeneralTransform()  # from the reference's voxels to the volume's
    lookUp.PostMultiply()
    lookUp.Concatenate(slicer.util.vtkMatrixFromArray(localIjkToRas(reference)))
    lookUp.Concatenate(fromReference)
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


def shifted(ijkToRas: np.ndarray, corner: Any) -> np.ndarray:
    """The matrix of the grid that starts at the voxel `corner`, given as (I, J, K)."""
    matrix = ijkToRas.copy()
    matrix[:, 3] = ijkToRas @ [*corner, 1]
    return matrix


def volumeOf(scan: Scan) -> Any:
    """A volume node outside the scene."""
    node = slicer.vtkMRMLScalarVolumeNode()
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(scan.ijkToRas))
    slicer.util.updateVolumeFromArray(node, scan.voxels)
    return node


def scansInScene() -> list[Any]:
    volumes = [v for v in slicer.util.getNodesByClass(VOLUME_CLASS) if v.GetClassName() == VOLUME_CLASS]
    return [volume for volume in volumes if not volume.GetHideFromEditors() and not isUncertainty(volume)]

"""The figures of Slicer's Segment Statistics module, which `slicer-core` lacks.

That module is a script over Slicer's resampler and VTK's accumulator. This runs those same classes.
"""

import numpy as np
import slicer
import vtk


def _labelmap(node, name):
    labelmap = slicer.vtkOrientedImageData()
    node.GetBinaryLabelmapRepresentation(node.GetSegmentation().GetSegmentIdBySegmentName(name), labelmap)
    return labelmap


def _accumulated(image, labelmap):
    stencil = vtk.vtkImageToImageStencil()
    stencil.SetInputData(labelmap)
    stencil.ThresholdByUpper(1)
    stencil.Update()
    accumulator = vtk.vtkImageAccumulate()
    accumulator.SetInputData(image)
    accumulator.SetStencilData(stencil.GetOutput())
    accumulator.Update()
    return accumulator


def labelmapMl(node, name):
    """On the segment's own grid. Like the module's figure, it ignores any parent transform."""
    labelmap = _labelmap(node, name)
    return _accumulated(labelmap, labelmap).GetVoxelCount() * np.prod(labelmap.GetSpacing()) / 1000


def meanAndDeviation(node, name, volume):
    """Of the volume's voxels whose centers lie in the segment."""
    grid, ijkToRas = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(ijkToRas)
    grid.SetExtent(volume.GetImageData().GetExtent())
    grid.SetGeometryFromImageToWorldMatrix(ijkToRas)
    toVolume, resampled = vtk.vtkGeneralTransform(), slicer.vtkOrientedImageData()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
        node.GetParentTransformNode(), volume.GetParentTransformNode(), toVolume
    )
    assert slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
        _labelmap(node, name), grid, resampled, False, False, toVolume
    )
    accumulator = _accumulated(volume.GetImageData(), resampled)
    return accumulator.GetMean()[0], accumulator.GetStandardDeviation()[0]

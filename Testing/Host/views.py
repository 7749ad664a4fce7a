"""Slice and 3D views, drawn offscreen by Slicer's own logics and displayable managers."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from .pythonqt import unwrap


class _View:
    def __init__(self, size, factory, managers):
        self.renderer = vtk.vtkRenderer()
        self._window = vtk.vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetMultiSamples(0)
        self._window.SetSize(size, size)
        self._window.AddRenderer(self.renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for manager in managers:
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, self.renderer)

    def _attach(self, logic):
        logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        logic.SetMRMLScene(slicer.mrmlScene)
        self.logic = logic

    def picture(self):
        """RGB bytes as (row from the top, column, 3)."""
        self._window.Render()
        grabber = vtk.vtkWindowToImageFilter()
        grabber.SetInput(self._window)
        grabber.ReadFrontBufferOff()
        grabber.Update()
        width, height = self._window.GetSize()
        pixels = vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars())
        return np.flipud(pixels.reshape(height, width, 3)).copy()

    def close(self):
        self._managers.SetMRMLDisplayableNode(None)
        self.logic.SetMRMLScene(None)
        self._window.Finalize()


class SliceView(_View):
    def __init__(self, name, orientation, size):
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        super().__init__(
            size, factory, ["vtkMRMLSegmentationsDisplayableManager2D", "vtkMRMLMarkupsDisplayableManager"]
        )
        self._attach(slicer.vtkMRMLSliceLogic())
        self.node = self.logic.AddSliceNode(name)
        self.node.SetOrientation(orientation)
        self.logic.ResizeSliceNode(size, size)
        self._managers.SetMRMLDisplayableNode(self.node)
        self._mapper = vtk.vtkImageMapper()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        scan = vtk.vtkActor2D()
        scan.SetMapper(self._mapper)
        scan.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(scan)
        self.renderer.GetActiveCamera().ParallelProjectionOn()

    def picture(self):
        self._mapper.SetInputConnection(self.logic.GetImageDataConnection())
        return super().picture()


class ThreeDView(_View):
    def __init__(self, size):
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        kinds = ["CameraDisplayableManager", "ViewDisplayableManager", "SegmentationsDisplayableManager3D"]
        super().__init__(size, factory, [f"vtkMRML{kind}" for kind in kinds])
        self._attach(slicer.vtkMRMLViewLogic())
        self.node = self.logic.AddViewNode("1")
        self.node.SetBoxVisible(False)
        self.node.SetAxisLabelsVisible(False)
        self._managers.SetMRMLDisplayableNode(self.node)


class Layout:
    """Slicer's four-up layout. Within a `with` block it is what `slicer.app.layoutManager()` returns."""

    def __init__(self, size=256):
        orientations = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
        self.slices = {name: SliceView(name, orientation, size) for name, orientation in orientations.items()}
        self.threeD = ThreeDView(size)

    def __enter__(self):
        unwrap(slicer.app)._layoutManager = self
        return self

    def __exit__(self, *_):
        unwrap(slicer.app)._layoutManager = None
        for view in (*self.slices.values(), self.threeD):
            view.close()
        for nodeClass in ("vtkMRMLAbstractViewNode", "vtkMRMLSliceCompositeNode", "vtkMRMLCameraNode"):
            for node in slicer.util.getNodesByClass(nodeClass):  # singletons, which outlive a closed scene
                slicer.mrmlScene.RemoveNode(node)

    def mrmlSliceLogics(self):
        logics = vtk.vtkCollection()
        for view in self.slices.values():
            logics.AddItem(view.logic)
        return logics

    def resetThreeDViews(self):
        self.threeD.renderer.ResetCamera()

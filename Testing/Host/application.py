"""The application around a scripted module: scene, module logics, `slicer.app` and `PythonSlicer`."""

import atexit
import functools
import importlib.metadata
import importlib.util
import os
import shlex
import sys
import tempfile
import time
import types
from pathlib import Path

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from . import scripted, widgets
from .pythonqt import makeQtModule, proxyClass, wrap

MODULE_FILE = Path(__file__).resolve().parents[2] / "ShuffleMixerSeg" / "ShuffleMixerSeg.py"

LAUNCHER_VARIABLE = "SLICER_HOME"

_LOGICS = {
    "Colors": slicer.vtkSlicerColorLogic,
    "Cameras": slicer.vtkSlicerCamerasModuleLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
    "Sequences": slicer.vtkSlicerSequencesLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
}


class qSlicerApplication(QtWidgets.QApplication):
    startupCompleted = QtCore.Signal()
    temporaryPath = QtCore.Property(str, lambda application: application._folder.name)

    def __init__(self):
        super().__init__([])
        self.setApplicationName("Slicer")
        self.setApplicationVersion(importlib.metadata.version("slicer-core"))
        self._folder = tempfile.TemporaryDirectory(prefix="slicer-host-")
        self._settings = QtCore.QSettings(
            f"{self._folder.name}/Slicer.ini", QtCore.QSettings.Format.IniFormat
        )
        self._logic = slicer.vtkSlicerApplicationLogic()
        self._layoutManager = None  # as under --no-main-window, until a views.Layout is made

    def applicationLogic(self):
        return self._logic

    def layoutManager(self):
        return self._layoutManager

    def userSettings(self):
        return self._settings

    def startupEnvironment(self):
        """Without what the launcher adds, for which one variable stands."""
        environment = QtCore.QProcessEnvironment.systemEnvironment()
        environment.remove(LAUNCHER_VARIABLE)
        return environment

    def testingEnabled(self):
        return False


@functools.cache
def start():
    """Make this process look like Slicer to a scripted module. Calling it again does nothing."""
    application = qSlicerApplication()
    for name, value in vars(slicer.util).items():  # slicer-core leaks these; the desktop does not
        if getattr(value, "__module__", None) == "slicer.util" and hasattr(slicer, name):
            delattr(slicer, name)
    sys.modules["qt"] = makeQtModule([widgets.qMRMLNodeComboBox, widgets.ctkCollapsibleButton])
    sys.modules["ctk"] = types.ModuleType("ctk")
    sys.modules["ctk"].ctkMessageBox = proxyClass(widgets.ctkMessageBox)
    sys.modules["slicer.ScriptedLoadableModule"] = slicer.ScriptedLoadableModule = scripted
    slicer.qMRMLNodeComboBox = proxyClass(widgets.qMRMLNodeComboBox)
    slicer.app = wrap(application)
    atexit.register(application.aboutToQuit.emit)
    _makeScene(application)
    _putPythonSlicerOnPath(Path(application.temporaryPath) / "bin")


def _makeScene(application):
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(Path(application.temporaryPath) / "cache"))
    transfers.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(transfers)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    scene.AddNode(slicer.vtkMRMLCrosshairNode())

    applicationLogic = application.applicationLogic()
    applicationLogic.SetMRMLScene(scene)
    applicationLogic.SetSliceLogics(vtk.vtkCollection())
    applicationLogic.SetViewLogics(vtk.vtkCollection())
    slicer.modules = types.SimpleNamespace()
    vtk.vtkObject.GlobalWarningDisplayOff()  # slicer-core lacks the color and terminology files, and says so
    for name, logicClass in _LOGICS.items():
        logic = logicClass()
        logic.SetMRMLApplicationLogic(applicationLogic)
        applicationLogic.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic))
    vtk.vtkObject.GlobalWarningDisplayOn()


def _putPythonSlicerOnPath(folder):
    """Like Slicer's launcher, this one stays alive as the parent of the interpreter."""
    folder.mkdir()
    launcher = folder / "PythonSlicer"
    launcher.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
    launcher.chmod(0o755)
    os.environ[LAUNCHER_VARIABLE] = str(folder.parent)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


class _ModuleDescription:
    """Refuses a misspelled field."""

    __slots__ = (
        "acknowledgementText",
        "categories",
        "contributors",
        "dependencies",
        "helpText",
        "path",
        "title",
    )


def loadModule(path=MODULE_FILE):
    """Import a module's file as Slicer's factory does, and return its ScriptedLoadableModule."""
    start()
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    specification = importlib.util.spec_from_file_location(path.stem, path)
    source = sys.modules[path.stem] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(source)
    description = _ModuleDescription()
    description.path = str(path)
    setattr(slicer.modules, path.stem.lower(), description)
    return getattr(source, path.stem)(description)


def openPanel(module):
    """Create the module's widget and enter it, as choosing the module in Slicer does."""
    frame = QtWidgets.QWidget()
    QtWidgets.QVBoxLayout(frame).setSizeConstraint(QtWidgets.QLayout.SizeConstraint.SetNoConstraint)
    widget = getattr(sys.modules[module.moduleName], f"{module.moduleName}Widget")(wrap(frame))
    widget.setup()
    frame.resize(480, 900)
    frame.show()
    widget.enter()
    return widget


def closePanel(widget):
    widget.exit()
    widget.cleanup()
    widget.parent.deleteLater()
    settle()


def settle():
    """Give the event loop the turns that an idle application would."""
    for _ in range(3):
        QtCore.QCoreApplication.processEvents()
    QtCore.QCoreApplication.sendPostedEvents(None, QtCore.QEvent.Type.DeferredDelete)


def waitUntil(condition, patience=900):
    """Run the event loop until the condition holds. The patience, in seconds, only keeps a hang finite."""
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The condition never came true")
        settle()
        time.sleep(0.005)
    settle()


def loadVolume(path, name):
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), name)

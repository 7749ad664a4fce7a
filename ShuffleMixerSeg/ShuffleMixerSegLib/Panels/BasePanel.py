"""The base class of every tab."""

import abc
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar

import slicer

from ..Scene.Observers import Observers
from ..Worker.BaseLogic import BaseLogic
from .NodeSelectors import NodeSelectors
from .RunView import RunView
from .Widgets import singleShotTimer


class BasePanel(abc.ABC):
    """Loads the `Panel.ui` beside the subclass's file, and calls `_draw` after changes in the scene.

    A tab keeps its choices and results in the scene, and `_draw` shows them. The base panel owns the
    observers, the node selectors and the run views, and `cleanup` releases them all.
    """

    title: ClassVar[str]

    def __init__(self, logic: BaseLogic) -> None:
        self.widget = slicer.util.loadUI(str(Path(inspect.getfile(type(self))).with_name("Panel.ui")))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self._logic = logic
        self._entered = False  # true while this tab is in front and the module is open
        self._sceneIsChanging = False  # while a scene loads or closes, selectors change by themselves
        self._nodeSelectors = NodeSelectors()
        self._runViews: list[RunView] = []
        self._refreshTimer = singleShotTimer(self.widget, self._refresh)
        self._nodeObservers, self._sceneObservers = Observers(), Observers()
        scene, observers = slicer.mrmlScene, self._sceneObservers
        observers.add(scene, scene.NodeAddedEvent, self._refreshSoon)
        observers.add(scene, scene.NodeRemovedEvent, self._refreshSoon)
        observers.add(scene, scene.StartBatchProcessEvent, lambda: self._setSceneChanging(True))
        observers.add(scene, scene.EndBatchProcessEvent, lambda: self._setSceneChanging(False))
        observers.add(scene, scene.StartCloseEvent, self._nodeObservers.clear)
        observers.add(scene, scene.StartCloseEvent, self._onSceneClosing)
        observers.add(scene, scene.StartImportEvent, self._onSceneImporting)
        observers.addWithNode(scene, scene.NodeAboutToBeRemovedEvent, self._nodeSelectors.deselect)
        logic.placeObservers.append(self._onPlaceChanged)

    def enter(self) -> None:
        self._entered = True
        self._refresh()

    def exit(self) -> None:
        self._entered = False

    def cleanup(self) -> None:
        self.exit()
        self._logic.placeObservers.remove(self._onPlaceChanged)
        self._refreshTimer.stop()
        self._sceneObservers.clear()
        self._nodeObservers.clear()
        for view in self._runViews:
            view.cleanup()
        self._nodeSelectors.cleanup()

    @abc.abstractmethod
    def _draw(self) -> None:
        """Update the widgets from the scene. It is also called while the tab is out of sight."""

    def _onSceneClosing(self) -> None:  # noqa: B027
        """Override this to forget what the tab remembers of the scene."""

    def _onSceneImporting(self) -> None:  # noqa: B027
        """Override this to prepare for another scene's nodes and choices."""

    def _onPlaceChanged(self) -> None:
        for view in self._runViews:
            view.showPlace()
        self._refreshSoon()

    def _addRunView(self, prefix: str, onChange: Callable[[], None]) -> RunView:
        self._runViews.append(RunView(self.ui, prefix, self._logic, onChange))
        return self._runViews[-1]

    def _watch(self, watched: Iterable[tuple[Any, int]]) -> None:
        """Redraw on these pairs of a node and an event, and no longer on the earlier ones."""
        self._nodeObservers.clear()
        for node, event in watched:
            self._nodeObservers.add(node, event, self._refreshSoon)

    def _refresh(self) -> None:
        if not self._sceneIsChanging:
            self._draw()

    def _refreshSoon(self) -> None:
        """Many events in one turn of the event loop cause only one refresh."""
        self._refreshTimer.start(0)

    def _setSceneChanging(self, isChanging: bool) -> None:
        self._sceneIsChanging = isChanging
        self._refreshSoon()

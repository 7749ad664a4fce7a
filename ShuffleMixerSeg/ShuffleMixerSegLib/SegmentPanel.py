"""The segmentation panel. The parameter node holds every choice, and `_refresh` draws the panel from it."""

import dataclasses
import html
from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.runtime.errors import InputError

from .BatchView import BatchView
from .Choices import Choices
from .DoctorView import DoctorView
from .Logic import ShuffleMixerSegLogic
from .ModelSelector import ModelSelector
from .Observers import Observers
from .Options import Options
from .OptionsView import OptionsView
from .ResultView import ResultView, showInViews
from .RunView import RunView, duration
from .SegmentJob import SegmentJob
from .Uncertainty import sliceLayers, uncertaintyOf
from .VolumeSelectors import VolumeSelectors, scansInScene, showNode
from .WeightsView import NO_WEIGHTS, WeightsView


class SegmentPanel:
    def __init__(self, logic: ShuffleMixerSegLogic, uiFile: str) -> None:
        self.widget = slicer.util.loadUI(uiFile)
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self._logic = logic
        self._entered = False
        self._sceneInFlux = False  # while a scene loads or closes, selectors change by themselves
        self._newResultId: str | None = None
        self._lastRun: tuple[SegmentJob, object] | None = None  # with the model and scans that it had
        self._models = ModelSelector(
            self.ui,
            logic,
            lambda model: self._choose(lambda: self._choices.chooseModel(model)),
            lambda text: self._run.say(text, isError=True),
        )
        self._choices: Choices = Choices(logic, self._models.first())
        self._selectors = VolumeSelectors(self.ui.choices.layout(), self._onVolumeChosen)
        self._options = OptionsView(self.ui, self._choices, self._choose)
        self._run: RunView = RunView(self.ui, logic, self._refresh)
        self._weights = WeightsView(self.ui, logic, self._run, self._choices.model)
        self._result = ResultView(self.ui)
        self._batch = BatchView(self.ui, logic, self._choices, self._refresh)
        self._doctor = DoctorView(self.ui, logic)

        self._refreshTimer = qt.QTimer(self.widget)  # folds a burst of scene events into one refresh
        self._refreshTimer.setSingleShot(True)
        self._refreshTimer.connect("timeout()", self._refresh)
        self._nodeObservers, self._sceneObservers = Observers(), Observers()
        scene = slicer.mrmlScene
        self._sceneObservers.add(scene, scene.NodeAddedEvent, self._refreshSoon)
        self._sceneObservers.add(scene, scene.NodeRemovedEvent, self._refreshSoon)
        self._sceneObservers.add(scene, scene.StartBatchProcessEvent, lambda: self._setSceneInFlux(True))
        self._sceneObservers.add(scene, scene.EndBatchProcessEvent, lambda: self._setSceneInFlux(False))
        self._sceneObservers.add(scene, scene.StartCloseEvent, self._forgetScene)
        self._sceneObservers.add(scene, scene.StartImportEvent, self._choices.confirmGuesses)
        self._sceneObservers.addWithNode(scene, scene.NodeAboutToBeRemovedEvent, self._onNodeLeaving)

        self.ui.outputSelector.setMRMLScene(scene)
        self.ui.outputSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._onOutputChosen)
        self.ui.segmentButton.connect("clicked()", lambda: self._segment(force=False))
        self.ui.anywayButton.connect("clicked()", lambda: self._segment(force=True))
        self._refresh()

    def enter(self) -> None:
        self._entered = True
        self._refresh()

    def exit(self) -> None:
        """While another module is open the panel does not measure, which would slow down painting."""
        self._entered = False

    def cleanup(self) -> None:
        self._entered = False
        self._refreshTimer.stop()
        self._sceneObservers.clear()
        self._nodeObservers.clear()
        self._run.cleanup()
        self._batch.run.cleanup()
        self._selectors.cleanup()
        self._options.cleanup()
        self.ui.outputSelector.disconnect("currentNodeChanged(vtkMRMLNode*)", self._onOutputChosen)
        self.ui.outputSelector.setMRMLScene(None)

    # What the user does

    def _choose(self, store: Callable[[], None]) -> None:
        if not self._sceneInFlux:
            store()
            self._forgetRun()
            self._refresh()

    def _onVolumeChosen(self, channel: str, volume: Any) -> None:
        if not self._sceneInFlux and volume is not self._choices.settings.volume(channel):
            self._choose(lambda: self._choices.chooseVolume(channel, volume))

    def _onOutputChosen(self, segmentation: Any) -> None:
        if not self._sceneInFlux and segmentation is not self._choices.settings.output():
            self._choose(lambda: self._choices.settings.setOutput(segmentation))

    def _segment(self, force: bool) -> None:
        self._choices.settings.setModel(self._choices.model())
        self._choices.confirmGuesses()
        self._forgetRun()
        self._run.run(lambda: self._startJob(force), self._onSuccess)

    def _startJob(self, force: bool) -> SegmentJob:
        choices = self._choices
        model, volumes = choices.model(), choices.volumes(choices.card())
        options = dataclasses.replace(choices.options(), force=force)
        job = self._logic.startSegment(volumes, model, choices.settings.output(), **vars(options))
        self._lastRun = job, (model, volumes)
        return job

    def _onSuccess(self, job: Any) -> None:
        result, self._lastRun = job.result, None
        self._choices.settings.setOutput(result.segmentation)
        self._newResultId = result.segmentation.GetID()
        self._run.showDevice(result.device)
        remark = " Read the warnings below." if result.warnings else ""
        self._run.say(f"Done in {duration(result.seconds)}.{remark}")
        showInViews(result.segmentation)

    def _forgetRun(self) -> None:
        self._newResultId = self._lastRun = None
        if not self._run.busy:
            self._run.say("")

    # What the scene does

    def _setSceneInFlux(self, inFlux: bool) -> None:
        self._sceneInFlux = inFlux
        self._refreshSoon()

    def _forgetScene(self) -> None:
        self._choices.forgetScene()
        self._nodeObservers.clear()
        self._forgetRun()
        self._result.show(None, isNew=False)

    def _onNodeLeaving(self, node: Any) -> None:
        """A selector that loses its node would pick a neighbor, which may be another patient's."""
        self._selectors.release(node)
        for selector in (self.ui.outputSelector, self.ui.roiSelector):
            if selector.currentNode() is node:
                showNode(selector, None)

    # Drawing

    def _refreshSoon(self) -> None:
        self._refreshTimer.start(0)

    def _refresh(self) -> None:
        if self._sceneInFlux:
            return
        choices, busy = self._choices, self._run.busy or self._batch.run.busy
        card, volumes, problem = None, {}, None
        try:
            card = choices.card()
        except InputError as error:
            problem = str(error)
        else:
            if not self._run.busy:
                choices.guess(card)
            volumes = choices.volumes(card)
        options, output = choices.options(), choices.settings.output()
        usable = card if self._logic.hasWeights(choices.model()) else None
        if card is not None:
            problem = _problem(card, volumes, options) if usable else NO_WEIGHTS

        self._showModel(card)
        self._weights.show(busy)
        self._selectors.show(card.channels if card else (), volumes)
        showNode(self.ui.outputSelector, output)
        self._options.show(options, enabled=not busy)
        self._batch.show(busy, hasModel=usable is not None)
        self.ui.choices.enabled = not busy
        self.ui.segmentButton.enabled = not busy and problem is None
        self.ui.missingLabel.text = problem or ""
        self.ui.missingLabel.visible = not busy and problem is not None
        self.ui.anywayButton.visible = (
            not busy and usable is not None and self._canForce(usable, options, problem)
        )
        shown = output if self._entered and not self._run.busy else None
        self._result.show(shown, isNew=shown is not None and shown.GetID() == self._newResultId)
        self._watch(list(filter(None, volumes.values())), options.roi, output)
        if self._entered and not busy:
            self._run.askForDevice(options.device)

    def _canForce(self, card: ModelCard, options: Options, problem: str | None) -> bool:
        """Only for a refusal that is on show, of this very model and these scans."""
        volumes = self._choices.volumes(card)
        if problem is not None:
            return _problem(card, volumes, dataclasses.replace(options, force=True)) is None
        if self._lastRun is None:
            return False
        job, inputs = self._lastRun
        return job.canForce and inputs == (self._choices.model(), volumes)

    def _showModel(self, card: ModelCard | None) -> None:
        self._models.show(self._choices.model())
        self.ui.aboutSection.visible = card is not None
        self.ui.provenanceLabel.text = "<br>".join(
            f"<b>{html.escape(heading)}:</b> {html.escape(text)}"
            for heading, text in (card.provenance.describe() if card else ())
        )

    def _watch(self, volumes: list[Any], roi: Any, output: Any) -> None:
        modified, segmentation = vtk.vtkCommand.ModifiedEvent, slicer.vtkSegmentation
        moved = slicer.vtkMRMLTransformableNode.TransformModifiedEvent
        browsers = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode")
        watched = [(node, modified) for node in (self._choices.settings.node, *browsers)]
        for volume in volumes:
            watched += [(volume, modified), (volume, moved), (volume, volume.ImageDataModifiedEvent)]
        if roi is not None:
            watched += [(roi, modified), (roi, moved)]
        if output is not None:
            events = (
                modified,
                moved,
                segmentation.SegmentModified,
                segmentation.SegmentRemoved,
                segmentation.SourceRepresentationModified,
                segmentation.ContainedRepresentationNamesModified,
            )
            watched += [(output, event) for event in events]
            if uncertaintyOf(output) is not None:
                watched += [(view, modified) for view in sliceLayers()]
        self._nodeObservers.clear()
        for node, event in watched:
            self._nodeObservers.add(node, event, self._refreshSoon)


def _problem(card: ModelCard, volumes: dict[str, Any], options: Options) -> str | None:
    if not scansInScene():
        return "Load a scan first."
    try:
        options.requireUsable(card, volumes)
    except InputError as error:
        return str(error)
    return None

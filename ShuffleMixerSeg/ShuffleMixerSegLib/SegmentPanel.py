"""The segmentation panel. The parameter node holds every choice, and `_refresh` draws the panel from it."""

import html
from typing import Any

import qt
import slicer
import vtk

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.runtime.errors import InputError

from .Logic import ShuffleMixerSegLogic
from .ModelSelector import ModelSelector
from .Observers import Observers
from .Record import readRecord, resultsInScene, segmentedVolumes
from .ResultView import ResultView, showInViews
from .RunView import RunView, duration
from .Scans import problemWithVolumes
from .SegmentJob import SegmentJob
from .Settings import Settings
from .VolumeSelectors import VolumeSelectors, guessVolumes, scansInScene, showNode


class SegmentPanel:
    def __init__(self, logic: ShuffleMixerSegLogic, uiFile: str) -> None:
        self.widget = slicer.util.loadUI(uiFile)
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self._logic = logic
        self._entered = False
        self._sceneInFlux = False  # while a scene loads or closes, selectors change by themselves
        self._guessedFrom: object = None  # the model and the scans at the last guess
        self._guesses: dict[str, str] = {}  # volume ids by channel, until the user confirms them
        self._newResultId: str | None = None
        self._selectors = VolumeSelectors(self.ui.choices.layout(), self._onVolumeChosen)
        self._run = RunView(self.ui, logic, self._refresh)
        self._result = ResultView(self.ui)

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
        self._sceneObservers.add(scene, scene.StartImportEvent, self._guesses.clear)
        self._sceneObservers.addWithNode(scene, scene.NodeAboutToBeRemovedEvent, self._onNodeLeaving)

        self._models = ModelSelector(
            self.ui, logic, self._onModelChosen, lambda text: self._run.say(text, isError=True)
        )
        self.ui.outputSelector.setMRMLScene(scene)
        self.ui.outputSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._onOutputChosen)
        self.ui.segmentButton.connect("clicked()", self._onSegment)
        self._refresh()

    def enter(self) -> None:
        self._entered = True
        self._refresh()
        self._run.askForDevice()

    def exit(self) -> None:
        """While another module is open the panel does not measure, which would slow down painting."""
        self._entered = False

    def cleanup(self) -> None:
        self._refreshTimer.stop()
        self._sceneObservers.clear()
        self._nodeObservers.clear()
        self._run.cleanup()
        self._selectors.cleanup()
        self.ui.outputSelector.disconnect("currentNodeChanged(vtkMRMLNode*)", self._onOutputChosen)
        self.ui.outputSelector.setMRMLScene(None)

    # The current choices

    @property
    def _settings(self) -> Settings:
        return Settings(self._logic.getParameterNode())

    def _model(self) -> str:
        return self._settings.model() or self._models.first()

    def _volumes(self, card: ModelCard) -> dict[str, Any]:
        return {channel.name: self._settings.volume(channel.name) for channel in card.channels}

    def _card(self) -> ModelCard | None:
        try:
            return self._logic.modelCard(self._model())
        except InputError:
            return None

    # What the user does

    def _onModelChosen(self, model: str) -> None:
        self._settings.setModel(model)
        self._followWithOutput()
        self._forgetRun()
        self._refresh()

    def _onVolumeChosen(self, channel: str, volume: Any) -> None:
        if not self._sceneInFlux and volume is not self._settings.volume(channel):
            self._guesses.pop(channel, None)
            self._settings.setVolume(channel, volume)
            self._followWithOutput()
            self._forgetRun()
            self._refresh()

    def _onOutputChosen(self, segmentation: Any) -> None:
        if not self._sceneInFlux and segmentation is not self._settings.output():
            self._settings.setOutput(segmentation)
            self._forgetRun()
            self._refresh()

    def _onSegment(self) -> None:
        self._settings.setModel(self._model())
        self._guesses.clear()
        self._newResultId = None
        self._run.run(self._startJob, self._onSuccess)

    def _startJob(self) -> SegmentJob:
        volumes = self._volumes(self._logic.modelCard(self._model()))
        return self._logic.startSegment(volumes, self._model(), self._settings.output())

    def _onSuccess(self, job: Any) -> None:
        result = job.result
        self._settings.setOutput(result.segmentation)
        self._newResultId = result.segmentation.GetID()
        self._run.showDevice(result.device)
        remark = " Read the warnings below." if result.warnings else ""
        self._run.say(f"Done in {duration(result.seconds)}.{remark}")
        showInViews(result.segmentation)

    def _followWithOutput(self) -> None:
        """Match the output to the model and scan, so that one scan's result never replaces another's."""
        output, card = self._settings.output(), self._card()
        if output is None or readRecord(output):
            scan = self._settings.volume(card.channels[0].name) if card else None
            earlier = [
                node
                for node, record in resultsInScene().items()
                if record.model == self._model() and scan in segmentedVolumes(node)[:1]
            ]
            self._settings.setOutput(output if output in earlier else next(reversed(earlier), None))

    def _forgetRun(self) -> None:
        self._newResultId = None
        if not self._run.busy:
            self._run.say("")

    # What the scene does

    def _setSceneInFlux(self, inFlux: bool) -> None:
        self._sceneInFlux = inFlux
        self._refreshSoon()

    def _forgetScene(self) -> None:
        self._guessedFrom = None
        self._guesses.clear()
        self._nodeObservers.clear()
        self._forgetRun()
        self._result.show(None, isNew=False)

    def _onNodeLeaving(self, node: Any) -> None:
        """A selector that loses its node would pick a neighbor, which may be another patient's."""
        self._selectors.release(node)
        if self.ui.outputSelector.currentNode() is node:
            showNode(self.ui.outputSelector, None)

    def _guess(self, card: ModelCard) -> None:
        """Fill empty selectors from the names. A guess is withdrawn when further scans make it doubtful."""
        scans = scansInScene()
        situation = (self._model(), [(scan.GetID(), scan.GetName()) for scan in scans])
        if situation == self._guessedFrom:
            return
        self._guessedFrom = situation
        before, guesses = self._volumes(card), guessVolumes(card.channels, scans)
        chosen = {name: v for name, v in before.items() if v and v.GetID() != self._guesses.get(name)}
        # Where the names do not lead to the user's own choices, they could lead to another patient.
        trusted = all(guesses.get(channel) is volume for channel, volume in chosen.items())
        for channel in before.keys() - chosen.keys():
            guess = guesses.get(channel)
            if guess is not before[channel] and not trusted:
                guess = None
            self._settings.setVolume(channel, guess)
            self._guesses[channel] = guess.GetID() if guess else ""
        if self._volumes(card) != before:
            self._followWithOutput()

    # Drawing

    def _refreshSoon(self) -> None:
        self._refreshTimer.start(0)

    def _refresh(self) -> None:
        if self._sceneInFlux:
            return
        busy, card, volumes = self._run.busy, None, {}
        try:
            card = self._logic.modelCard(self._model())
        except InputError as error:
            problem: str | None = str(error)
        else:
            if not busy:
                self._guess(card)
            volumes = self._volumes(card)
            problem = problemWithVolumes(card, volumes) if scansInScene() else "Load a scan first."
        output = self._settings.output()

        self._showModel(card)
        self._selectors.show(card.channels if card else (), volumes)
        showNode(self.ui.outputSelector, output)
        self.ui.choices.enabled = not busy
        self.ui.segmentButton.enabled = not busy and problem is None
        self.ui.missingLabel.text = problem or ""
        self.ui.missingLabel.visible = not busy and problem is not None
        shown = output if self._entered and not busy else None
        self._result.show(shown, isNew=shown is not None and shown.GetID() == self._newResultId)
        self._watch(list(filter(None, volumes.values())), output)

    def _showModel(self, card: ModelCard | None) -> None:
        self._models.show(self._model())
        self.ui.aboutSection.visible = card is not None
        self.ui.provenanceLabel.text = "<br>".join(
            f"<b>{html.escape(heading)}:</b> {html.escape(text)}"
            for heading, text in (card.provenance.describe() if card else ())
        )

    def _watch(self, volumes: list[Any], output: Any) -> None:
        modified, segmentation = vtk.vtkCommand.ModifiedEvent, slicer.vtkSegmentation
        watched = [(self._settings.node, modified)]
        for volume in volumes:
            watched += [(volume, modified), (volume, volume.ImageDataModifiedEvent)]
        if output is not None:
            events = (
                modified,
                output.TransformModifiedEvent,
                segmentation.SegmentModified,
                segmentation.SegmentRemoved,
                segmentation.SourceRepresentationModified,
                segmentation.ContainedRepresentationNamesModified,
            )
            watched += [(output, event) for event in events]
        self._nodeObservers.clear()
        for node, event in watched:
            self._nodeObservers.add(node, event, self._refreshSoon)

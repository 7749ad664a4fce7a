"""The tab Hematoma growth. The scene holds every choice and result, and `_refresh` draws the tab from it."""

import html
from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk

from ShuffleMixerCore.runtime.errors import InputError

from .GrowthActions import GrowthActions
from .GrowthComparisonView import ComparisonView
from .GrowthInputs import problemWithComparison, problemWithPrediction
from .GrowthMasks import Hematoma
from .GrowthNodes import SEGMENTATION_CLASS, kindOf
from .GrowthPrediction import Prediction
from .GrowthResultView import PredictionView, sentence
from .GrowthScanView import ScanView
from .GrowthSettings import BASELINE, FOLLOW_UP
from .GrowthViews import showHematoma, showPrediction, showScan
from .Logic import ShuffleMixerSegLogic
from .ModelSelector import ModelSelector
from .Observers import Observers
from .VolumeSelectors import scansInScene


class GrowthPanel:
    def __init__(self, logic: ShuffleMixerSegLogic, uiFile: str) -> None:
        self.widget = slicer.util.loadUI(uiFile)
        self.ui = ui = slicer.util.childWidgetVariables(self.widget)
        self._logic = logic
        self._entered = False
        self._sceneInFlux = False  # while a scene loads or closes, selectors change by themselves
        self._guessedFrom: list[str] = []
        self._actions: GrowthActions = GrowthActions(ui, logic, self._refresh)
        self._models = ModelSelector(
            ui,
            logic,
            lambda model: self._choose(lambda: self._actions.settings.setModel(model)),
            lambda text: self._actions.run.say(text, isError=True),
            "growth",
        )
        self._scans = {
            BASELINE: self._scanView(BASELINE, "baseline"),
            FOLLOW_UP: self._scanView(FOLLOW_UP, "followUp"),
        }
        self._prediction = PredictionView(ui, self._refresh)
        self._comparison = ComparisonView(ui)
        ui.predictButton.connect("clicked()", lambda: self._actions.predict())
        ui.compareButton.connect("clicked()", self._actions.compare)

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
        self._sceneObservers.add(scene, scene.StartImportEvent, self._actions.reset)
        self._sceneObservers.addWithNode(scene, scene.NodeAboutToBeRemovedEvent, self._onNodeLeaving)

    def enter(self) -> None:
        self._entered = True
        self._refresh()

    def exit(self) -> None:
        """Out of sight the tab does nothing, since measuring would slow down painting."""
        self._entered = False
        self._nodeObservers.clear()
        if self._actions.clickFor is not None:
            self._actions.reset()

    def cleanup(self) -> None:
        self.exit()
        self._refreshTimer.stop()
        self._sceneObservers.clear()
        self._actions.cleanup()
        self._prediction.show(None)
        for view in self._scans.values():
            view.cleanup()

    # What the user does

    def _scanView(self, time: str, prefix: str) -> ScanView:
        return ScanView(
            self.ui,
            prefix,
            lambda ct: self._onCtChosen(time, ct),
            lambda hematoma: self._onHematomaChosen(time, hematoma),
            lambda wanted: self._actions.awaitClick(time) if wanted else self._choose(lambda: None),
        )

    def _choose(self, store: Callable[[], None]) -> None:
        if self._entered and not self._sceneInFlux:
            self._actions.reset()
            store()
            self._refresh()

    def _onCtChosen(self, time: str, ct: Any) -> None:
        if self._entered and not self._sceneInFlux and ct is not self._actions.settings.ct(time):
            self._choose(lambda: self._setCt(time, ct))
            if time == BASELINE and (prediction := self._logic.growth.lastPrediction(ct)):
                showPrediction(prediction)
            elif ct is not None:
                showScan(ct)

    def _onHematomaChosen(self, time: str, hematoma: Hematoma | None) -> None:
        self._choose(lambda: self._actions.settings.setHematoma(time, hematoma))
        if hematoma is not None and (ct := self._actions.settings.ct(time)) is not None:
            showHematoma(hematoma, ct)

    def _setCt(self, time: str, ct: Any) -> None:
        self._actions.settings.setCt(time, ct)
        if time == BASELINE and (prediction := self._logic.growth.lastPrediction(ct)):
            self._actions.settings.setHematoma(time, prediction.source)

    # What the scene does

    def _setSceneInFlux(self, inFlux: bool) -> None:
        self._sceneInFlux = inFlux
        self._refreshSoon()

    def _forgetScene(self) -> None:
        self._guessedFrom = []
        self._actions.reset()
        self._nodeObservers.clear()
        self._prediction.show(None)
        self._comparison.show(None)

    def _onNodeLeaving(self, node: Any) -> None:
        for view in self._scans.values():
            view.release(node)

    # Drawing

    def _refreshSoon(self) -> None:
        self._refreshTimer.start(0)

    def _refresh(self) -> None:
        if self._sceneInFlux or not self._entered:
            return
        ui, actions, settings = self.ui, self._actions, self._actions.settings
        self._guessCt()
        ct, baseline, busy = settings.ct(BASELINE), settings.hematoma(BASELINE), actions.busy
        for time, view in self._scans.items():
            view.show(settings.ct(time), settings.hematoma(time), awaitsClick=actions.clickFor == time)
        problem = self._showModel(settings.model()) or problemWithPrediction(ct, baseline)
        self._offer(ui.predictButton, ui.missingLabel, problem)
        ui.choices.enabled = ui.followUpChoices.enabled = ui.resultSection.enabled = not busy

        prediction = self._logic.growth.lastPrediction(ct)
        self._prediction.show(prediction, baseline)
        self._comparison.show(prediction)
        if prediction is not None:
            problem = problemWithComparison(prediction, settings.ct(FOLLOW_UP), settings.hematoma(FOLLOW_UP))
            self._offer(ui.compareButton, ui.compareMissingLabel, problem)
        self._watch(prediction)
        if not busy:
            actions.run.askForDevice(settings.device())

    def _offer(self, button: Any, label: Any, problem: str | None) -> None:
        busy = self._actions.busy
        button.enabled = not busy and problem is None
        label.text = problem or ""
        label.visible = not busy and problem is not None and self._actions.clickFor is None

    def _guessCt(self) -> None:
        """A lone scan is offered once, so that the user can still choose none."""
        scans = [scan for scan in scansInScene() if kindOf(scan) is None]
        situation = [scan.GetID() for scan in scans]
        # What is left when a scan is removed may be the follow-up.
        if (
            len(scans) == 1
            and situation[0] not in self._guessedFrom
            and not self._actions.settings.ct(BASELINE)
        ):
            self._setCt(BASELINE, scans[0])
        self._guessedFrom = situation

    def _showModel(self, model: str) -> str | None:
        """Returns what is wrong with it."""
        self._models.show(model)
        try:
            card = self._logic.modelCard(model)
            card.require("growth")
        except InputError as error:
            self.ui.aboutSection.visible = self.ui.caveatLabel.visible = False
            return str(error)
        assert card.growth is not None
        self.ui.aboutSection.visible = self.ui.caveatLabel.visible = True
        self.ui.caveatLabel.text = f"If this hematoma expands, where? {sentence(card.growth.caveat())}"
        self.ui.provenanceLabel.text = "<br>".join(
            f"<b>{html.escape(heading)}:</b> {html.escape(text)}"
            for heading, text in card.provenance.describe()
        )
        return None

    def _watch(self, prediction: Prediction | None) -> None:
        settings, segments = self._actions.settings, slicer.vtkSegmentation
        volume = slicer.vtkMRMLVolumeNode
        common = (vtk.vtkCommand.ModifiedEvent, volume.TransformModifiedEvent, volume.ImageDataModifiedEvent)
        ofSegments = (
            segments.SegmentAdded,
            segments.SegmentRemoved,
            segments.SegmentModified,
            segments.SourceRepresentationModified,
            segments.ContainedRepresentationNamesModified,
        )
        others = (
            settings.node,
            settings.ct(BASELINE),
            settings.ct(FOLLOW_UP),
            prediction and prediction.predictedCt,
        )
        watched: list[tuple[Any, tuple[int, ...]]] = [(node, common) for node in filter(None, others)]
        watched += [(node, common + ofSegments) for node in slicer.util.getNodesByClass(SEGMENTATION_CLASS)]
        self._nodeObservers.clear()
        for node, events in watched:
            for event in events:
                self._nodeObservers.add(node, event, self._refreshSoon)

"""The tab Train. The training set's folder holds the cases and the runs, and `_draw` reads them there."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
import vtk

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.kept.index import KeptSet, read_set

from ..Panels.BasePanel import BasePanel
from ..Panels.ModelSelector import ModelSelector
from ..Panels.Widgets import showNode, showWarnings
from ..Scene.Pairing import hideOtherScansLabels, likelyScan, usersSegmentations
from ..Scene.Record import readRecord, segmentedVolumes
from ..Scene.SegmentedScan import SegmentedScan
from ..Scene.Views import showOver
from .CasesView import CasesView
from .KeepView import KeepView
from .Logic import Change, TrainLogic
from .ReviewView import ReviewView
from .RunStateView import RunStateView
from .Settings import FolderChoice, TrainSettings

_POLL_MS = 3000  # a run and another Slicer change the folder too
_NO_SET = "Choose an empty folder for a new training set, or one that you kept cases in before."
_INSIDE_ROI = (
    "The model marked only what lies in an ROI. Tick a structure only if it is complete outside it too."
)


class TrainPanel(BasePanel):
    title = "Train"

    def __init__(self, logic: Any) -> None:
        super().__init__(logic)
        ui, refresh = self.ui, self._refreshSoon
        self._training = TrainLogic(logic)
        question = "Choose the folder of the training set"
        self._set = FolderChoice(ui.setEdit, ui.setButton, "ShuffleMixer/TrainingSet1", question, refresh)
        self._setRun, self._trainRun = self._addRunView("keep", refresh), self._addRunView("", refresh)
        self._keep, self._cases, self._state = KeepView(ui, refresh), CasesView(ui), RunStateView(ui)
        self._models = ModelSelector(
            ui, logic, self._onModelChosen, lambda text: self._trainRun.say(text, True)
        )
        reviewRun = self._addRunView("review", refresh)
        self._review = ReviewView(ui, self._training, reviewRun, logic.startSegment, self._onOpened, refresh)
        self._nodeSelectors.add(ui.segmentationSelector, lambda node: self._onChosen(node, None))
        self._nodeSelectors.add(ui.scanSelector, self._onScanChosen)
        ui.caseTable.connect("itemSelectionChanged()", refresh)
        ui.fromNothingBox.connect("clicked()", refresh)
        for button, action in (
            (ui.keepButton, self._onKeep),
            (ui.openCaseButton, self._onOpenCase),
            (ui.removeCaseButton, self._onRemove),
            (ui.onePatientButton, lambda folder: self._change(folder, "one patient")),
            (ui.separateButton, lambda folder: self._change(folder, "separate")),
            (ui.trainButton, self._onTrain),
            (ui.resumeButton, self._onResume),
            (ui.addTaughtButton, self._onAdd),
            (
                ui.nextButton,
                lambda folder: self._review.openNext(folder, self._model(), self._settings.device()),
            ),
        ):
            button.connect("clicked()", self._withSet(action))
        self._refresh()

    @property
    def _settings(self) -> TrainSettings:
        return TrainSettings(self._logic.getParameterNode())

    def _withSet(self, action: Callable[[Path], None]) -> Callable[[], None]:
        return lambda: action(folder) if (folder := self._set.path()) else None

    def _chosen(self) -> tuple[Any, Any]:
        """Without a choice, the newest segmentation, on the scan that it seems to belong to."""
        node, scan = self._settings.segmentation(), self._settings.scan()
        if node is None:
            node, scan = next(reversed(usersSegmentations()), None), None
        return node, scan or (node and likelyScan(node))

    def _model(self) -> str:
        """Without a choice, the one that made the segmentation."""
        node = self._chosen()[0]
        record = readRecord(node) if node else None
        return self._settings.text("Train.Model") or (record.model if record else self._models.first())

    def _start(self) -> str | None:
        return None if self.ui.fromNothingBox.checked else self._model()

    # What the user does

    def _onChosen(self, node: Any, scan: Any) -> None:
        if self._entered and not self._sceneIsChanging and (scan or node is not self._chosen()[0]):
            self._settings.choose(node, scan)
            self._setRun.say("")
            self._refresh()

    def _onScanChosen(self, scan: Any) -> None:
        node, shown = self._chosen()
        if scan is not shown:
            self._onChosen(node, scan)

    def _onModelChosen(self, model: str) -> None:
        self._settings.setText("Train.Model", model)
        self._refresh()

    def _onOpened(self, node: Any) -> None:
        self._settings.choose(None)  # the newest one, which is this
        showOver(node, segmentedVolumes(node))
        hideOtherScansLabels(node, segmentedVolumes(node))
        self._refreshSoon()

    def _onKeep(self, folder: Path) -> None:
        (node, scan), checked = self._chosen(), self._keep.checked()
        self._setRun.run(
            lambda: self._training.startKeep(folder, node, checked, scan),
            lambda job: self._setRun.say(f"{'Replaced' if job.replaced else 'Kept as'} {job.result}."),
        )

    def _onOpenCase(self, folder: Path) -> None:
        (case,) = self._cases.selected()
        self._setRun.run(
            lambda: self._training.startOpen(folder, case), lambda job: self._onOpened(job.result)
        )

    def _onRemove(self, folder: Path) -> None:
        names = ", ".join(self._cases.selected())
        if slicer.util.confirmOkCancelDisplay(
            f"Delete {names} from the training set? That cannot be undone."
        ):
            self._change(folder, "remove")

    def _change(self, folder: Path, change: Change) -> None:
        cases = self._cases.selected()
        self._setRun.run(lambda: self._training.startChange(folder, cases, change), lambda _: None)

    def _onTrain(self, folder: Path) -> None:
        options = self._start(), self.ui.minutesBox.value, self._settings.device()
        self._trainRun.run(lambda: self._training.startTrain(folder, *options), self._onTrained)

    def _onResume(self, folder: Path) -> None:
        self._trainRun.run(
            lambda: self._training.startResume(folder, self._settings.device()), self._onTrained
        )

    def _onTrained(self, job: Any) -> None:
        """What the model warns of in single held-out cases would bury the rest."""
        self._trainRun.say("\n\n".join(text for text in job.warnings if not text.startswith("case-")))

    def _onAdd(self, folder: Path) -> None:
        try:
            if run := self._training.lastRun(folder):
                self._training.addModel(run.folder)
                self._trainRun.say(f"{run.folder.name} is now in the list of models, beside the old one.")
        except InputError as error:
            self._trainRun.say(str(error), isError=True)
        self._refresh()

    # Drawing

    def _draw(self) -> None:
        if not self._entered:
            self._watch([])
            return
        ui, folder, isTraining = self.ui, self._set.path(), self._trainRun.busy
        kept, run, fault, problem = KeptSet(), None, None if folder else _NO_SET, None
        try:
            if folder:
                kept, run = read_set(folder), self._training.lastRun(folder)
        except InputError as error:
            fault = str(error)
        try:
            problem = self._training.problem(folder, self._start()) if folder and not fault else None
        except InputError as error:
            problem = str(error)
        showWarnings(ui.setLabel, [fault or ""])
        ui.setChoice.enabled = not any(view.busy for view in self._runViews)
        self._drawKeeping(kept, isFree=not fault and not self._setRun.busy)
        self._cases.show(kept, folder, not self._setRun.busy)
        self._models.show(self._model())
        ui.trainChoices.enabled = not isTraining
        ui.trainButton.enabled = not (isTraining or fault or problem)
        ui.resumeButton.enabled = not isTraining and run is not None and run.scores is None
        showWarnings(ui.missingLabel, [problem or ""] * (not isTraining))
        self._state.show(run, isTraining)
        self._review.show(hasSet=not fault)
        self._refreshTimer.start(_POLL_MS)

    def _drawKeeping(self, kept: KeptSet, isFree: bool) -> None:
        ui, (node, scan) = self.ui, self._chosen()
        showNode(ui.segmentationSelector, node)
        showNode(ui.scanSelector, scan)
        problem = (
            SegmentedScan(node, scan).problem() if node else "Segment a scan, or load or draw a segmentation."
        )
        self._keep.show(None if problem else node, kept)
        record = readRecord(node) if node else None
        showWarnings(ui.keepMissingLabel, [problem or "", _INSIDE_ROI * bool(record and record.roi)])
        ui.keepButton.enabled = isFree and bool(self._keep.checked())
        self._watch(
            [(self._settings.node, vtk.vtkCommand.ModifiedEvent), *SegmentedScan(node, scan).watched()]
        )

"""The tab Train. The training set's folder holds the cases and the runs, and `_draw` reads them there."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
import vtk

from ShuffleMixerCore.models.library import builtin_names
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.kept.index import KeptSet, read_set
from ShuffleMixerCore.training.kept.runs import RunState

from ..Panels.BasePanel import BasePanel
from ..Panels.ModelSelector import ModelSelector
from ..Panels.Widgets import showNode, showWarnings
from ..Scene.Pairing import hideOtherScansLabels, likelyScan, usersSegmentations
from ..Scene.Record import readRecord, segmentedVolumes, setCheckedNames
from ..Scene.SegmentedScan import SegmentedScan
from ..Scene.Views import showOver
from .CasesView import CasesView
from .KeepQuestions import keepAfterAsking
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
        self._newest: Any = None  # segmentation
        self._lastRun: RunState | None = None
        question = "Choose the folder of the training set"
        self._set = FolderChoice(
            ui.setEdit, ui.setButton, "ShuffleMixer/TrainingSet1", question, self._onSetChosen
        )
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
        """Without a choice, the one that made the segmentation, or else that which the last run taught."""
        node, taught = self._chosen()[0], self._lastRun.start_name() if self._lastRun else ""
        record = readRecord(node) if node else None
        default = taught if taught in builtin_names() else self._models.first()
        return self._settings.text("Train.Model") or (record.model if record else default)

    def _followNewest(self) -> None:
        """A new segmentation takes over from a chosen one, which would else be kept again in its place."""
        earlier, self._newest = self._newest, next(reversed(usersSegmentations()), None)
        if earlier not in (None, self._newest) and slicer.mrmlScene.IsNodePresent(earlier):
            self._settings.choose(None)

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
        if shown and self._chosen()[0] is node and self._chosen()[1] not in (None, shown):
            setCheckedNames(node, [])  # they were checked against the other scan

    def _onSetChosen(self) -> None:
        for view in self._runViews:
            view.say("")
        self._refreshSoon()

    def _onModelChosen(self, model: str) -> None:
        self._settings.setText("Train.Model", model)
        self._trainRun.say("")
        self._refresh()

    def _onOpened(self, node: Any) -> None:
        self._settings.choose(None)  # the newest one, which is this
        showOver(node, segmentedVolumes(node))
        hideOtherScansLabels(node, segmentedVolumes(node))
        self._refreshSoon()

    def _onKeep(self, folder: Path) -> None:
        (node, scan), checked = self._chosen(), self._keep.checked()
        keepAfterAsking(self._training, self._setRun, folder, SegmentedScan(node, scan), checked)

    def _onOpenCase(self, folder: Path) -> None:
        (case,) = self._cases.selected()
        self._setRun.run(
            lambda: self._training.startOpen(folder, case), lambda job: self._onOpened(job.result)
        )

    def _onRemove(self, folder: Path) -> None:
        cases, run = self._cases.selected(), self._lastRun
        question = f"Delete {', '.join(cases)} from the training set? That cannot be undone."
        if run and not run.scores and {*cases} & {*run.training, *run.validation}:
            question += f" The unfinished run {run.folder.name} can then not be resumed."
        if slicer.util.confirmOkCancelDisplay(question):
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
        self._lastRun, cautions = run, []
        self._followNewest()
        isUnfinished = run is not None and run.scores is None
        cannotResume = self._training.resumeProblem(folder, run) if folder and run and isUnfinished else None
        try:
            if folder and not fault:
                problem = self._training.problem(folder, start := self._start())
                cautions = self._training.cautions(folder, start) if start and not problem else []
        except InputError as error:
            problem = str(error)
        showWarnings(ui.setLabel, [fault or ""])
        ui.setChoice.enabled = not any(view.busy for view in self._runViews)
        self._drawKeeping(kept, isFree=not fault and not self._setRun.busy)
        self._cases.show(kept, folder, not self._setRun.busy)
        self._models.show(self._model())
        ui.trainChoices.enabled = not isTraining
        ui.trainButton.enabled = not (isTraining or fault or problem)
        ui.resumeButton.enabled = isUnfinished and not (isTraining or cannotResume)
        showWarnings(ui.missingLabel, [problem or "", *cautions, cannotResume or ""] * (not isTraining))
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

"""The tab Compare. The scene holds its choices. A result lasts while its inputs stay as they were."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
import vtk

from ShuffleMixerCore.reporting.comparison.changes import DATES
from ShuffleMixerCore.runtime.errors import InputError

from ..Panels.BasePanel import BasePanel
from ..Panels.ModelSelector import ModelSelector
from ..Panels.Widgets import showNode, singleShotTimer
from ..Scene.Scans import problemWithVolumes
from ..Scene.SegmentedScan import SegmentedScan, ownScan
from .CompareJob import CompareJob
from .Dates import checkScans
from .Logic import CompareLogic
from .ResultView import ResultView
from .Settings import CompareSettings

_FILES = ("comparison.pdf", "comparison.json")
_OUTDATED = "A scan or a segmentation has changed since the comparison. Compare again."


class ComparePanel(BasePanel):
    title = "Compare"

    def __init__(self, logic: CompareLogic) -> None:
        super().__init__(logic)
        ui, self._comparing = self.ui, logic
        self._job: CompareJob | None = None  # the last that succeeded
        self._folder = Path.home()
        self._run = self._addRunView("", self._refreshSoon)
        self._result = ResultView(ui)
        self._nextStep = singleShotTimer(self.widget, self._compare)
        self._models = ModelSelector(
            ui,
            logic,
            lambda model: self._choose(lambda: self._settings.setText("Compare.Model", model)),
            lambda text: self._run.say(text, isError=True),
        )
        for date in DATES:
            self._nodeSelectors.add(self._selector(date, "Scan"), functools.partial(self._onScanChosen, date))
            self._nodeSelectors.add(
                self._selector(date, "Segmentation"), functools.partial(self._onSegmentationChosen, date)
            )
        ui.swapButton.connect("clicked()", lambda: self._choose(self._settings.swap))
        ui.compareButton.connect("clicked()", self._compare)
        ui.saveButton.connect("clicked()", self._save)
        ui.deviceLabel.visible = False

    def exit(self) -> None:
        super().exit()
        self._watch([])
        self._result.show(None)

    def cleanup(self) -> None:
        self._nextStep.stop()
        super().cleanup()

    @property
    def _settings(self) -> CompareSettings:
        return CompareSettings(self._logic.getParameterNode())

    def _selector(self, date: str, role: str) -> Any:
        return getattr(self.ui, f"{date}{role}Selector")

    def _sources(self) -> list[SegmentedScan]:
        return [SegmentedScan(self._settings.segmentation(date), self._settings.scan(date)) for date in DATES]

    # What the user does

    def _choose(self, store: Callable[[], None]) -> None:
        if self._entered and not self._sceneIsChanging:
            store()
            self._run.say("")
            self._refresh()

    def _onScanChosen(self, date: str, scan: Any) -> None:
        if self._entered and not self._sceneIsChanging and scan is not self._settings.scan(date):
            self._resetOptions()
            self._choose(lambda: self._settings.chooseScan(date, scan))

    def _onSegmentationChosen(self, date: str, node: Any) -> None:
        if self._entered and not self._sceneIsChanging and node is not self._settings.segmentation(date):
            if self._settings.scan(date) is None:  # it brings its own
                self._resetOptions()
            self._choose(lambda: self._settings.chooseSegmentation(date, node))

    def _compare(self) -> None:
        """Segments one scan that has no segmentation and then comes back here, or else compares."""
        self._settings.keep()
        if problem := self._problem():
            self._run.say(problem, isError=True)
        elif bare := [each.scan for each in self._sources() if each.segmentation is None]:
            self._run.run(lambda: self._startSegment(bare[0]), self._onSegmented)
        else:
            self._run.run(self._startCompare, self._onCompared)

    def _save(self) -> None:
        answer = qt.QFileDialog.getExistingDirectory(
            self.ui.saveButton, f"Choose a folder for {' and '.join(_FILES)}", str(self._folder)
        )
        if not answer:
            return
        self._folder = Path(answer)
        taken = [name for name in _FILES if (self._folder / name).exists()]
        if not taken or slicer.util.confirmOkCancelDisplay(f"Replace {' and '.join(taken)} in {answer}?"):
            self._run.run(lambda: self._startCompare(self._folder), self._onCompared)

    def _startSegment(self, scan: Any) -> Any:
        prior, current = self._sources()
        checkScans(prior.scan, current.scan, self.ui.samePatientBox.checked)
        return self._comparing.startSegment(scan, self._model(), device=self._settings.device())

    def _startCompare(self, output: Path | None = None) -> CompareJob:
        return self._comparing.startCompare(
            *((each.segmentation, each.scan) for each in self._sources()),
            output=output,
            samePatient=self.ui.samePatientBox.checked,
            patientDetails=self.ui.patientBox.checked,
        )

    def _onSegmented(self, job: Any) -> None:
        node = job.result.segmentation
        for date, source in zip(DATES, self._sources(), strict=True):
            if source.segmentation is None and source.scan is ownScan(node):
                self._settings.chooseSegmentation(date, node)
        self._nextStep.start(0)  # once the run view is free again

    def _onCompared(self, job: CompareJob) -> None:
        self._job, files = job, job.result.files if job.result else []
        self._run.say(f"Saved {' and '.join(_FILES)} in {files[0].parent}." if files else "")

    def _onSceneClosing(self) -> None:
        self._nextStep.stop()
        self._job = None
        self._result.show(None)
        self._run.say("")
        self._resetOptions()

    def _resetOptions(self) -> None:
        """They hold for one pair of scans."""
        self.ui.samePatientBox.checked = self.ui.patientBox.checked = False

    # Drawing

    def _draw(self) -> None:
        if not self._entered:
            return
        ui, sources, busy = self.ui, self._sources(), self._run.busy or self._nextStep.isActive()
        for date, source in zip(DATES, sources, strict=True):
            showNode(self._selector(date, "Scan"), source.scan)
            showNode(self._selector(date, "Segmentation"), source.segmentation)
        ui.modelRow.visible = any(each.scan and not each.segmentation for each in sources)
        self._models.show(self._model())
        problem, result = self._problem(), self._job.result if self._job else None
        if result and [result.prior, result.current] != sources:
            result = None
        isOutdated = bool(result and self._job and self._job.states != [each.state() for each in sources])
        self._result.show(None if isOutdated else result)
        ui.missingLabel.text = problem or _OUTDATED * isOutdated
        ui.missingLabel.visible = bool(ui.missingLabel.text) and not busy
        ui.compareButton.enabled = not busy and problem is None
        ui.choices.enabled = ui.saveButton.enabled = not busy
        watched = [pair for source in sources for pair in source.watched()]
        self._watch([(self._settings.node, vtk.vtkCommand.ModifiedEvent), *watched])

    def _model(self) -> str:
        return self._settings.model() or self._models.first()

    def _problem(self) -> str | None:
        sources = self._sources()
        for date, source in zip(DATES, sources, strict=True):
            if source.scan is None:
                return f"Choose the {date} scan."
            if problem := source.problem() if source.segmentation else self._problemWithModel(source.scan):
                return problem
        if sources[0] == sources[1]:
            return "The same scan is chosen for both dates. Choose the earlier one as the prior scan."
        return None

    def _problemWithModel(self, scan: Any) -> str | None:
        try:
            card = self._logic.modelCard(self._model())
        except InputError as error:
            return str(error)
        if len(card.channels) > 1:
            return (
                f"{card.title} takes several sequences. Segment each date in the tab Segment, and come back."
            )
        return problemWithVolumes(card, {card.channels[0].name: scan})

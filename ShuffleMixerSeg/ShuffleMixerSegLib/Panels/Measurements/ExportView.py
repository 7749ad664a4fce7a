"""The button Export... and its folded options."""

import os
from pathlib import Path
from typing import Any

import qt
import slicer

from ShuffleMixerCore.runtime.errors import InputError

from ...Scene.Dicom import dicomFilesOf
from ...Scene.SegmentedScan import SegmentedScan
from ...Worker.ExportJob import ExportJob
from ...Worker.Job import JobState
from ...Worker.MeasureLogic import MeasureLogic
from ..RunView import RunView

_BOXES = {".pdf": "pdfBox", ".csv": "csvBox", ".json": "jsonBox", ".seg.dcm": "segBox", ".sr.dcm": "srBox"}
_DEFAULT_NAME = "report"  # not the scan's, which may be the patient's
_OUTDATED = "That was before the latest changes. Export again to include them."


class ExportView:
    def __init__(self, ui: Any, logic: MeasureLogic, run: RunView) -> None:
        self._ui, self._logic, self._run = ui, logic, run
        self._boxes = {ending: getattr(ui, name) for ending, name in _BOXES.items()}
        self._source: SegmentedScan | None = None
        self._shown: object = None  # the case of the last source
        self._last: tuple[ExportJob, object] | None = None  # with its case, while its message is on show
        self._scan: Any = None
        self._folder = Path.home()
        ui.exportButton.connect("clicked()", self._onExport)
        ui.exportSection.connect("contentsCollapsed(bool)", lambda: self._offerDicom())

    def show(self, source: SegmentedScan | None, state: object = None) -> None:
        """`source` is None while the form is out of sight, and `state` where nothing can be exported."""
        ui, self._source = self._ui, None if state is None else source
        self._scan = source and source.scan
        if source is not None:
            if (case := _caseOf(source)) != self._shown:
                self._shown = case
                ui.patientBox.checked = False  # the user asks for each case anew
                self._offerDicom()
                if not self._run.busy:
                    self._run.say("")
            if not self._run.busy:
                self._followLastExport(case, state)
        ui.exportButton.enabled = self._source is not None and not self._run.busy
        ui.exportCancelButton.visible = self._run.busy

    def _followLastExport(self, case: object, state: object) -> None:
        """A bare "Saved" must stand only beside what was saved, and a failure must not go unseen."""
        if self._last is None:
            return
        job, exported = self._last
        if case != exported:
            failure = f"The export of the earlier segmentation failed. {job.message}"
            hasFailed = job.state is JobState.FAILED
            self._run.say(failure * hasFailed, isError=hasFailed)
        elif job.result is not None:
            if state == job.sourceState:
                return
            self._run.say(f"{_saved(job.result.files)} {_OUTDATED}")
        self._last = None

    def _offerDicom(self) -> None:
        """Not at each redraw, since it looks up every slice in the database."""
        reason = ""
        try:
            if self._scan is not None:
                dicomFilesOf(self._scan)
        except InputError as error:
            reason = f"DICOM SEG and SR are off: {error}"
        self._ui.dicomLabel.text, self._ui.dicomLabel.visible = reason, bool(reason)
        for box in (self._ui.segBox, self._ui.srBox):
            box.enabled = not reason
            box.checked = box.checked and not reason

    def _onExport(self) -> None:
        source, patientDetails = self._source, self._ui.patientBox.checked
        endings = [ending for ending, box in self._boxes.items() if box.checked]
        if not endings:
            self._run.say("Tick at least one format under Export options.", isError=True)
        elif source is not None and (files := self._askForFiles(endings)):
            self._run.run(lambda: self._start(source, files, patientDetails), self._onSuccess)

    def _start(self, source: SegmentedScan, files: list[Path], patientDetails: bool) -> ExportJob:
        self._last = None
        job = self._logic.startExport(source.segmentation, files, source.scan, patientDetails=patientDetails)
        self._last = job, _caseOf(source)
        return job

    def _askForFiles(self, endings: list[str]) -> list[Path]:
        """One name serves all formats. An ending that the user types adds its format."""
        suggestion = self._folder / f"{_DEFAULT_NAME}{endings[0]}"
        patterns = " ".join(f"*{ending}" for ending in endings)
        answer = qt.QFileDialog.getSaveFileName(
            self._ui.exportButton, f"Export as {', '.join(endings)}", str(suggestion), f"Report ({patterns})"
        )
        if not answer:
            return []
        chosen = Path(answer)
        typed = next((ending for ending in _BOXES if chosen.name.lower().endswith(ending)), "")
        self._folder, stem = chosen.parent, chosen.name[: len(chosen.name) - len(typed)]
        files = [chosen] * bool(typed) + [self._folder / f"{stem}{each}" for each in endings if each != typed]
        # The dialog has asked only about the file that it returned.
        taken = [file.name for file in files if file != chosen and os.path.lexists(file)]
        question = f"Some of the files exist already. Replace {', '.join(taken)}?"
        return files if not taken or slicer.util.confirmOkCancelDisplay(question) else []

    def _onSuccess(self, job: Any) -> None:
        files, inTable = job.result.files, job.result.measurements.warnings
        self._run.say("\n\n".join([_saved(files), *(each for each in job.warnings if each not in inTable)]))


def _saved(files: list[Path]) -> str:
    return f"Saved {', '.join(file.name for file in files)} in {files[0].parent}."


def _caseOf(source: SegmentedScan) -> object:
    """Node IDs recur in the next scene, and the times of images do not."""
    image = source.scan and source.scan.GetImageData()
    return source.segmentation.GetID(), image and image.GetMTime()

"""The button Export... and its folded options."""

import os
from pathlib import Path
from typing import Any

import qt
import slicer

from ShuffleMixerCore.runtime.errors import InputError

from ...Scene.Dicom import dicomFilesOf
from ...Scene.SegmentedScan import SegmentedScan
from ...Worker.MeasureLogic import MeasureLogic
from ..RunView import RunView

_BOXES = {".pdf": "pdfBox", ".csv": "csvBox", ".json": "jsonBox", ".seg.dcm": "segBox", ".sr.dcm": "srBox"}
_DEFAULT_NAME = "report"  # not the scan's, which may be the patient's


class ExportView:
    def __init__(self, ui: Any, logic: MeasureLogic, run: RunView) -> None:
        self._ui, self._logic, self._run = ui, logic, run
        self._boxes = {ending: getattr(ui, name) for ending, name in _BOXES.items()}
        self._source: SegmentedScan | None = None
        self._shown: object = None  # the nodes of the last source
        self._folder = Path.home()
        ui.exportButton.connect("clicked()", self._onExport)
        ui.exportSection.connect("contentsCollapsed(bool)", lambda: self._offerDicom())

    def show(self, source: SegmentedScan | None) -> None:
        """None where nothing can be exported."""
        ui, self._source = self._ui, source
        nodes = source and (source.segmentation.GetID(), source.scan.GetImageData().GetMTime())
        if source is not None and nodes != self._shown:
            self._shown = nodes
            ui.patientBox.checked = False  # the user asks for each case anew
            self._offerDicom()
            if not self._run.busy:
                self._run.say("")
        ui.exportButton.enabled = source is not None and not self._run.busy
        ui.exportCancelButton.visible = self._run.busy

    def _offerDicom(self) -> None:
        """Not at each redraw, since it looks up every slice in the database."""
        reason = ""
        try:
            if self._source is not None:
                dicomFilesOf(self._source.scan)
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
            self._run.run(
                lambda: self._logic.startExport(
                    source.segmentation, files, source.scan, patientDetails=patientDetails
                ),
                self._onSuccess,
            )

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
        saved = f"Saved {', '.join(file.name for file in files)} in {files[0].parent}."
        self._run.say("\n\n".join([saved, *(each for each in job.warnings if each not in inTable)]))

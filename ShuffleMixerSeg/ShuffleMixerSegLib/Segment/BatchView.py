"""The panel's collapsed Batch section, which runs the chosen model, quality and device on a folder."""

from pathlib import Path
from typing import Any

import qt

from ..Panels.RunView import RunView
from ..Panels.Widgets import showItem
from .BatchJob import BatchJob, BatchResult
from .Choices import Choices
from .Logic import SegmentLogic

_ENDINGS = {
    ".seg.nrrd": "Slicer segmentation (.seg.nrrd)",
    ".nii.gz": "NIfTI label map (.nii.gz)",
    ".dcm": "DICOM SEG, for DICOM cases (.dcm)",
}
_MESSAGES_SHOWN = 5
_WITHOUT_OPTIONS = (
    "Options that begin with -- are the command line's. In Slicer, load such a case, choose its volumes "
    "and click Segment."
)


class BatchView:
    def __init__(self, ui: Any, logic: SegmentLogic, choices: Choices, run: RunView) -> None:
        self._ui, self._logic, self._choices, self.run = ui, logic, choices, run
        self._table: Path | None = None
        self._edits = {"Batch.Folder": ui.batchFolderEdit, "Batch.Output": ui.batchOutputEdit}
        self._connectFolder("Batch.Folder", ui.batchFolderButton, "Choose the folder that holds the cases")
        self._connectFolder("Batch.Output", ui.batchOutputButton, "Choose the folder for the results")
        for ending, title in _ENDINGS.items():
            ui.batchFormatSelector.addItem(title, ending)
        ui.batchFormatSelector.connect(
            "currentIndexChanged(int)",
            lambda: choices.settings.setText("Batch.Ending", ui.batchFormatSelector.currentData),
        )
        ui.batchForceBox.connect("clicked(bool)", lambda on: choices.settings.setFlag("Batch.Force", on))
        ui.batchButton.connect("clicked()", self._onStart)
        ui.batchTableButton.connect("clicked()", self._onOpenTable)

    def show(self, busy: bool, hasModel: bool) -> None:
        ui, settings = self._ui, self._choices.settings
        for name, edit in self._edits.items():
            if edit.text != settings.text(name):  # setting it would move the cursor
                edit.text = settings.text(name)
        showItem(ui.batchFormatSelector, self._ending())
        ui.batchForceBox.checked = settings.flag("Batch.Force")
        problem = self._logic.batchProblem()
        ui.batchOffLabel.text, ui.batchOffLabel.visible = problem or "", problem is not None
        ui.batchChoices.enabled = isFree = not busy and problem is None
        ui.batchButton.enabled = isFree and hasModel and all(settings.text(name) for name in self._edits)
        ui.batchTableButton.visible = self._table is not None
        ui.batchSection.text = "Batch: running" if self.run.busy else "Batch"

    def _connectFolder(self, name: str, button: Any, question: str) -> None:
        edit = self._edits[name]

        def store(folder: str) -> None:
            if folder != self._choices.settings.text(name):
                self._choices.settings.setText(name, folder)

        def browse() -> None:
            if folder := qt.QFileDialog.getExistingDirectory(button, question, edit.text):
                store(folder)

        edit.connect("textChanged(QString)", store)
        button.connect("clicked()", browse)

    def _ending(self) -> str:
        ending = self._choices.settings.text("Batch.Ending")
        return ending if ending in _ENDINGS else next(iter(_ENDINGS))

    def _onStart(self) -> None:
        self._table = None
        self.run.run(self._startJob, self._onSuccess)

    def _startJob(self) -> BatchJob:
        settings, options = self._choices.settings, self._choices.options()
        return self._logic.startBatch(
            settings.text("Batch.Folder"),
            self._choices.model(),
            settings.text("Batch.Output"),
            options.device,
            quality=options.quality,
            structures=options.structures,
            force=settings.flag("Batch.Force"),
            ending=self._ending(),
        )

    def _onSuccess(self, job: Any) -> None:
        self._table = job.result.table
        self.run.say(_summary(job.result, job.warnings), isError=job.result.failed > 0)

    def _onOpenTable(self) -> None:
        if not qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._table))):
            self.run.say(f"No program opened {self._table}. Open it in a spreadsheet.", isError=True)


def _summary(result: BatchResult, messages: list[str]) -> str:
    counts = (
        f"{result.done} segmented, {result.skipped} skipped as done earlier, {result.failed} failed, "
        f"{result.passedOver} passed over, {result.warned} with warnings."
    )
    rest = len(messages) - _MESSAGES_SHOWN
    more = [f"... and {rest} more."] if rest > 0 else []
    if any(" --" in message for message in messages):
        more.append(_WITHOUT_OPTIONS)
    return "\n\n".join([counts, *messages[:_MESSAGES_SHOWN], *more, f"Every case is in {result.table}."])

"""What the user is asked before a case is kept, if it may be a mistake or loses something."""

from collections.abc import Sequence
from pathlib import Path

import slicer

from ..Panels.RunView import RunView
from ..Scene.Record import segmentedVolumes
from ..Scene.SegmentedScan import SegmentedScan, ownScan
from .Logic import TrainLogic
from .SetJobs import KeepJob


def keepAfterAsking(
    logic: TrainLogic, run: RunView, folder: Path, source: SegmentedScan, checked: Sequence[str]
) -> None:
    def keep(mayDrop: bool) -> None:
        run.run(
            lambda: logic.startKeep(folder, source.segmentation, checked, source.scan, mayDrop=mayDrop),
            onDone,
        )

    def onDone(job: KeepJob) -> None:
        if not job.wouldDrop:
            run.say(f"{'Replaced' if job.replaced else 'Kept as'} {job.result}.")
        elif slicer.util.confirmOkCancelDisplay(
            f"This scan is in the set as {job.result}. Replacing it deletes its outline of "
            f"{', '.join(job.wouldDrop)}. To add to the case, open it from the list. Replace it?"
        ):
            keep(mayDrop=True)
        else:
            run.say(f"{job.result} stays as it was.")

    if _belongTogether(source):
        keep(mayDrop=False)


def _belongTogether(source: SegmentedScan) -> bool:
    """Scans of two patients may share their coordinates, so that the segments' place does not tell."""
    own = ownScan(source.segmentation)
    if own is None or source.scan in (own, *segmentedVolumes(source.segmentation)):
        return True
    return slicer.util.confirmOkCancelDisplay(
        f'The segmentation was made on "{own.GetName()}". Keep it as the labels of '
        f'"{source.scan.GetName()}"? That is right only for an aligned scan of the same patient.'
    )

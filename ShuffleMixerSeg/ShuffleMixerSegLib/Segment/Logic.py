"""What the tab Segment does, for scripts and the Python console."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import slicer

from ShuffleMixerCore.models.library import builtin_names, find_model, require_weights
from ShuffleMixerCore.models.parts import subset_card
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.worker import messages

from ..Worker.BaseLogic import modelForWorker
from ..Worker.MeasureLogic import MeasureLogic
from .BatchJob import BatchJob, BatchResult
from .FramesJob import FramesJob
from .Options import Options
from .SegmentJob import SegmentJob, SegmentResult


class SegmentLogic(MeasureLogic):
    def modelNames(self) -> list[str]:
        return builtin_names("segmentation")

    def segment(self, *arguments: Any, **options: Any) -> SegmentResult:
        """Run `startSegment` and wait. Raises RuntimeError when the run fails or is cancelled."""
        return self.startSegment(*arguments, **options).waitForResult()

    def startSegment(
        self,
        volumes: Any,
        model: str | Path,
        output: Any = None,
        device: str = "auto",
        *,
        quality: messages.Quality = "standard",
        force: bool = False,
        roi: Any = None,
        uncertainty: bool = False,
        everyFrame: bool = False,
        stages: bool = False,
        structures: Sequence[str] = (),
    ) -> SegmentJob:
        """Start segmenting and return at once. Raises InputError when the run cannot start.

        volumes: a volume node, or a dictionary of them by the model's channel names. Some may be missing
            if the card says `spares_a_channel` or `needs_one_of`.
        model: the name of a built-in or published model, or a model folder.
        output: a segmentation node, or None for a new one. Only segments that a model made and that nobody
            has edited are replaced.
        device: "auto", "cpu" or "cuda".
        quality: "fast", "standard" or "best".
        force: segment a scan that does not suit the model. The reason becomes a warning.
        roi: a Markups ROI node, outside which nothing is marked.
        uncertainty: also make a volume of the model's uncertainty.
        everyFrame: the volumes are proxies of sequences in one browser, and all their frames are segmented.
        stages: also add the registered sequences and the mask, if the model has those stages.
        structures: the names of the only labels to draw, for TotalSegmentator's `total` models.
        """
        options = Options(device, quality, force, roi, uncertainty, everyFrame, stages, tuple(structures))
        card = subset_card(self.modelCard(model), structures)
        card.require("segmentation")
        require_weights(find_model(model))
        names = [channel.name for channel in card.channels]
        given = dict(volumes) if isinstance(volumes, Mapping) else {names[0]: volumes}
        areNodes = all(isinstance(volume, slicer.vtkMRMLNode | None) for volume in given.values())
        if not areNodes or not given.keys() <= set(names):
            raise InputError(
                f"{card.title} takes a dictionary of volume nodes with the keys {', '.join(names)}."
            )
        options.requireUsable(card, given)
        if not isinstance(output, slicer.vtkMRMLSegmentationNode | None):
            raise InputError("The output is not a segmentation node. Give one, or None for a new one.")
        ordered = {name: given[name] for name in names if given.get(name) is not None}
        jobClass = FramesJob if everyFrame else SegmentJob
        return jobClass(self.worker, ordered, modelForWorker(model), card, output, options).start()

    def batchProblem(self) -> str | None:
        if not (host := self.place.host):
            return None
        return (
            f"A batch reads this computer's folders, whose names and DICOM headers are not sent to {host}. "
            f'Choose a Python of this computer under "Run on", or run "shufflemixer batch" on {host}, on its '
            "own folders."
        )

    def batch(self, *arguments: Any, **options: Any) -> BatchResult:
        """Run `startBatch` and wait. A case that fails is counted, and raises nothing."""
        return self.startBatch(*arguments, **options).waitForResult()

    def startBatch(
        self,
        folder: str | Path,
        model: str | Path,
        output: str | Path,
        device: str = "auto",
        *,
        quality: messages.Quality = "standard",
        force: bool = False,
        ending: str = ".seg.nrrd",
        structures: Sequence[str] = (),
    ) -> BatchJob:
        """Start segmenting each case in `folder` into a file in `output`, whose `ending` picks the format."""
        options = Options(device, quality, force, structures=tuple(structures))
        options.requireKnown()
        if problem := self.batchProblem():
            raise InputError(problem)
        subset_card(self.modelCard(model), structures).require("segmentation")
        require_weights(find_model(model))
        cases, results = (Path(path).expanduser().absolute() for path in (folder, output))
        if not cases.is_dir():
            raise InputError(f"There is no folder {cases}. Choose the folder that holds the cases.")
        return BatchJob(self.worker, cases, modelForWorker(model), results, options, ending).start()

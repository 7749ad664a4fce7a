"""What the tab Hematoma growth does, for scripts and the Python console: `ShuffleMixerSegLogic().growth`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import slicer

from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import GROWTH_MODEL, builtin_names, find_model
from ShuffleMixerCore.runtime.errors import InputError

from . import Packages
from .GrowthComparison import Comparison
from .GrowthInputs import problemWithComparison, problemWithCt, problemWithPrediction
from .GrowthJobs import ComparisonJob, Outline, OutlineJob, PredictionJob
from .GrowthMasks import Hematoma
from .GrowthPrediction import Prediction, predictionsOn
from .Job import Job
from .Worker import Worker

_Job = TypeVar("_Job", bound=Job)


class GrowthLogic:
    """Each `start...` returns a job at once, or raises InputError when it cannot start.

    Its twin without the prefix waits, and raises RuntimeError when the run fails or is cancelled.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def outline(self, ct: Any, point: Sequence[float]) -> Outline:
        return _awaited(self.startOutline(ct, point))

    def startOutline(self, ct: Any, point: Sequence[float]) -> OutlineJob:
        """Outline the bleed around `point`, which is in RAS mm as the views show it."""
        _refuse(problemWithCt(ct))
        if np.shape(point) != (3,) or not np.isfinite(point).all():
            raise InputError("The point is not three numbers. Give R, A and S in mm.")
        return _started(OutlineJob(self._worker, ct, [float(part) for part in point]))

    def predict(self, *arguments: Any, **options: Any) -> Prediction:
        return _awaited(self.startPredict(*arguments, **options))

    def startPredict(
        self,
        ct: Any,
        segmentation: Any,
        segmentId: str,
        model: str | Path = GROWTH_MODEL,
        device: str = "auto",
    ) -> PredictionJob:
        """Predict the growth of the hematoma that a segment marks. That segment is only read."""
        folder = find_model(model)
        card = read_card(folder)
        card.require("growth")
        baseline = _hematoma(segmentation, segmentId)
        _refuse(problemWithPrediction(ct, baseline))
        inFull = str(model if model in builtin_names() else folder)
        return _started(PredictionJob(self._worker, ct, baseline, inFull, card.title, device))

    def compare(
        self, prediction: Prediction, followUpCt: Any, segmentation: Any, segmentId: str
    ) -> Comparison:
        return _awaited(self.startCompare(prediction, followUpCt, segmentation, segmentId))

    def startCompare(
        self, prediction: Prediction, followUpCt: Any, segmentation: Any, segmentId: str
    ) -> ComparisonJob:
        """Register a later CT, and score the scenario on show against the hematoma in it."""
        followUp = _hematoma(segmentation, segmentId)
        _refuse(problemWithComparison(prediction, followUpCt, followUp))
        return _started(ComparisonJob(self._worker, prediction, followUpCt, followUp))

    def lastPrediction(self, ct: Any) -> Prediction | None:
        """Also in a reopened scene."""
        return next(reversed(predictionsOn(ct)), None)


def _hematoma(segmentation: Any, segmentId: str) -> Hematoma:
    hematoma = Hematoma(segmentation, segmentId)
    if not isinstance(segmentation, slicer.vtkMRMLSegmentationNode) or hematoma.segment() is None:
        raise InputError(f"There is no segment '{segmentId}'. Give a segmentation node and a segment's id.")
    return hematoma


def _refuse(problem: str | None) -> None:
    if problem:
        raise InputError(problem)


def _started(job: _Job) -> _Job:
    if missing := Packages.missingPackages():
        raise InputError(f"Slicer lacks {', '.join(missing)}. Call installPackages() first.")
    job.start()
    return job


def _awaited(job: Any) -> Any:
    job.wait()
    if job.result is None:
        raise RuntimeError(job.message)
    return job.result

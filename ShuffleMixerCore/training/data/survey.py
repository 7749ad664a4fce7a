"""One pass over all cases before training: every fault, and the facts that the plan rests on."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.resampling import bounding_box
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.checks.body import Body, find_body
from ShuffleMixerCore.segmentation.checks.hounsfield import is_ct, visible_range
from ShuffleMixerCore.segmentation.checks.sequences import Contrast, on_one_grid
from ShuffleMixerCore.segmentation.checks.skull import content_ml, is_masked
from ShuffleMixerCore.segmentation.checks.structures import MeasuredStructure, measure_structures
from ShuffleMixerCore.training.data.components import Components, measure_components
from ShuffleMixerCore.training.data.dataset import Case, Dataset
from ShuffleMixerCore.training.data.loading import FaultsError, LoadedCase, load_case


@dataclass(frozen=True)
class CaseFacts:
    """Facts of the first channel. Lengths are in mm along R, A and S; `extent` spans the non-zero voxels.

    `unlabeled` has the values of other sets' labels, of which the case does not say where they are.
    """

    spacing: np.ndarray
    shape: np.ndarray
    extent: np.ndarray
    darkest: float
    visible_range: tuple[float, float]
    hounsfield: bool
    labeled_range: tuple[float, float] | None
    values: frozenset[int]
    body: Body
    masked: bool
    content_ml: float
    contrasts: dict[str, float]
    structures: dict[int, MeasuredStructure]
    components: dict[int, Components]
    digest: str
    reading_seconds: float
    unlabeled: frozenset[int] = frozenset()

    @property
    def size_mm(self) -> np.ndarray:
        return self.spacing * self.shape

    def renumbered(self, values: Mapping[int, int], every: Iterable[int]) -> "CaseFacts":
        """With the values that `values` maps to, among `every` value that there is."""
        return replace(
            self,
            values=frozenset(values[value] for value in self.values if value in values),
            structures={values[value]: own for value, own in self.structures.items() if value in values},
            components={values[value]: own for value, own in self.components.items() if value in values},
            unlabeled=frozenset(every).difference(values.values()),
        )


def survey(datasets: Sequence[Dataset], progress: Progress) -> dict[str, CaseFacts]:
    """Facts by case name. Raises FaultsError with the faults of all cases."""
    faults = [fault for dataset in datasets for fault in dataset.faults]
    warnings, facts = [warning for dataset in datasets for warning in dataset.warnings], {}
    cases = [(case, dataset) for dataset in datasets for case in dataset.cases]
    for index, (case, dataset) in enumerate(cases):
        progress.update(index / len(cases))
        started = time.monotonic()
        try:
            loaded = load_case(case, dataset, Progress(warn=warnings.append))
        except FaultsError as error:
            faults += error.faults
        else:
            facts[case.name] = _facts(loaded, dataset.ignored, started)
    faults += _repeats([case for case, _ in cases], facts)
    for warning in warnings:  # report them even if there are faults, which they may explain
        progress.warn(warning)
    if faults:
        raise FaultsError(list(dict.fromkeys(faults)))
    return facts


def _repeats(cases: Sequence[Case], facts: dict[str, CaseFacts]) -> list[str]:
    """Cases with the same name, and cases with the same voxels, which could leak into the validation."""
    faults = []
    earlier: dict[str, Case] = {}
    for case in cases:
        keys = [f"name {case.name}", *([facts[case.name].digest] if case.name in facts else [])]
        if duplicate := next((earlier[key] for key in keys if key in earlier), None):
            crosses = (duplicate.split or "training") != (case.split or "training")
            faults.append(
                f"The case {case.name} is {'in both splits' if crosses else 'there twice'} "
                f"({duplicate.images[0]} and {case.images[0]}). "
                "Keep one, or rename one if they are different patients."
            )
        earlier |= dict.fromkeys(keys, case)
    return faults


def _facts(case: LoadedCase, ignored: int | None, started: float) -> CaseFacts:
    first = next(iter(case.volumes.values()))
    axes = list(Orientation.of(first.affine).axes)
    size = np.array([max(part.stop - part.start, 1) for part in bounding_box(first.voxels != 0)])
    labels = replace(first, voxels=case.labels_on(first))
    if ignored:
        labels = replace(labels, voxels=labels.voxels * (labels.voxels != ignored))
    labeled = first.voxels[labels.voxels != 0].astype(np.float32)
    low, high = np.percentile(labeled, (0.5, 99.5)) if labeled.size else (0, 0)
    return CaseFacts(
        spacing=first.spacing[axes],
        shape=np.array(first.voxels.shape)[axes],
        extent=(first.spacing * size)[axes],
        darkest=float(first.voxels.min()),
        visible_range=visible_range(first),
        hounsfield=is_ct(first),
        labeled_range=(float(low), float(high)) if labeled.size else None,
        values=case.values,
        body=find_body(first),
        masked=all(map(is_masked, case.volumes.values())),
        content_ml=max(map(content_ml, case.volumes.values())),
        contrasts=Contrast(on_one_grid(case.volumes)).measures(),
        structures=measure_structures(labels),
        components=measure_components(labels),
        digest=hashlib.sha256(first.voxels.tobytes("F")).hexdigest(),
        reading_seconds=time.monotonic() - started,
    )

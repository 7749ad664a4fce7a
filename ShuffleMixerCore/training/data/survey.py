"""One pass over all cases before training: every fault, and the facts that the plan rests on."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.resampling import bounding_box
from ShuffleMixerCore.imaging.volume import Volume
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
    A case that `is_sparse` has unlabeled voxels. `digests` has a hash of each channel that is not blank.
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
    digests: frozenset[str] = frozenset()
    is_sparse: bool = False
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
            facts[case.name] = _facts(loaded, dataset, started)
    faults += _repeats(datasets, facts)
    for warning in warnings:  # report them even if there are faults, which they may explain
        progress.warn(warning)
    if faults:
        raise FaultsError(list(dict.fromkeys(faults)))
    return facts


def _repeats(datasets: Sequence[Dataset], facts: dict[str, CaseFacts]) -> list[str]:
    """Cases with the same name, and cases with the same voxels, which could leak into the validation.

    Within a set only the first channel counts, since another may be an atlas that all cases share.
    """
    faults = []
    earlier: dict[str, Case] = {}
    for dataset in datasets:
        faults += _repeats_in(dataset, facts, earlier)
        earlier |= {
            key: case for case in dataset.cases if case.name in facts for key in facts[case.name].digests
        }
    return faults


def _repeats_in(dataset: Dataset, facts: dict[str, CaseFacts], in_other_sets: dict[str, Case]) -> list[str]:
    faults, earlier = [], dict(in_other_sets)
    for case in dataset.cases:
        own = facts.get(case.name)
        keys = [f"name {case.name}", *([own.digest, *(own.digests & in_other_sets.keys())] if own else [])]
        if duplicate := next((earlier[key] for key in keys if key in earlier), None):
            crosses = (duplicate.split or "training") != (case.split or "training")
            faults.append(
                f"The case {case.name} is {'in both splits' if crosses else 'there twice'} "
                f"({duplicate.images[0]} and {case.images[0]}). "
                "Keep one, or rename one if they are different patients."
            )
        earlier |= dict.fromkeys(keys, case)
    return faults


def _facts(case: LoadedCase, dataset: Dataset, started: float) -> CaseFacts:
    first = next(iter(case.volumes.values()))
    axes = list(Orientation.of(first.affine).axes)
    size = np.array([max(part.stop - part.start, 1) for part in bounding_box(first.voxels != 0)])
    drawn = case.labels_on(first)
    labels = replace(first, voxels=_merged(drawn, dataset))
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
        digest=_digest(first),
        digests=frozenset(_digest(each) for each in case.volumes.values() if np.ptp(each.voxels)),
        is_sparse=bool(dataset.ignored and (drawn == dataset.ignored).any()),
        reading_seconds=time.monotonic() - started,
    )


def _merged(labels: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Without `ignore`, and with the first of the values that share a name in place of the others."""
    first = {label.name: label.value for label in reversed(dataset.labels)}
    changes = {label.value: first[label.name] for label in dataset.labels if first[label.name] != label.value}
    for value, into in (changes | ({dataset.ignored: 0} if dataset.ignored else {})).items():
        labels = np.where(labels == value, into, labels)
    return labels


def _digest(volume: Volume) -> str:
    return hashlib.sha256(volume.voxels.tobytes("F")).hexdigest()

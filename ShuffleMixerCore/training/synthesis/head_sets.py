"""The training scans of the built-in models for heads, from real scans and from label maps.

Each function yields a name, a scan and its labels.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from ShuffleMixerCore.files.reading import read_volume, volume_files, volume_stem
from ShuffleMixerCore.imaging.grids import affine_at, box_around, cropped, shape_at
from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.resampling import resize
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.training.synthesis import heads
from ShuffleMixerCore.training.synthesis.set_files import Example

HELD_OUT_HEADS = 4  # the last label maps, from which no training scan is painted
_BRAIN_MM = 3.0
_CONTRASTS = ("t1", "t1ce", "t2", "t2", "flair", None, None, None)


def read_head(path: Path) -> Volume:
    """A label map along R, A and S, with some air around the head."""
    volume = read_volume(path)
    orientation = Orientation.of(volume.affine)
    labels = np.ascontiguousarray(orientation.to_ras(volume.voxels))
    head = Volume(labels, np.diag([*volume.spacing[list(orientation.axes)], 1]), volume_stem(path) or "")
    return cropped(head, box_around(labels > 0, head.spacing, 12))


def painted_brains(head: Volume, rng: np.random.Generator) -> Iterator[Example]:
    brain = heads.brain_of(head.voxels)
    for index, sequence in enumerate(_CONTRASTS):
        labels = heads.with_fat(head.voxels, rng)
        if rng.random() < 0.5:
            labels = heads.with_tumor(labels, brain, rng)
        yield _coarse(f"{head.name}-{index}", head.with_voxels(heads.painted(labels, sequence, rng)), brain)


def taught_brains(case: Path, mask: Path, rng: np.random.Generator) -> Iterator[Example]:
    """A case folder's aligned sequences, with the brain that a teacher found in its T1, and the tumor."""
    scans, brain, _ = _taught(case, mask)
    t1, to_strip = scans["t1"], scans[rng.choice(sorted(scans))]
    if rng.random() < 0.6:
        scans["as-t2"] = t1.with_voxels(heads.as_t2(t1.voxels, brain, rng))
    if rng.random() < 0.2:
        scans["stripped"] = t1.with_voxels(to_strip.voxels * brain)
    for sequence, scan in scans.items():
        yield _coarse(f"{case.name}-{sequence}", scan, brain)


def hard_taught_brains(case: Path, mask: Path, rng: np.random.Generator) -> Iterator[Example]:
    scans, brain, tumor = _taught(case, mask)
    yield from _hard_brains(case.name, scans["t1"], brain, tumor, rng)


def hard_painted_brains(head: Volume, rng: np.random.Generator) -> Iterator[Example]:
    brain = heads.brain_of(head.voxels)
    labels = heads.with_tumor(heads.with_fat(head.voxels, rng), brain, rng)
    t1 = head.with_voxels(heads.painted(labels, "t1", rng))
    yield from _hard_brains(head.name, t1, brain, labels == heads.TUMOR, rng)


def _hard_brains(
    name: str, t1: Volume, brain: np.ndarray, tumor: np.ndarray, rng: np.random.Generator
) -> Iterator[Example]:
    """T1 scans in which a part of the brain is as dark as the air, or darker."""
    yield _coarse(f"{name}-dark", t1.with_voxels(heads.with_dark_tumor(t1.voxels, tumor, rng)), brain)
    if rng.random() < 0.5:
        yield _coarse(f"{name}-signed", t1.with_voxels(heads.phase_sensitive(t1.voxels, brain, rng)), brain)


def _taught(case: Path, mask: Path) -> tuple[dict[str, Volume], np.ndarray, np.ndarray]:
    """The sequences, the brain and the tumor."""
    scans = {_sequence(path): read_volume(path) for path in volume_files(case)}
    tumor = scans.pop("seg").voxels > 0
    return scans, ndimage.binary_fill_holes((read_volume(mask).voxels > 0) | tumor), tumor


def stripped_brain(path: Path) -> Example:
    scan = read_volume(path)
    brain = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(scan.voxels > 0, 3), iterations=2))
    return _coarse(volume_stem(path) or "", scan, brain[3:-3, 3:-3, 3:-3])


def brainless(path: Path, rng: np.random.Generator) -> Example:
    """A CT of the trunk with a random contrast, as a stand-in for an MR of another body part."""
    ct = read_volume(path)
    levels = (0, *rng.uniform(0.2, 2, 4), rng.uniform(0.1, 0.8))
    scan = np.interp(ct.voxels, (-125, -90, 30, 90, 170, 275), levels).astype(np.float32)
    return _coarse(volume_stem(path) or "", ct.with_voxels(scan), np.zeros(scan.shape, bool))


def painted_hippocampi(head: Volume, rng: np.random.Generator) -> Iterator[Example]:
    """Stripped T1 scans with some of the skull left, and the labels 1 for left and 2 for right."""
    brain = heads.brain_of(head.voxels)
    sides = (head.voxels == heads.LEFT_HIPPOCAMPUS) + 2 * (head.voxels == heads.RIGHT_HIPPOCAMPUS)
    box = box_around(brain, head.spacing, 6)
    for rim, sequence in enumerate(("t1", "t1ce", "t1"), 1):
        scan = heads.painted(heads.with_fat(head.voxels, rng), sequence, rng)
        scan *= ndimage.binary_dilation(brain, iterations=rim)
        yield f"{head.name}-{rim}", cropped(head.with_voxels(scan), box), sides[box]


def painted_exam(head: Volume, slices: Sequence[int], rng: np.random.Generator) -> dict[str, Volume]:
    """The four sequences of a head without a tumor. A slice is one of `slices` voxels thick."""
    labels, (width, depth, height) = heads.with_fat(head.voxels, rng), head.voxels.shape
    shape = (width, depth, height // rng.choice(slices))
    return {
        sequence: Volume(resize(heads.painted(labels, sequence, rng), shape), affine_at(head, shape))
        for sequence in heads.SEQUENCES
    }


def _sequence(path: Path) -> str:
    return (volume_stem(path) or "").rpartition("_")[2]


def _coarse(name: str, scan: Volume, brain: np.ndarray) -> Example:
    """At the spacing of the model `brain`, which keeps the files small."""
    shape = shape_at(scan, _BRAIN_MM)
    return name, Volume(resize(scan.voxels, shape), affine_at(scan, shape)), resize(brain, shape) > 0.5

"""Preparing each case once. An entry's name is a digest of all that it was made from."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ShuffleMixerCore.files.reading import files_of
from ShuffleMixerCore.imaging.resampling import bounding_box
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import CARD_FILE, WEIGHTS_FILE
from ShuffleMixerCore.models.stage_models import stage_folders
from ShuffleMixerCore.preprocessing.pipeline import preprocess
from ShuffleMixerCore.preprocessing.steps import StagedScan
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.pipeline import stage_runner
from ShuffleMixerCore.training.data.binding import Binding
from ShuffleMixerCore.training.data.cached_case import CachedCase, entry_name, fill_entries
from ShuffleMixerCore.training.data.dataset import Case

_LAYOUT_VERSION = 2
_MAX_LOST_SHARE = 0.01  # of a case's labeled voxels


def fill_cache(
    cases: Sequence[tuple[Case, Binding]], folder: Path, device: Device, progress: Progress
) -> list[CachedCase]:
    """Prepare the cases that are new or whose files changed, and drop all other entries."""
    warning = Progress(warn=progress.warn)
    entries = [(_entry_name(*bound), partial(_prepared, *bound, device, warning)) for bound in cases]
    return fill_entries(entries, folder, progress)


def is_filled(cases: Sequence[tuple[Case, Binding]], folder: Path) -> bool:
    return all((folder / _entry_name(*bound)).exists() for bound in cases)


def _entry_name(case: Case, binding: Binding) -> str:
    card, files = binding.card, [file for path in (*case.images, case.label) for file in files_of(path)]
    files += [folder / name for folder in stage_folders(card) for name in (CARD_FILE, WEIGHTS_FILE)]
    settings = (
        card.preprocessing,
        [label.value for label in card.labels],
        binding.partial,
        binding.extra_values,
    )
    return entry_name(files, (_LAYOUT_VERSION, case.segments, binding.channels, binding.values, settings))


def _prepared(case: Case, binding: Binding, device: Device, progress: Progress) -> tuple[np.ndarray, ...]:
    """The image and the classes without the empty space around them, and any candidates."""
    (volumes, voxels), candidates = binding.load(case), binding.candidates()
    prepared = preprocess(volumes, binding.card, stage_runner(device), progress)
    labels = next(iter(prepared.scan.before.values())).with_voxels(voxels)
    if prepared.scan.steps:
        drawn = np.isin(voxels, [value for value, own in candidates.items() if 0 not in own])
        _warn_of_lost_labels(case, labels.with_voxels(drawn), prepared.scan, progress)
    image, classes = prepared.image.numpy(), prepared.classes(labels, list(candidates)[1:])
    outputs = [0, *(label.value for label in binding.card.labels)]
    table = np.array([[value in own for value in outputs] for own in candidates.values()])
    content = image.any(axis=0) | ~table[:, 0][classes]
    box = bounding_box(content) if content.any() else (slice(None),) * 3
    is_partial = table.sum() > len(outputs)
    return image[:, *box], classes[box], *([table] if is_partial else [])


def _warn_of_lost_labels(case: Case, labels: Volume, scan: StagedScan, progress: Progress) -> None:
    total = np.count_nonzero(labels.voxels)
    lost = total - np.count_nonzero(scan.forward(labels).voxels)
    if lost > _MAX_LOST_SHARE * total:
        progress.warn(
            f"{lost / total:.0%} of what is labeled in {case.label} lies outside the crop or the mask, where "
            "the model will never look. Give that stage a larger margin_mm."
        )

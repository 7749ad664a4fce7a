"""Preparing each case once. An entry's name is a digest of all that it was made from."""

import hashlib
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ShuffleMixerCore.imaging.resampling import bounding_box, resize
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import explained_write_errors
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.prepare import Prepared, prepare
from ShuffleMixerCore.training.binding import Binding
from ShuffleMixerCore.training.cached_case import CachedCase
from ShuffleMixerCore.training.datasets.dataset import Case

_LAYOUT_VERSION = 1


def fill_cache(cases: Sequence[Case], binding: Binding, folder: Path, progress: Progress) -> list[CachedCase]:
    """Prepare the cases that are new or whose files changed, and drop all other entries."""
    entries = [folder / _digest(case, binding) for case in cases]
    with explained_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for stale in set(folder.iterdir()) - set(entries):
            shutil.rmtree(stale, ignore_errors=True)
        for index, (case, entry) in enumerate(zip(cases, entries, strict=True)):
            progress.update(index / len(cases))
            if not entry.exists():
                draft = entry.with_suffix(".draft")
                draft.mkdir(exist_ok=True)
                CachedCase(draft).write(*_prepared(case, binding, Progress(warn=progress.warn)))
                draft.rename(entry)
    return [CachedCase(entry) for entry in entries]


def _digest(case: Case, binding: Binding) -> str:
    card, files = binding.card, []
    for path in (*case.images, case.label):
        try:
            status = path.stat()
        except OSError as error:
            raise InputError(f"Cannot open {path}: {error.strerror}. Put the file back.") from error
        files.append((str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    settings = (card.spacing_mm, card.normalization, [label.value for label in card.labels])
    source = (_LAYOUT_VERSION, files, case.segments, binding.channels, binding.values, settings)
    return hashlib.sha256(ascii(source).encode()).hexdigest()[:24]


def _prepared(case: Case, binding: Binding, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """The image and the classes, without the empty space around them."""
    volumes, labels = binding.load(case)
    prepared = prepare(volumes, binding.card, progress)
    classes = _classes(labels, prepared, binding.card)
    content = prepared.image.any(axis=0) | (classes != 0)
    box = bounding_box(content) if content.any() else (slice(None),) * 3
    return prepared.image[:, *box], classes[box]


def _classes(labels: np.ndarray, prepared: Prepared, card: ModelCard) -> np.ndarray:
    """Label values on the scan's grid -> class numbers (R, A, S): the class that fills most of each voxel."""
    shape = prepared.orientation.from_ras(prepared.image[0]).shape
    best = resize(labels, shape, partial(np.equal, 0))
    classes = np.zeros(shape, np.min_scalar_type(len(card.labels)))
    for index, label in enumerate(card.labels, 1):
        share = resize(labels, shape, partial(np.equal, label.value))
        classes[share > best] = index
        np.maximum(best, share, out=best)
    return prepared.orientation.to_ras(classes)

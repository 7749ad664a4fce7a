"""Reading a scan and its segments as the panel hands them over."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ShuffleMixerCore.files.segment_origin import Origin, digest_of
from ShuffleMixerCore.files.segments import Segment, SegmentSet
from ShuffleMixerCore.imaging.masks import Mask
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard, Provenance, Terminology, read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.arrays import load_array, load_volume
from ShuffleMixerCore.worker.model_digests import present_digest

_LOADED = (
    "These labels were loaded from a model's file, and Slicer does not keep that run's warnings. They are in "
    "the batch's table, and in what the command `measure` writes from the file."
)


class _OtherWeights(Provenance):
    """What a report says of a model in place of its training, scores and limits."""

    def describe(self) -> list[tuple[str, str]]:
        return [("Scores and limits", "Not known for the version of the model that made these labels.")]


def load_segmented_scan(files: messages.SegmentedScanFiles) -> tuple[Volume, SegmentSet, list[str]]:
    """The list holds warnings about measuring these two. Those of the model's run are in the segments."""
    run, warnings = files.run, list(files.warnings)
    origins = [None if run else Origin.of_tag(each.origin) for each in files.segments]
    if first := next(filter(None, origins), None):
        origins = [each if each and each.model == first.model else None for each in origins]
        confidence = {name: value for each in origins if each for name, value in each.confidence.items()}
        digests = {each.model_sha256 for each in origins if each}  # a file has one only after a standard run
        digest = first.model_sha256 if len(digests) == 1 else None
        run = messages.ModelRun(first.model, first.title, confidence, first.not_assessed, (), digest, True)
        warnings.append(_LOADED)
    card = _card(run, files.segments) if run else None
    # A user's model may have the name of one in the catalog.
    if first and card and card.title != first.title:
        card = None
    if run and not card:
        warnings.append(
            f"The model {run.title} made these labels, and cannot be found or has changed since. Its "
            "totals are not measured, and its limits cannot be stated."
        )
    if run and card and (run.model_sha256 or not first) and not _has_present_weights(run):
        card = replace(card, provenance=_OtherWeights())
        warnings.append(
            f"These labels may come from another version of the model {run.title} than the installed one, "
            "so its scores, limits and noise are not stated for them."
        )
    values = {label.name: label.value for label in card.labels} if card else {}
    segments = tuple(load_segment(each, values.get(each.label or "")) for each in files.segments)
    if first:
        segments = tuple(map(_after_origin, segments, origins))
    known = (card, run.confidence, run.not_assessed, run.warnings) if run else ()
    segment_set = SegmentSet(segments, files.name, *known)
    if run and run.is_standard:
        segment_set = replace(segment_set, model_sha256=run.model_sha256)
    return load_volume(files.scan), segment_set, warnings


def _has_present_weights(run: messages.ModelRun) -> bool:
    return run.model_sha256 is not None and run.model_sha256 == present_digest(find_model(run.model))


def _after_origin(segment: Segment, origin: Origin | None) -> Segment:
    if origin is None:
        return replace(segment, edited=True)
    return replace(segment, value=origin.value, edited=digest_of(segment) != origin.digest)


def _card(run: messages.ModelRun, segments: tuple[messages.SegmentFile, ...]) -> ModelCard | None:
    with suppress(InputError):
        card = read_card(find_model(run.model))
        if {each.label for each in segments} <= {None, *(label.name for label in card.labels)}:
            return card
    return None


def load_segment(file: messages.SegmentFile, value: int | None) -> Segment:
    voxels, affine = load_array(file.mask), np.array(file.mask.ijk_to_ras, float)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f'"{file.mask.name}" has no usable voxel size or orientation. Check its transform.')
    terminology = None
    with suppress(ValueError):  # a damaged tag only costs the codes
        terminology = Terminology.of_entry(file.terminology)
    mask = Mask.of(voxels, affine) if file.mask.warp else Mask(voxels, affine)
    return Segment(file.mask.name, file.color, mask, terminology, value, file.edited)

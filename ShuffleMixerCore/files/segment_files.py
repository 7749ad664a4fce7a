"""Reading any file of labels as segments: a label map, a segmentation that Slicer saved, or a DICOM SEG."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ShuffleMixerCore.files.dicom.series import Series
from ShuffleMixerCore.files.label_maps import (
    described_segments,
    dicom_seg_at,
    is_dicom_seg,
    is_slicer_segmentation,
    read_label_map,
    segment_fields,
    segment_tag,
    stored_warnings,
)
from ShuffleMixerCore.files.reading import read_stack
from ShuffleMixerCore.files.segment_origin import ORIGIN_TAG, Origin, digest_of
from ShuffleMixerCore.files.segments import Segment, SegmentSet, whole_numbers
from ShuffleMixerCore.imaging.masks import Mask, masks_by_value
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Label, ModelCard, read_card
from ShuffleMixerCore.models.label_names import same_name
from ShuffleMixerCore.models.library import CATALOG, catalog_names
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress

_MIN_SCAN_VALUES = 30
_MAX_CHANGING_SHARE = 0.6  # of the labeled voxels, whose neighbor has another value


def read_segments(
    path: Path,
    scan: Volume,
    card: ModelCard | None = None,
    progress: Progress = SILENT,
    series: Series | None = None,
) -> SegmentSet:
    """The `card` names the values of a label map. Named segments are matched to its labels by name.

    Without one, a `.seg.nrrd` or a DICOM SEG that a model of the catalog made gets that model's card.
    `series` is the scan's, and a DICOM SEG must belong to it.
    """
    if is_dicom_seg(path):
        return _read_dicom_seg(path, scan, card, series)
    if is_slicer_segmentation(path):
        return _read_slicer_file(path, scan, card, progress)
    return label_map_segments(read_label_map(path, progress), scan, card, stored_warnings(path))


def label_map_segments(
    labels: Volume, scan: Volume, card: ModelCard | None, warnings: tuple[str, ...] = ()
) -> SegmentSet:
    """For a label map of unknown origin."""
    labels = labels.matched_to(scan)
    labels = replace(labels, voxels=whole_numbers(labels))
    if _looks_like_scan(labels.voxels):
        raise InputError(
            f"{labels.name} looks like a scan and not like labels. Give the segmentation's file."
        )
    return replace(SegmentSet.of_label_map(labels, card), warnings=warnings)


def _looks_like_scan(voxels: np.ndarray) -> bool:
    """Labels come in patches, even those of a fine atlas. A scan changes from voxel to voxel."""
    sample = voxels[:, ::4, ::4]
    labeled = sample[1:] > 0
    changing = np.count_nonzero(labeled & (sample[1:] != sample[:-1]))
    return bool(changing > _MAX_CHANGING_SHARE * labeled.sum()) and len(np.unique(sample)) > _MIN_SCAN_VALUES


def _read_slicer_file(path: Path, scan: Volume, card: ModelCard | None, progress: Progress) -> SegmentSet:
    layers = [layer.matched_to(scan) for layer in read_stack(path, progress)]
    masks = [masks_by_value(whole_numbers(layer), layer.affine) for layer in layers]
    origins = [Origin.of_tag(segment_tag(fields, ORIGIN_TAG)) for fields in segment_fields(path) or ()]
    run = next(filter(None, origins), None)
    if run:
        card = _card_of(path, card, run.model, lambda each: each.title == run.title)
    empty, segments = Mask.of(scan.voxels[:0, :0, :0], scan.affine), []
    confidence: dict[str, float] = {}
    for (layer, label), origin in zip(described_segments(path) or (), origins, strict=True):
        if not 0 <= layer < len(layers):
            raise InputError(f"The segments in {path} are damaged. Save it again from Slicer.")
        segment = _named(label, masks[layer].get(label.value, empty), card)
        if origin and run and origin.model == run.model:
            confidence |= origin.confidence
            value = origin.value if card and segment.value is None else segment.value  # it may be renamed
            segment = replace(segment, value=value, edited=digest_of(segment) != origin.digest)
        elif run and not origin:
            segment = replace(segment, edited=True)
        segments.append(segment)
    read = SegmentSet(tuple(segments), str(path), card, confidence, warnings=stored_warnings(path))
    if run is None:
        return read
    made = list(filter(None, origins))
    is_of_one_model = all(each.model_sha256 == run.model_sha256 for each in made)
    return replace(
        read,
        not_assessed=run.not_assessed,
        deleted=max(run.segments - len(made), 0),
        model_sha256=run.model_sha256 if is_of_one_model else None,
    )


def _read_dicom_seg(path: Path, scan: Volume, card: ModelCard | None, series: Series | None) -> SegmentSet:
    file = dicom_seg_at(path)
    if series:
        file.check_belongs_to(series)
    if model := file.model_name():
        card = _card_of(path, card, model, file.is_titled_after)
    masks = file.masks(scan)
    segments = (
        replace(_named(label, masks[label.value], card), edited=edited)
        for label, edited in zip(file.labels, file.edits(), strict=True)
    )
    return SegmentSet(tuple(segments), str(path), card, warnings=file.warnings())


def _card_of(
    path: Path, given: ModelCard | None, model: str, is_same: Callable[[ModelCard], bool]
) -> ModelCard | None:
    """`model` is the name that the file records. A user's model may have the name of one in the catalog."""
    shortened = len(model.encode()) > 60  # DICOM holds 64 bytes
    if given and not (given.name.startswith(model) if shortened else given.name == model):
        raise InputError(
            f"{path} was made by the model {model}, and not by {given.name}. Give that model, or none."
        )
    if given or model not in catalog_names():
        return given
    card = read_card(CATALOG / model)
    return card if is_same(card) else None


def _named(label: Label, mask: Mask, card: ModelCard | None) -> Segment:
    match = next((each for each in card.labels if same_name(each, label)), None) if card else None
    terminology = label.terminology or (match.terminology if match else None)
    return replace(
        Segment.of_label(label, mask), value=match.value if match else None, terminology=terminology
    )

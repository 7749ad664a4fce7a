"""A segmentation as a file, in the format that the file's ending picks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.files.dicom.files import needing_packages
from ShuffleMixerCore.files.dicom.series import Series
from ShuffleMixerCore.files.segment_origin import origin_tags
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.files.source import Source
from ShuffleMixerCore.files.writing import write_labels
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.runtime.privacy import without_names
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.pipeline import Segmentation


def try_label_file(path: Path, card: ModelCard, sources: Mapping[str, Source], progress: Progress) -> None:
    """Fails if `path` is a DICOM SEG that cannot be made, and warns of what it will lack. Writes nothing."""
    if series := _referenced_series(path, sources):
        with needing_packages(path):
            from ShuffleMixerCore.files.dicom.seg import check_dicom_seg
        check_dicom_seg(series, card, progress)


def write_label_file(
    path: Path, result: Segmentation, card: ModelCard, sources: Mapping[str, Source], warnings: Sequence[str]
) -> None:
    """Whole or not at all."""
    found = [label for label in card.labels if result.volumes_ml[label.value]]
    warnings = without_paths(warnings, sources)
    if series := _referenced_series(path, sources):
        from ShuffleMixerCore.files.dicom.seg import write_dicom_seg

        write_dicom_seg(result.labels.voxels, found, card, series, path, warnings)
    else:
        tags = origin_tags(as_segments(result, card), card) if path.name.endswith(".seg.nrrd") else {}
        write_labels(result.labels, found, path, warnings, tags)


def as_segments(result: Segmentation, card: ModelCard) -> SegmentSet:
    untouched = SegmentSet.of_label_map(result.labels, card, edited=False)
    return replace(
        untouched,
        name="the result",
        confidence=result.confidence,
        not_assessed=result.not_assessed,
        model_sha256=result.model_sha256,
    )


def _referenced_series(path: Path, sources: Mapping[str, Source]) -> Series | None:
    return next(iter(sources.values())).series if path.suffix == ".dcm" else None


def without_paths(warnings: Sequence[str], sources: Mapping[str, Source]) -> Sequence[str]:
    """A result is passed on, and the scan's path often holds the patient's name."""
    names = {str(source.path): f"<{channel}>" for channel, source in sources.items()}
    return without_names(warnings, names if len(names) > 1 else dict.fromkeys(names, "<scan>"))

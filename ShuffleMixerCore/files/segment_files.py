"""Reading any file of labels as segments: a label map, a segmentation that Slicer saved, or a DICOM SEG."""

from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.files.label_maps import described_segments, is_slicer_segmentation, read_label_map
from ShuffleMixerCore.files.reading import read_stack
from ShuffleMixerCore.files.segments import Segment, SegmentSet, whole_numbers
from ShuffleMixerCore.imaging.masks import Mask, masks_by_value
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Label, ModelCard
from ShuffleMixerCore.models.label_names import same_name
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress


def read_segments(
    path: Path, scan: Volume, card: ModelCard | None = None, progress: Progress = SILENT
) -> SegmentSet:
    """The `card` names the values of a label map. Named segments are matched to its labels by name."""
    if not is_slicer_segmentation(path):
        return SegmentSet.of_label_map(read_label_map(path, progress).matched_to(scan), card)
    layers = [layer.matched_to(scan) for layer in read_stack(path, progress)]
    masks = [masks_by_value(whole_numbers(layer), layer.affine) for layer in layers]
    empty = Mask.of(scan.voxels[:0, :0, :0], scan.affine)
    segments = []
    for layer, label in described_segments(path) or ():
        if not 0 <= layer < len(layers):
            raise InputError(f"The segments in {path} are damaged. Save it again from Slicer.")
        segments.append(_named(label, masks[layer].get(label.value, empty), card))
    return SegmentSet(tuple(segments), str(path), card)


def _named(label: Label, mask: Mask, card: ModelCard | None) -> Segment:
    match = next((each for each in card.labels if same_name(each, label)), None) if card else None
    terminology = label.terminology or (match.terminology if match else None)
    return replace(
        Segment.of_label(label, mask), value=match.value if match else None, terminology=terminology
    )

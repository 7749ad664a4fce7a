"""Reading a hematoma's mask from a label map or from a segmentation that Slicer saved."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ShuffleMixerCore.files.label_maps import is_slicer_segmentation, read_label_map, segment_fields
from ShuffleMixerCore.files.reading import read_stack
from ShuffleMixerCore.growth.blood import names_blood
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.channels import words
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress


def read_mask(path: Path, progress: Progress = SILENT) -> Volume:
    """Of several segments, the one that is named as a hematoma."""
    if not is_slicer_segmentation(path):
        return read_label_map(path, progress)
    layers, segments = read_stack(path, progress), segment_fields(path) or []
    named = [segment for segment in segments if _is_hematoma(segment.get("Name", ""))]
    if len(chosen := segments if len(segments) == 1 else named) != 1:
        raise InputError(
            f"{path} has {len(segments)} segments, and {len(named)} of them are named as a hematoma. "
            "Keep one segment, or name exactly one 'hematoma'."
        )
    try:
        layer, value = layers[int(chosen[0]["Layer"])], int(chosen[0]["LabelValue"])
    except (ValueError, IndexError) as error:
        raise InputError(f"The segments in {path} are damaged. Save it again from Slicer.") from error
    return replace(layer, voxels=(layer.voxels == value).astype(np.uint8))


def _is_hematoma(name: str) -> bool:
    return names_blood(name) or "baseline" in words(name)

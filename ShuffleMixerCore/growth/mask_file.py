"""Reading a hematoma's mask from a label map or from a segmentation that Slicer saved."""

from pathlib import Path

import numpy as np
import slicerio

from ShuffleMixerCore.imaging.reading import read_stack, read_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.channels import words
from ShuffleMixerCore.runtime.errors import InputError

_BLOOD_WORDS = {"hematoma", "haematoma", "hemorrhage", "haemorrhage", "bleed", "ich", "baseline"}


def read_mask(path: Path) -> Volume:
    """Of several segments, the one that is named as a hematoma."""
    if not path.name.lower().endswith(".seg.nrrd"):
        return read_volume(path)
    layers = read_stack(path)
    try:
        segments = slicerio.read_segmentation(str(path), skip_voxels=True)["segments"]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read the segments of {path}. Save it again from Slicer.") from error
    named = [segment for segment in segments if _BLOOD_WORDS & set(words(segment.get("name", "")))]
    if len(chosen := segments if len(segments) == 1 else named) != 1:
        raise InputError(
            f"{path} has {len(segments)} segments, and {len(named)} of them are named as a hematoma. "
            "Keep one segment, or name exactly one 'hematoma'."
        )
    layer = layers[chosen[0].get("layer", 0)]
    return Volume((layer.voxels == chosen[0].get("labelValue", 1)).astype(np.uint8), layer.affine, layer.name)

"""What a `.seg.nrrd` records of the run that made a segment. It is a segment's tag, which Slicer keeps."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from urllib.parse import quote, unquote

import numpy as np

from ShuffleMixerCore.files.segments import Segment, SegmentSet
from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.volumetry import reported_totals
from ShuffleMixerCore.runtime.records import decode

ORIGIN_TAG = "ShuffleMixer.Origin1"  # another content takes a new number


@dataclass(frozen=True)
class Origin:
    """`digest` is of the segment as the model made it, and `segments` counts those of the same run.

    `confidence` has the segment's own, and those of its totals and their other parts.
    `model_sha256` is as in a SegmentSet.
    """

    model: str
    title: str
    value: int
    digest: str
    segments: int
    confidence: dict[str, float]
    not_assessed: tuple[str, ...]
    model_sha256: str | None = None

    @classmethod
    def of_tag(cls, text: str) -> "Origin | None":
        try:
            return decode(cls, json.loads(unquote(text)))
        except ValueError:
            return None


def origin_tags(segments: SegmentSet, card: ModelCard) -> dict[int, str]:
    """By label value, for a model's untouched result."""
    tags = {}
    for segment in segments.segments:
        value = segment.value or 0
        related = _related_confidence(value, card, segments.confidence)
        origin = Origin(
            card.name,
            card.title,
            value,
            digest_of(segment),
            len(segments.segments),
            related,
            segments.not_assessed,
            segments.model_sha256,
        )
        tags[value] = f"{ORIGIN_TAG}:{quote(json.dumps(asdict(origin), separators=(',', ':')), safe=',[]{}')}"
    return tags


def digest_of(segment: Segment) -> str:
    """Of its name and its shape. It stays the same if Slicer crops the file or flips an axis."""
    voxels = Orientation.of(segment.mask.affine).to_ras(segment.mask.voxels).T
    described = repr((segment.name.strip(), voxels.shape)).encode()
    return hashlib.sha256(described + np.packbits(voxels).tobytes()).hexdigest()[:16]


def _related_confidence(value: int, card: ModelCard, confidence: Mapping[str, float]) -> dict[str, float]:
    totals = [total for total in reported_totals(card) if value in total.values]
    values = {value}.union(*(total.values for total in totals))
    names = [
        *(label.name for label in card.labels if label.value in values),
        *(total.name for total in totals),
    ]
    return {name: confidence[name] for name in names if name in confidence}

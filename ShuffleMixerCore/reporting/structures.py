"""What is measured of a segmentation: its segments and the card's totals, as far as they lie in the scan."""

from dataclasses import dataclass

from ShuffleMixerCore.files.segments import Segment, SegmentSet
from ShuffleMixerCore.imaging.masks import Mask, union
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard, Region
from ShuffleMixerCore.models.lesions import Kind, kind_of_total
from ShuffleMixerCore.models.volumetry import asymmetry_percent, left_and_right, reported_totals
from ShuffleMixerCore.runtime.errors import InputError

_MIN_SHARE_INSIDE = 0.5  # of the segments' volume


@dataclass(frozen=True, eq=False)
class Structure:
    """`segments` holds the one segment that it is, or the parts of a total."""

    name: str
    mask: Mask
    kind: Kind
    segments: tuple[Segment, ...]
    is_total: bool = False
    edited: bool | None = None
    confidence: float | None = None
    asymmetry_percent: float | None = None

    def lesions(self) -> list[Mask]:
        """The largest first. What may or may not be a lesion is also taken apart."""
        return [] if self.kind == "anatomy" else self.mask.components()


def structures_of(segments: SegmentSet, scan: Volume) -> list[Structure]:
    """The segments in their order, and then the totals that have a part. Refuses what misses the scan."""
    names = {label.value: label.name for label in segments.card.labels} if segments.card else {}
    own = [
        Structure(
            each.name,
            each.mask.clipped_to(scan),
            each.kind,
            (each,),
            edited=each.edited,
            confidence=segments.confidence.get(names.get(each.value or 0, each.name))
            if each.edited is False
            else None,
        )
        for each in segments.segments
    ]
    inside = sum(each.mask.volume_ml for each in own)
    drawn = sum(each.mask.volume_ml for each in segments.segments)
    if inside < _MIN_SHARE_INSIDE * drawn:
        raise InputError(
            f"The labels of {segments.name} miss {scan.name}: {1 - inside / drawn:.0%} of them lie outside "
            "it. Check that the two belong together, and their headers."
        )
    if (card := segments.card) is None:
        return own
    assessed = [region for region in reported_totals(card) if region.name not in segments.not_assessed]
    return [*own, *filter(None, (_total(region, card, own, segments) for region in assessed))]


def _total(region: Region, card: ModelCard, own: list[Structure], segments: SegmentSet) -> Structure | None:
    parts = [each for each in own if each.segments[0].value in region.values]
    if not parts:
        return None
    # A label has a confidence if the model found it, so one without a segment was deleted.
    kept = {part.segments[0].value for part in parts}
    found = {each.value for each in card.labels if each.name in segments.confidence} & set(region.values)
    states = {part.edited for part in parts}
    edited = True if True in states or found - kept else None if None in states else False
    asymmetry = None
    if (pair := left_and_right(card, region)) and kept == set(pair):
        left, right = ([part.mask for part in parts if part.segments[0].value == value] for value in pair)
        asymmetry = asymmetry_percent(union(left).volume_ml, union(right).volume_ml)
    taken = any(each.name == region.name for each in own)
    return Structure(
        f"{region.name}, total" if taken else region.name,
        union([part.mask for part in parts]),
        kind_of_total(region.name, (part.kind for part in parts)),
        tuple(part.segments[0] for part in parts),
        is_total=True,
        edited=edited,
        confidence=segments.confidence.get(region.name) if edited is False else None,
        asymmetry_percent=asymmetry,
    )

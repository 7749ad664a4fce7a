"""Whether the structures that were found have the contrast of the sequence that the model knows."""

from collections.abc import Iterator

import numpy as np

from ShuffleMixerCore.imaging.grids import box_around
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.segmentation.checks.findings import Finding, Kind

_SURROUNDINGS_MM = 10.0


def relative_brightness(scan: Volume, mask: np.ndarray) -> float | None:
    """The median in `mask` over that of the tissue around it, which a bias field hardly changes."""
    if not mask.any():
        return None
    box = box_around(mask, scan.spacing, _SURROUNDINGS_MM)
    voxels, inside = scan.voxels[box], mask[box]
    around = voxels[~inside & (voxels > 0)]
    return float(np.median(voxels[inside]) / np.median(around)) if around.size else None


def wrong_brightness(scan: Volume, labels: Volume, card: ModelCard) -> Iterator[Finding]:
    """`scan` is the first channel given. One structure may be diseased, so all must be off."""
    if not labels.shares_grid(scan):
        return
    is_off = []
    for label in card.labels:
        limits = card.expects.structure(label.name, *label.aliases).brightness
        if limits and (measured := relative_brightness(scan, labels.voxels == label.value)) is not None:
            is_off.append(not limits[0] <= measured <= limits[1])
    if is_off and all(is_off):
        yield Finding(
            Kind.WRONG_SEQUENCE,
            f"{scan.name} does not have the contrast of {card.channels[0].title}, which the model "
            f"{card.name} needs. Do not trust the mask; check that it is that sequence.",
        )

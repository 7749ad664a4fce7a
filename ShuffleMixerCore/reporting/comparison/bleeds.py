"""Whether a structure is a bleed, and whether its measured growth counts as an expansion."""

import numpy as np

from ShuffleMixerCore.files.segments import Segment
from ShuffleMixerCore.growth.blood import names_blood
from ShuffleMixerCore.growth.figures import THRESHOLD_ML, Figures
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.reporting.comparison.changes import Date, Expansion
from ShuffleMixerCore.reporting.comparison.pairing import Pair

_FRESH_BLOOD_HU = (45, 95)  # the median; edema lies under 35, and brain under 42


def expansion_of(
    pair: Pair, prior_ml: float, current_ml: float, head_cts: dict[Date, Volume] | None
) -> Expansion | None:
    """None unless it is blood. A total is only if all its parts are. `head_cts` is None for other scans."""
    structures = pair.present().values()
    is_named = any(all(map(_is_named_as_blood, each.segments)) for each in structures)
    if pair.parts:
        is_named = all(_is_named_as_blood(segment) for each in structures for segment in each.segments)
    if not is_named and not (pair.kind == "unknown" and head_cts and _is_dense(pair, head_cts)):
        return None
    if not prior_ml:
        return Expansion(
            passes_6_ml=current_ml > THRESHOLD_ML, passes_33_percent=None, by_density=not is_named
        )
    figures = Figures.of(prior_ml, current_ml)
    return Expansion(
        passes_6_ml=figures.passes_6_ml, passes_33_percent=figures.passes_33_percent, by_density=not is_named
    )


def _is_named_as_blood(segment: Segment) -> bool:
    return names_blood(f"{segment.name} {segment.terminology.type.meaning if segment.terminology else ''}")


def _is_dense(pair: Pair, scans: dict[Date, Volume]) -> bool:
    """At the first date that has it, since blood fades within days."""
    for date, structure in pair.present().items():
        box, inside = structure.mask.within(scans[date])
        if inside.any():
            return bool(
                _FRESH_BLOOD_HU[0] <= np.median(scans[date].voxels[box][inside]) <= _FRESH_BLOOD_HU[1]
            )
    return False

"""The warnings of measuring, as they read below those of the model's run."""

import re
from collections.abc import Sequence

from ShuffleMixerCore.reporting.measurements import Measurements

_CUT_IN_RUN = re.compile(r"(?:Every frame: )?Cut by the scan's edge: (.*)\. The volume")
_AT_EDGE = "At the scan's edge: "


def besideRun(figures: Measurements, ofRun: Sequence[str]) -> list[str]:
    """A run names only what is usually whole and much cut, so measuring adds just the others."""
    named = [f", {match[1]}, " for match in map(_CUT_IN_RUN.match, ofRun) if match]
    if not named:
        return list(figures.warnings)
    cut = [each.name for each in figures.structures if each.cut and not each.parts]
    others = [name for name in cut if f", {name}, " not in named[0]]
    also = [f"Also cut by the scan's edge: {', '.join(others)}."] if others else []
    return also + [text for text in figures.warnings if not text.startswith(_AT_EDGE)]

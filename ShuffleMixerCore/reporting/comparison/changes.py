"""The figures of a comparison. Points are in the current scan's RAS, in mm.

The panel and the worker's messages use them too, so they need the standard library alone.
"""

from dataclasses import dataclass
from typing import Literal

from ShuffleMixerCore.models.lesions import Kind
from ShuffleMixerCore.reporting.measurements import Point

Date = Literal["prior", "current"]
Status = Literal["matched", "new", "gone"]
DATES: tuple[Date, Date] = ("prior", "current")


@dataclass(frozen=True, kw_only=True)
class LesionChange:
    """One lesion, or all that merged into one or split from one: the counts say how many at each date.

    `cut` says that a scan shows only a part of it.
    """

    name: str
    status: Status
    prior_ml: float
    current_ml: float
    change_ml: float
    change_percent: float | None
    prior_count: int
    current_count: int
    cut: bool
    center_ras_mm: Point


@dataclass(frozen=True, kw_only=True)
class UnseenLesion:
    """It lies where the other scan shows nothing, so it is neither new nor gone."""

    seen_in: Date
    volume_ml: float
    center_ras_mm: Point


@dataclass(frozen=True, kw_only=True)
class Expansion:
    """Whether a bleed's measured growth passes the usual thresholds. A new bleed has no percentage.

    `by_density` says that only its Hounsfield units suggest blood, and not its name.
    """

    passes_6_ml: bool
    passes_33_percent: bool | None
    by_density: bool


@dataclass(frozen=True, kw_only=True)
class StructureChange:
    """A volume is None where it is not known, and a change where the two volumes cannot be compared.

    `cut_in` lists the scans that show only a part of it. `edited` says that a person changed either outline.
    `within_noise` is None without a figure for the noise.
    """

    name: str
    prior_ml: float | None
    current_ml: float | None
    change_ml: float | None = None
    change_percent: float | None = None
    kind: Kind = "unknown"
    parts: tuple[str, ...] = ()
    cut_in: tuple[Date, ...] = ()
    edited: bool = False
    noise_percent: float | None = None
    within_noise: bool | None = None
    expansion: Expansion | None = None
    lesions: tuple[LesionChange, ...] = ()
    lesions_out_of_view: tuple[UnseenLesion, ...] = ()

    @property
    def largest_ml(self) -> float:
        return max(self.prior_ml or 0, self.current_ml or 0)


@dataclass(frozen=True, kw_only=True)
class Changes:
    """Without `prior_to_current`, a 4 x 4 matrix by rows, no lesion is matched: `not_registered` says why.

    `noise` says where the figures for the noise come from, or why there are none.
    """

    structures: tuple[StructureChange, ...]
    prior_to_current: tuple[tuple[float, ...], ...] | None
    not_registered: str | None
    interval_days: float | None
    noise: str
    warnings: tuple[str, ...]


def percent_change(prior_ml: float, current_ml: float) -> float | None:
    return 100 * (current_ml - prior_ml) / prior_ml if prior_ml else None

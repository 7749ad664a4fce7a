"""The figures that are measured of a segmentation. Lengths are in mm, and points in RAS.

The panel and the worker's messages use them too, so they need the standard library alone.
"""

from dataclasses import dataclass

from ShuffleMixerCore.models.lesions import Kind

Point = tuple[float, float, float]
Line = tuple[Point, Point]


@dataclass(frozen=True, kw_only=True)
class Measures:
    """Of a structure or of one of its lesions. An empty one has only its name and a volume of 0.

    `center_ras_mm` is the center of one of its voxels. `cut` says that it reaches the scan's edge.
    """

    name: str
    volume_ml: float
    mean_intensity: float | None = None
    sd_intensity: float | None = None
    longest_diameter_mm: float | None = None
    perpendicular_diameter_mm: float | None = None
    cut: bool = False
    center_ras_mm: Point | None = None
    longest_diameter_ras_mm: Line | None = None
    perpendicular_diameter_ras_mm: Line | None = None


@dataclass(frozen=True, kw_only=True)
class StructureMeasures(Measures):
    """A segment, or a total of the segments that `parts` names.

    `lesions` are its connected pieces, the largest first, unless its `kind` is anatomy.
    `edited` is None if that is not known. Only what is known to be unedited has a `confidence`.
    """

    kind: Kind = "unknown"
    parts: tuple[str, ...] = ()
    asymmetry_percent: float | None = None
    edited: bool | None = None
    confidence: float | None = None
    lesions: tuple[Measures, ...] = ()

    @property
    def decimals(self) -> int:
        """With which its volume is shown."""
        return decimals_for(self.volume_ml)


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """`structures` are the segments in their order, and then the totals.

    `intensity_unit` is "HU" or None. `warnings` come from measuring, and name no file.
    """

    structures: tuple[StructureMeasures, ...]
    intensity_unit: str | None = None
    not_assessed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def decimals_for(volume_ml: float) -> int:
    return 2 if volume_ml < 10 else 1

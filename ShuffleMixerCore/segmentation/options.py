"""What a user can choose about one segmentation."""

from dataclasses import dataclass

import numpy as np

from ShuffleMixerCore.inference.quality import Quality


@dataclass(frozen=True, kw_only=True)
class SegmentOptions:
    """`force` turns a refusal into a warning, and `uncertainty` asks for a map of it.

    `region` is a 4 x 4 matrix that takes the cube -1..1 to RAS in mm. Outside it, all voxels are 0.
    `stage_results` keeps what the stages `register` and `mask` made.
    """

    quality: Quality = "standard"
    force: bool = False
    region: np.ndarray | None = None
    uncertainty: bool = False
    stage_results: bool = False


DEFAULT_OPTIONS = SegmentOptions()

"""How a publisher runs its network, where that differs from how our own models run."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """A card with a protocol is resampled and tiled as MONAI does it, and its logits are blended.

    `window` runs along R, A and S, and `axes` is the direction in which the network's arrays run.
    `padding` fills a window that is larger than the scan. With `crop`, windows tile only what is not 0.
    `restore` interpolates the scores to the scan's grid, or takes the nearest voxel's.
    With `nested`, the network has a sigmoid output per label and none for the background. Each entry pairs
    an output with a label's value, and the first whose output is above a half labels the voxel.
    """

    window: tuple[int, int, int]
    overlap: float
    blending: Literal["constant", "gaussian"] = "constant"
    padding: Literal["constant", "replicate"] = "constant"
    axes: Literal["RAS", "LPS"] = "RAS"
    crop: bool = False
    restore: Literal["linear", "nearest"] = "linear"
    nested: tuple[tuple[int, int], ...] = ()

    def __post_init__(self) -> None:
        if min(self.window) < 1 or not 0 <= self.overlap < 1:
            raise ValueError("the protocol needs a positive 'window', and an 'overlap' from 0 to below 1")

    def check(self, window: int, values: list[int]) -> None:
        """Against the rest of the card. Raises ValueError."""
        if min(self.window) != window:
            raise ValueError("'window' must be the shortest edge of the protocol's window")
        outputs, named = (sorted(pair[side] for pair in self.nested) for side in (0, 1))
        if self.nested and (outputs != list(range(len(values))) or named != sorted(values)):
            raise ValueError("'nested' must name each output and each label's value once")

"""The grid that MONAI resamples to, which published models were trained on.

Unlike ours, it has exactly the model's spacing, starts at the center of the scan's first voxel in the
network's orientation, and does not antialias.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.resampling import slabs, support
from ShuffleMixerCore.imaging.tensors import uploaded, weighted
from ShuffleMixerCore.imaging.volume import RAS_TO_LPS, Volume
from ShuffleMixerCore.models.protocol import Protocol
from ShuffleMixerCore.runtime.progress import Progress

_SAME_SPACING = 1e-4  # a file's precision must not blur a scan that is on the grid already


@dataclass(frozen=True)
class PublisherGrid:
    """`orientation` leads to the network's axes. `there` and `back` hold a matrix each for i, j and k."""

    orientation: Orientation
    there: Sequence[np.ndarray]
    back: Sequence[np.ndarray]

    @classmethod
    def of(cls, volume: Volume, spacing_mm: Sequence[float], protocol: Protocol) -> "PublisherGrid":
        orientation = Orientation.of(RAS_TO_LPS @ volume.affine if protocol.axes == "LPS" else volume.affine)
        there, back = [], []
        for size, spacing, world in zip(
            volume.voxels.shape, volume.spacing, np.argsort(orientation.axes), strict=True
        ):
            step = spacing_mm[world] / spacing
            step = 1.0 if abs(step - 1) < _SAME_SPACING else step
            count, order = round((size - 1) / step + 1), -1 if orientation.flipped[world] else 1
            places = np.arange(size) / step
            places = places.round() if protocol.restore == "nearest" else places
            there.append(_sampling(np.arange(count) * step, size)[::order, ::order].copy())
            back.append(_sampling(places, count)[::order, ::order].copy())
        return cls(orientation, there, back)

    @property
    def interpolates(self) -> bool:
        return not all(np.array_equal(weights, np.eye(len(weights))) for weights in self.there)

    def sample(self, voxels: np.ndarray, place: torch.device, progress: Progress) -> Tensor:
        """[i, j, k] on this grid, as float32."""
        along_i, along_j, along_k = self.there
        across, planes = [uploaded(weights, place) for weights in (along_j, along_i)], []
        for slab in slabs(voxels.shape, [len(weights) for weights in self.there], progress):
            source = support(along_k[slab].any(axis=0))
            block = uploaded(voxels[:, :, source].T, place).float()
            planes.append(weighted(block, [uploaded(along_k[slab, source], place), *across]))
        return torch.cat(planes).permute(2, 1, 0)


def _sampling(places: np.ndarray, size: int) -> np.ndarray:
    """The (places, size) matrix of linear interpolation. Beyond its ends, a row keeps their values."""
    return (1 - np.abs(np.arange(size) - places.clip(0, size - 1)[:, None])).clip(0).astype(np.float32)

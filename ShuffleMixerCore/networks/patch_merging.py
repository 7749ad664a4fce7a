"""Swin UNETR's patch merging as it was up to MONAI 1.4, with which the published weights were trained.

MONAI 1.5 gathers other neighbors under the same weight names, so those weights load there and compute
something else.
"""

import torch
from monai.networks.nets.swin_unetr import PatchMergingV2
from torch import Tensor

# Two corners of the 2 x 2 x 2 block occur twice, and two never.
_CORNERS = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (0, 1, 0), (0, 0, 1), (1, 1, 1))


class FormerPatchMerging(PatchMergingV2):
    def forward(self, x: Tensor) -> Tensor:
        """(batch, d, h, w, c) with even edges -> (batch, d/2, h/2, w/2, 2c)."""
        merged = torch.cat([x[:, d::2, h::2, w::2] for d, h, w in _CORNERS], dim=-1)
        return self.reduction(self.norm(merged))

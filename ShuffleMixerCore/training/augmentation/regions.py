"""Measuring regions of a patch, with results that stay on its device.

The plain forms (`bincount`, `nonzero`, indexing with a mask) are the fastest on a CPU. But the size of their
output depends on the values, so they would make the host wait for a GPU to finish all its queued work.
"""

import torch
from torch import Tensor


def class_sizes(classes: Tensor, count: int) -> Tensor:
    """The number of voxels in each class. `classes` lie between 0 and `count` - 1."""
    if classes.is_cpu:
        return torch.bincount(classes.flatten(), minlength=count)
    return torch.histc(classes.float(), count, -0.5, count - 0.5).long()


def median_within(values: Tensor, mask: Tensor) -> Tensor:
    if values.is_cpu:
        return values[mask].median()
    ordered = values.where(mask, torch.inf).flatten().sort().values
    return ordered.take((mask.sum() - 1).clamp(min=0) // 2)


def nth_voxel(mask: Tensor, number: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The index along each axis of `mask.nonzero()[number]`."""
    flat = torch.searchsorted(mask.flatten().cumsum(dim=0), number, right=True)
    _, rows, columns = mask.shape
    return flat // (rows * columns), flat // columns % rows, flat % columns

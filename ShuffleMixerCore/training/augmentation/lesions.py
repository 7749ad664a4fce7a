"""Fainter lesions than the training cases show.

Images are normalized, (channel, R, A, S). Every label counts as lesion.
"""

import numpy as np
import torch
from torch import Tensor

from ShuffleMixerCore.imaging.tensors import to_device
from ShuffleMixerCore.training.augmentation.intensity import blurred
from ShuffleMixerCore.training.augmentation.regions import class_sizes


def faded(
    image: Tensor, classes: Tensor, labels: int, largest_share: float, rng: np.random.Generator
) -> Tensor:
    """Each of the `labels` loses a share of its contrast to the tissue around it, and keeps its texture."""
    content = image.any(dim=0)
    regions = torch.where(content, classes.clamp(min=0) + 1, 0).flatten()  # 0 is air, 1 healthy tissue
    counts = class_sizes(regions, labels + 2)
    has_contrast = (counts[1] > 0) & counts[2:].any()
    if image.is_cpu and not has_contrast:  # asking a GPU would take longer than the work that it saves
        return image
    sums = image.new_zeros(len(image), len(counts)).index_add_(1, regions, image.flatten(1))
    means = sums / counts.clamp(min=1)
    shares = largest_share * (rng.uniform(0, 0.6) + rng.uniform(-0.2, 0.4, (len(image), 1)))
    loss = (means - means[:, 1:2]) * to_device(shares.astype(np.float32), image.device) * has_contrast
    loss[:, 0] = 0
    return (image - blurred(loss[:, regions].view_as(image))) * content

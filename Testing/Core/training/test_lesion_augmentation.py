"""Fading lesions in training patches."""

import numpy as np
import torch

from ShuffleMixerCore.training.augmentation.lesions import faded


def lesion_at(start):
    """Air, then tissue of 1 with a lesion of 3."""
    classes = torch.zeros(24, 12, 12, dtype=torch.long)
    classes[start : start + 6, 3:9, 3:9] = 1
    image = 1.0 + 2 * classes[None]
    image[:, :3] = 0
    return image, classes


def test_a_faded_lesion_keeps_some_contrast_and_leaves_the_rest_alone():
    image, classes = lesion_at(8)
    draws = torch.stack([faded(image, classes, 1, 0.6, np.random.default_rng(seed)) for seed in range(50)])
    assert 1.8 <= draws[:, 0, 11, 6, 6].min() < 2.1
    assert (draws[:, :, :6] == image[:, :6]).all()

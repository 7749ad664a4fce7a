"""Lesions painted into organs, short slabs and clipped scans."""

import numpy as np
import pytest
import torch
from Support.cards import changed
from Support.phantoms import CARD

from ShuffleMixerCore.inference.tiling import spans
from ShuffleMixerCore.models.stages import Normalization
from ShuffleMixerCore.training.augmentation.intensity import clipped
from ShuffleMixerCore.training.augmentation.organ_lesions import with_lesions
from ShuffleMixerCore.training.augmentation.spatial import beyond_slab


def in_hu(image):
    return image * 400 - 125


def organ(edge):
    """A cube of 100 HU in tissue of -25 HU."""
    classes = torch.zeros(28, 28, 28, dtype=torch.long)
    classes[3 : 3 + edge, 3 : 3 + edge, 3 : 3 + edge] = 2
    return torch.where(classes > 0, 225 / 400, 0.25)[None], classes


def test_lesions_are_dark_bright_or_calcified_and_stay_within_their_organ():
    image, classes = organ(22)
    draws = torch.stack([with_lesions(image, classes, CARD, np.random.default_rng(n))[0] for n in range(40)])
    assert (draws[:, classes == 0] - 0.25).abs().max() < 1e-6
    darkest, brightest = in_hu(draws[:, classes > 0]).aminmax(dim=1)
    assert (darkest < 60).sum() >= 15
    assert ((brightest > 120) & (brightest < 250)).any()
    assert (brightest > 300).any()


@pytest.mark.parametrize(
    ("edge", "card"), [(8, CARD), (0, CARD), (22, changed(CARD, Normalization("z-score")))]
)
def test_a_small_organ_and_a_scan_without_hounsfield_units_get_no_lesion(edge, card):
    image, classes = organ(edge)
    assert torch.equal(with_lesions(image, classes, card, np.random.default_rng(0)), image)


@pytest.mark.parametrize("seed", range(8))
def test_a_slab_lies_where_inference_puts_a_short_scan(seed):
    kept = ~beyond_slab(CARD, np.random.default_rng(seed))
    (whole,), (short,) = (spans(size, 16, CARD.inference) for size in (16, int(kept.sum())))
    assert np.array_equal(whole.weights[kept], short.weights)


@pytest.mark.parametrize("seed", range(4))
def test_clipping_takes_fat_and_bone_and_keeps_soft_tissue(seed):
    image = torch.linspace(0, 1, 401)[None]
    result = in_hu(clipped(image, CARD, np.random.default_rng(seed)))[0]
    assert -80 <= result.min() < result.max() <= 220
    torch.testing.assert_close(result[125:260], in_hu(image)[0, 125:260])

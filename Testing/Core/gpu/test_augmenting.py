"""Augmentations that take another form on a GPU, where nothing may wait for a value."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from Support.phantoms import CARD

from ShuffleMixerCore.models.card import Channel
from ShuffleMixerCore.training.augmentation.intensity import vary_intensity
from ShuffleMixerCore.training.augmentation.lesions import faded
from ShuffleMixerCore.training.augmentation.organ_lesions import with_lesions
from ShuffleMixerCore.training.planning.plan import NO_AUGMENTATION, Plan

CHANGES = {
    "lesions": lambda image, classes, rng: with_lesions(image, classes, CARD, rng),
    "fading": lambda image, classes, rng: faded(image, classes, 2, 0.6, rng),
}


def two_organs():
    classes = torch.zeros(20, 24, 22, dtype=torch.long)
    classes[1:9, 2:22, 1:21], classes[10:19, 1:23, 2:21], classes[..., 0] = 1, 2, -1
    texture = torch.rand(classes.shape, generator=torch.Generator().manual_seed(0))
    return (0.3 + 0.15 * classes + 0.1 * texture)[None], classes


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_is_the_cpus(gpu, change):
    image, classes = two_organs()
    for seed in range(8):
        expected = change(image, classes, np.random.default_rng(seed))
        result = change(image.cuda(), classes.cuda(), np.random.default_rng(seed))
        assert (expected - image).abs().max() > 1e-3
        torch.testing.assert_close(result.cpu(), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("name", "everywhere"), [("lesions", 0), ("fading", 0), ("fading", 1)])
def test_a_patch_with_nothing_to_change_stays_as_it_is(gpu, name, everywhere):
    image, classes = two_organs()
    result = CHANGES[name](image.cuda(), classes.fill_(everywhere).cuda(), np.random.default_rng(0))
    assert torch.equal(result.cpu(), image)


def test_noise_is_drawn_on_the_gpu_from_the_samplers_seed(gpu, monkeypatch):
    plan = Plan(CARD, augmentation=replace(NO_AUGMENTATION, noise=0.1))
    image, classes = torch.full((1, 8, 8, 8), 0.5, device="cuda"), torch.zeros(8, 8, 8, device="cuda").long()
    copied, pin = [], torch.Tensor.pin_memory
    monkeypatch.setattr(
        torch.Tensor, "pin_memory", lambda tensor: copied.append(tensor.numel()) or pin(tensor)
    )
    first, again, other = (vary_intensity(image, classes, plan, np.random.default_rng(n)) for n in (2, 2, 8))
    assert min(first.std(), other.std()) > 1e-3
    assert torch.equal(first, again)
    assert abs(np.corrcoef(first.flatten().cpu(), other.flatten().cpu())[0, 1]) < 0.5
    assert max(copied) < image.numel()


def test_channels_are_dropped_only_while_a_needed_one_remains(gpu):
    channels = tuple(Channel(name, name) for name in "abcd")
    card = replace(CARD, channels=channels, spares_a_channel=True, needs_one_of=("a", "b"))
    plan = Plan(card, augmentation=replace(NO_AUGMENTATION, missing_channel=1))
    image, classes = torch.ones(4, 2, 2, 2, device="cuda"), torch.zeros(2, 2, 2, device="cuda").long()
    image[1], rng = 0, np.random.default_rng(0)
    kept = Counter(
        "".join(
            np.array(list("abcd"))[vary_intensity(image, classes, plan, rng)[:, 0, 0, 0].cpu().numpy() > 0]
        )
        for _ in range(60)
    )
    assert kept.keys() == {"a", "ac", "ad"}
    assert 20 < kept["a"] < 40

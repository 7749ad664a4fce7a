"""From cases to training patches."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from Support.cards import changed
from Support.phantoms import CARD, decathlon, phantom, save

from ShuffleMixerCore.models.label_names import make_label
from ShuffleMixerCore.runtime.device import cpu_device
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.training.data.binding import bind
from ShuffleMixerCore.training.data.cache import fill_cache
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.naming import with_partners
from ShuffleMixerCore.training.planning.plan import NO_AUGMENTATION, Optimization, Plan
from ShuffleMixerCore.training.segmentation.sampling import LabelSampler


def cache(data, folder, card=CARD):
    dataset = find_dataset(data)
    return fill_cache(
        [(case, bind(dataset, card)) for case in dataset.cases], folder, cpu_device("for a test"), SILENT
    )


def patches(cases, card=CARD, **augmentation):
    plan = Plan(card, Optimization(batch=30), replace(NO_AUGMENTATION, **augmentation))
    images, classes = LabelSampler(cases, plan, torch.device("cpu")).batch(0)
    return images[:, 0], classes


def test_the_cache_prepares_again_only_what_changed(tmp_path):
    data, folder = decathlon(tmp_path / "data"), tmp_path / "cache"
    before = cache(data, folder)
    written = (before[0].folder / "image.npy").stat().st_mtime_ns
    truth = phantom(1)[1]
    save(replace(truth, voxels=truth.voxels % 4), data / "labelsTr/case1.nii.gz")
    after = cache(data, folder)
    assert [a == b for a, b in zip(before, after, strict=True)] == [True, False, True, True]
    assert (after[0].folder / "image.npy").stat().st_mtime_ns == written
    assert (after[1].classes.max(), len(list(folder.iterdir()))) == (1, 4)
    assert isinstance(after[1].image, np.memmap)
    assert not set(after) & set(cache(data, folder, changed(CARD, spacing_mm=(3, 3, 3))))


def test_labels_stay_on_their_anatomy_in_turned_and_bent_patches(ball_data, tmp_path):
    images, classes = patches(cache(ball_data, tmp_path), rotation_degrees=30, scaling=0.2, elastic_voxels=1)
    assert (classes[images > 0.8] == 1).float().mean() > 0.99
    assert images[classes == 1].mean() > 0.85
    assert images[classes == 2].mean() == pytest.approx(0.56, abs=0.03)


@pytest.mark.parametrize("mirror", [False, True])
def test_the_right_organ_stays_on_the_right_with_or_without_mirroring(ball_data, tmp_path, mirror):
    card = replace(CARD, labels=(replace(CARD.labels[0], partner=4), replace(CARD.labels[1], partner=1)))
    images, classes = patches(cache(ball_data, tmp_path), card, mirror=mirror)
    both = [n for n, crop in enumerate(classes) if min((crop == 1).sum(), (crop == 2).sum()) > 20]
    place = torch.arange(16.0)[:, None, None].expand(16, 16, 16)
    assert all(place[classes[n] == 1].mean() > place[classes[n] == 2].mean() for n in both)
    assert {bool(images[n][classes[n] == 1].mean() < 0.7) for n in both} == {False, mirror}


def test_partners_are_found_from_their_names():
    names = ["Kidney_L", "liver", "right kidney", "LeftLung", "lung (right)", "left ventricle"]
    labels = with_partners([make_label(value, name) for value, name in enumerate(names, 1)])
    assert [label.partner for label in labels] == [3, None, 1, 5, 4, None]


def test_patches_are_the_same_under_autocast(tmp_path):
    cases = cache(decathlon(tmp_path / "data"), tmp_path / "cache")
    expected = patches(cases, rotation_degrees=20, bias_field=0.2, thickest_slice_mm=10)
    with torch.autocast("cpu"):
        actual = patches(cases, rotation_degrees=20, bias_field=0.2, thickest_slice_mm=10)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)

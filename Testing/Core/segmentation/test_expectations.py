from dataclasses import replace

import numpy as np
import pytest
from Support.phantoms import decathlon, phantom, save

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.expectations import Expectations
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.survey import survey
from ShuffleMixerCore.training.planning.automatic import derive_plan


def learned(folder):
    dataset = find_dataset(folder)
    facts = list(survey([dataset], SILENT).values())
    return derive_plan(dataset, facts, choose_device("cpu"), "shuffle-mixer").model.expects


def test_three_cases_give_only_the_slice_thickness(ball_model):
    assert read_card(ball_model).expects == Expectations(thickest_slice_mm=2)


def test_ranges_are_those_of_the_cases_with_room_to_spare(tmp_path, thresholded):
    expects = learned(decathlon(tmp_path, training=5, validation=0))
    volumes = [(phantom(seed)[1].voxels == 1).sum() * 0.008 for seed in range(5)]
    ball = expects.structure("bright ball")
    assert ball.volume_ml == pytest.approx((min(volumes) / 1.8, max(volumes) * 1.8), rel=0.01)
    assert (ball.enclosed, ball.side, expects.masked) == (True, None, False)
    assert expects.section_cm2 == pytest.approx((16.6 / 1.8, 16.6 * 1.8), rel=0.03)
    assert thresholded(phantom(9)[0], expects).warnings == ()


def test_a_label_that_a_case_lacks_may_be_absent(tmp_path):
    labels = phantom(0)[1]
    save(replace(labels, voxels=labels.voxels & 1), decathlon(tmp_path, 6, 0) / "labelsTr" / "case0.nii.gz")
    expects = learned(tmp_path)
    assert expects.structure("dim ball").volume_ml[0] == 0 < expects.structure("bright ball").volume_ml[0]


def test_sides_and_cuts_are_learned(tmp_path):
    for path in decathlon(tmp_path, 10, 0).glob("*/*.nii.gz"):
        volume = read_volume(path)
        save(replace(volume, voxels=volume.voxels[:, :, :10], affine=np.diag([5.0, 2, 2, 1])), path)
    structures = learned(tmp_path).structures
    assert {name: (each.side, each.enclosed) for name, each in structures.items()} == {
        "bright ball": ("right", False),
        "dim ball": ("left", False),
    }

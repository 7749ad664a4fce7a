import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from Support.phantoms import AXIS_ORDERS, CARD, phantom, reoriented

from ShuffleMixerCore.models.card import Region, read_card
from ShuffleMixerCore.models.expectations import Expectations
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.segmentation.checks.result_warnings import doubtful_structures
from ShuffleMixerCore.segmentation.confidence import structure_confidence

SCAN, LABELS = phantom(0)
STRICT = Expectations(min_confidence=0.85)
WITH_TOTAL = replace(CARD, totals=(Region("both", (1, 4)),))


def with_dim_ball(hu):
    return replace(SCAN, voxels=np.where(LABELS.voxels == 4, hu, SCAN.voxels))


@pytest.mark.parametrize("seed", range(5))
def test_the_confidence_is_the_soft_dice_of_a_mask_with_its_scores(seed):
    scores = (3 * torch.randn(3, 5, 6, 7, generator=torch.Generator().manual_seed(seed))).softmax(0)
    winners, expected = scores.argmax(0).numpy(), {}
    for name, classes in (("bright ball", [1]), ("dim ball", [2]), ("both", [1, 2])):
        mask, own = np.isin(winners, classes), scores[classes].sum(0).numpy()
        expected[name] = 2 * own[mask].sum() / (mask.sum() + own.sum())
    assert structure_confidence(scores, WITH_TOTAL) == pytest.approx(expected, abs=6e-4)


def test_doubt_between_two_parts_leaves_their_total_certain():
    scores = torch.tensor([[1, 0, 0], [0, 0.55, 0.45], [0, 0.45, 0.55]])[..., None, None]
    assert structure_confidence(scores, WITH_TOTAL) == {"bright ball": 0.55, "dim ball": 0.55, "both": 1}


@pytest.mark.parametrize("order", AXIS_ORDERS[::17])
def test_only_a_faint_structure_is_warned_of(thresholded, order):
    clear, faint = (thresholded(reoriented(with_dim_ball(hu), *order), STRICT) for hu in (110, 58))
    assert clear.warnings == ()
    assert faint.confidence["dim ball"] < 0.8 < 0.95 < faint.confidence["bright ball"]
    (warning,) = faint.warnings
    assert warning.startswith(f"Low confidence: dim ball {faint.confidence['dim ball']:.2f}. Check this")


def test_a_card_without_a_threshold_gives_the_confidence_and_no_warning(thresholded):
    result = thresholded(with_dim_ball(58))
    assert (result.confidence["dim ball"] < 0.8, result.warnings) == (True, ())


def test_what_is_absent_removed_or_outside_the_region_has_no_confidence(thresholded):
    assert list(thresholded(with_dim_ball(0)).confidence) == ["bright ball"]
    assert thresholded(SCAN, card=replace(WITH_TOTAL, min_component_ml=50)).confidence == {}
    right_half = np.diag([10.0, 30, 30, 1])
    right_half[0, 3] = 12
    result = thresholded(with_dim_ball(58), STRICT, region=right_half)
    assert (list(result.confidence), result.warnings) == (["bright ball"], ())


def test_the_terminal_the_report_and_a_batchs_table_agree(cli, ball_model, scan_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    options = ("--model", ball_model, "--output", out / "a.nii.gz", "--report", out / "a.json")
    printed = cli("segment", scan_file, *options).out
    confidence = json.loads((out / "a.json").read_text())["confidence"]
    assert list(confidence) == ["bright ball", "dim ball"]
    assert f"confidence {confidence['dim ball']:.2f}" in printed
    assert "not a probability" in printed
    assert cli("batch", scan_file.parent, "--model", ball_model, "--output", out / "batch").code == 0
    (row,) = csv.DictReader((out / "batch" / "batch.csv").read_text("utf-8-sig").splitlines())
    assert {name: float(row[f"{name} confidence"]) for name in confidence} == confidence


def test_a_label_that_is_scored_only_within_a_total_has_no_warning_of_its_own():
    card = read_card(find_model("brain-tumor"))
    confidence = {"edema": 0.1, "enhancing tumor": 0.2, "whole tumor": 0.3, "tumor core": 0.99}
    (finding,) = doubtful_structures(confidence, card)
    assert finding.message.startswith("Low confidence: enhancing tumor 0.20, whole tumor 0.30. ")

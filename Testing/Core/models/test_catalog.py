import json
import re
import shutil
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from Support import phantoms

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.models.card import read_card, write_card
from ShuffleMixerCore.models.library import builtin_names, find_model
from ShuffleMixerCore.training.planning.plan import Plan
from ShuffleMixerCore.training.planning.recipe import apply_recipe

NAMES = ["abdomen", "brain", "brain-tumor", "hematoma", "hippocampi", "hippocampus"]
BRAIN, CROP = "brain-tumor/validation/Brats18_CBICA_AOZ_1", "hippocampus_001.nii.gz"


def test_the_built_in_models_write_the_promised_values():
    assert builtin_names("segmentation") == NAMES
    values = {name: [label.value for label in read_card(find_model(name)).labels] for name in NAMES}
    assert values == {
        "abdomen": list(range(1, 14)),
        "brain": [1],
        "brain-tumor": [1, 2, 4],
        "hematoma": [1, 2],
        "hippocampi": [1, 2],
        "hippocampus": [1, 2],
    }


@pytest.mark.parametrize("name", builtin_names())
def test_a_built_in_model_is_small_coded_and_has_a_recipe(name, root):
    card = read_card(find_model(name))
    assert (find_model(name) / "weights.safetensors").stat().st_size < 12e6
    assert all(label.terminology for label in card.labels)
    assert all(text for entry, text in vars(card.provenance).items() if entry != "dice_without")
    spared = [channel.name for channel in card.channels if card.spares_a_channel]
    assert list(card.provenance.dice_without) == spared
    recipe = re.search(
        rf"--recipe ({name}[\w-]*\.json) (--from [\w-]+ )?--(steps|minutes)", card.provenance.command
    )[1]
    planned = apply_recipe(Plan(card), root / "Resources" / "Recipes" / recipe).model
    # A recipe names a stage's model where training leaves it, and the card where it was copied to.
    assert replace(planned, preprocessing=card.preprocessing) == card
    assert [vars(each) | {"model": ""} for each in planned.preprocessing] == [
        vars(each) | {"model": ""} for each in card.preprocessing
    ]


@pytest.mark.scores
@pytest.mark.parametrize(
    ("name", "least_means"),
    [
        ("abdomen", {("liver",): 0.93, ("liver", "right kidney", "left kidney"): 0.92}),
        ("brain-tumor", {("whole tumor", "tumor core", "enhancing tumor"): 0.80}),
        ("hematoma", {("hematoma",): 0.85}),
        ("hippocampi", {("left hippocampus", "right hippocampus"): 0.85}),
        ("hippocampus", {("anterior hippocampus", "posterior hippocampus"): 0.89}),
    ],
)
def test_a_built_in_model_scores_what_its_card_says(cli, real_data, tmp_path, name, least_means):
    model, scores = shutil.copytree(find_model(name), tmp_path / name), tmp_path / "scores"
    # Otherwise every case is scored again without each channel, which takes five times as long.
    write_card(replace(read_card(model), spares_a_channel=False, needs_one_of=()), model)
    data = real_data / {"abdomen": "btcv", "hematoma": "bleeds", "hippocampi": "brains"}.get(name, name)
    assert cli("evaluate", "--model", model, "--data", data, "--output", scores).code == 0
    report = json.loads((scores / "metrics.json").read_text())
    dice = {target: means["dice"] for target, means in report["targets"].items()}
    assert dice == pytest.approx(read_card(find_model(name)).provenance.dice, abs=0.02)
    for targets, least in least_means.items():
        assert fmean(dice[target] for target in targets) >= least


@pytest.mark.parametrize(
    ("name", "scan", "truth", "values", "least"),
    [
        ("abdomen", "abdomen/imagesTr/img0027.nii.gz", "abdomen/labelsTr/label0027.nii.gz", [6], 0.93),
        pytest.param(
            "brain-tumor",
            BRAIN,
            f"{BRAIN}/Brats18_CBICA_AOZ_1_seg.nii.gz",
            [1, 2, 4],
            0.8,
            marks=pytest.mark.scores,
        ),
        ("hippocampus", "hippocampus/imagesTr/" + CROP, "hippocampus/labelsTr/" + CROP, [1, 2], 0.85),
    ],
)
def test_a_built_in_model_segments_a_real_scan(cli, real_data, tmp_path, name, scan, truth, values, least):
    mask = tmp_path / "mask.nii.gz"
    assert cli("segment", real_data / scan, "--model", name, "--quality", "fast", "--output", mask).code == 0
    drawn, true = (np.isin(read_volume(path).voxels, values) for path in (mask, real_data / truth))
    assert phantoms.dice(drawn, true) > least


@pytest.mark.parametrize(
    ("name", "point"), [("ctich089", "-56.9,-112.2,100"), ("ctich092", "-116.4,-129.7,135")]
)
def test_the_growth_model_expands_a_real_bleed_near_the_skull(cli, real_data, tmp_path, name, point):
    scan = real_data / "head-ct" / f"{name}.nii.gz"
    assert cli("predict-growth", scan, "--seed-point", point, "--output", tmp_path).code == 0
    assert 30 < json.loads((tmp_path / "report.json").read_text())["growth_percent"] < 150

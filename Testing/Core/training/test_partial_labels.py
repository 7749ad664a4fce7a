"""Several data sets, and sets that label only a region, some structures or a part of each scan."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from Support.phantoms import CARD, dice, phantom, save, save_json, tiny_recipe

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.models.card import Code, Region, Terminology, read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.runtime.device import cpu_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.training.data.binding import bind
from ShuffleMixerCore.training.data.dataset import Listing
from ShuffleMixerCore.training.data.joining import find_datasets, joined
from ShuffleMixerCore.training.planning.plan import NO_AUGMENTATION, Optimization, Plan
from ShuffleMixerCore.training.segmentation.loss import DiceCrossEntropy
from ShuffleMixerCore.training.segmentation.sampling import LabelSampler
from ShuffleMixerCore.training.tasks import find_task

BOTH = replace(CARD, regions=(Region("both balls", (1, 4)), Region("dim ball", (4,))))
TUMOR = {"whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": 3}


def balls(folder, labels, relabel, seeds):
    """Paired folders. `relabel` makes the set's own label map from the true one."""
    for seed in seeds:
        scan, truth = phantom(seed)
        save(scan, folder / "img" / f"case{seed}.nii")
        own = truth.with_voxels(relabel(truth.voxels).astype(np.uint8))
        save(own, folder / "label" / f"case{seed}.nii")
    if labels:
        save_json({"labels": {"background": 0, **labels}}, folder / "dataset.json")
    return folder


def gliomas(folder, sequences_by_case, values=(1, 1), first_seed=0):
    for seed, sequences in enumerate(sequences_by_case, first_seed):
        (scan, truth), case = phantom(seed), folder / f"p{seed}"
        for power, name in enumerate(sequences, 2):
            save(scan.with_voxels((scan.voxels + 200.0).clip(0) ** (power / 3)), case / f"p{seed}_{name}.nii")
        labels = np.array([0, values[0], 0, 0, values[1]], np.uint8)[truth.voxels]
        save(truth.with_voxels(labels), case / f"p{seed}_seg.nii")
    return folder


@pytest.fixture
def bright_only(tmp_path):
    return balls(tmp_path / "bright", {"bright ball": 1}, lambda truth: truth == 1, range(4))


@pytest.fixture
def dim_only(tmp_path):
    return balls(tmp_path / "dim", {"dim ball": 1}, lambda truth: truth == 4, range(4, 8))


def batch_of(folders, card, cache, **optimization):
    task = find_task([Listing(folder) for folder in folders])
    cases = task.cached(card, list(task.splits), cache, cpu_device("for a test"), SILENT)
    plan = Plan(card, Optimization(batch=40, **optimization), replace(NO_AUGMENTATION, mirror=True))
    images, candidates = LabelSampler(cases, plan, torch.device("cpu")).batch(0)
    return images[:, 0], candidates.movedim(1, -1)


def test_two_sets_that_each_label_one_structure_teach_both(cli, bright_only, dim_only, tmp_path):
    data, run = ("--data", bright_only, "--data", dim_only), tmp_path / "run"
    options = (*data, "--output", run, "--recipe", tiny_recipe(tmp_path / "r.json"), "--steps", 120)
    result = cli("train", *options)
    assert "6 for training, 2 for validation" in result.out
    assert "dim: dim ball" in result.out
    assert [(each.value, each.name) for each in read_card(run).labels] == [
        (1, "bright ball"),
        (2, "dim ball"),
    ]
    scan, truth = phantom(20)
    cli("segment", save(scan, tmp_path / "new.nii"), "--model", run, "--output", tmp_path / "mask.nii")
    drawn = read_volume(tmp_path / "mask.nii").voxels
    assert min(dice(drawn == 1, truth.voxels == 1), dice(drawn == 2, truth.voxels == 4)) > 0.8
    assert "finished already" in cli("train", *options, "--resume").err
    assert "lacks" in cli("train", *options[2:], "--resume").err


def test_an_unlabeled_structure_stays_a_candidate_also_when_mirrored(bright_only, tmp_path):
    images, candidates = batch_of([bright_only], CARD, tmp_path / "plain")
    assert candidates[(images - 0.5875).abs() < 1e-3][:, 2].float().mean() > 0.95
    assert (candidates[images > 0.9] == torch.tensor([False, True, False])).all()
    sided = replace(CARD, labels=(replace(CARD.labels[0], partner=4), replace(CARD.labels[1], partner=1)))
    images, candidates = batch_of([bright_only], sided, tmp_path / "sided")
    for image, own in zip(images, candidates, strict=True):
        if (image > 0.9).any():  # the ball is the one label that the background cannot be
            assert (own[image > 0.9] == ~own[own[..., 0]][0]).all()
    assert len({tuple(own[own[..., 0]][0].tolist()) for own in candidates}) == 2


def test_set_weights_say_how_often_each_set_gives_a_patch(bright_only, dim_only, tmp_path):
    _, candidates = batch_of([bright_only, dim_only], CARD, tmp_path / "cache", set_weights=(0.001, 1000))
    assert not any(own[own[..., 0]][:, 2].any() for own in candidates)


@pytest.mark.parametrize("seed", range(3))
def test_with_one_candidate_each_the_loss_is_the_usual_one(seed):
    torch.manual_seed(seed)
    logits, classes = torch.randn(2, 3, 5, 4, 6, requires_grad=True), torch.randint(3, (2, 5, 4, 6))
    truths = classes, torch.eye(3, dtype=torch.bool)[classes].movedim(-1, 1)
    losses = [DiceCrossEntropy(BOTH)(logits, truth) for truth in truths]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in losses))


@pytest.mark.parametrize("open_classes", [(0, 2), (1, 2), (0, 1, 2)])
def test_the_loss_does_not_care_which_candidate_is_predicted(open_classes):
    torch.manual_seed(0)
    classes = torch.randint(3, (2, 5, 4, 6))
    candidates = torch.eye(3, dtype=torch.bool)[classes]
    is_open = torch.isin(classes, torch.tensor(open_classes)) & (torch.rand(classes.shape) < 0.5)
    candidates[is_open] = torch.isin(torch.arange(3), torch.tensor(open_classes))

    def loss(guess):
        logits = 30 * torch.eye(3)[classes.masked_fill(is_open, guess)].movedim(-1, 1)
        return DiceCrossEntropy(BOTH)(logits, candidates.movedim(-1, 1))

    for guess in range(3):
        assert (loss(guess) < 1e-4) == (guess in open_classes)


def test_ignored_voxels_are_neither_taught_nor_scored(cli, ball_model, tmp_path):
    def sparse(truth):
        return np.where(np.arange(truth.shape[2]) < 10, 9, truth)

    data = balls(tmp_path / "sparse", {"bright ball": 1, "dim ball": 4, "Ignore": 9}, sparse, range(3))
    images, candidates = batch_of([data], CARD, tmp_path / "cache")
    assert 0.3 < candidates[images > 0.9].all(dim=-1).float().mean() < 0.7
    assert candidates[images > 0.9][:, 1].all()
    assert cli("evaluate", "--model", ball_model, "--data", data, "--output", tmp_path / "scores").code == 0
    assert json.loads((tmp_path / "scores" / "metrics.json").read_text())["mean"]["precision"] > 0.8


def test_a_set_that_labels_a_region_is_scored_on_that_alone(tmp_path):
    data = balls(tmp_path / "whole", {}, lambda truth: truth > 0, range(2))
    (dataset,) = find_datasets([Listing(data, {1: "Both Balls"})])
    binding = bind(dataset, BOTH)
    whole, dim = map(binding.truth_values, BOTH.regions)
    assert dim is None
    assert np.array_equal(np.isin(binding.load(dataset.cases[0])[1], whole), phantom(0)[1].voxels > 0)


@pytest.mark.parametrize(
    ("labels", "names", "background", "expected"),
    [
        ({"whole tumor": 1}, None, {0}, {1: {1, 2, 4}}),
        ({"tumor core": 7}, None, {0, 2}, {7: {1, 4}}),
        ({"edema": 1}, None, {0, 1, 4}, {1: {2}}),
        (TUMOR, None, {0}, {1: {2}, 2: {1}, 3: {4}}),
        ({"a": 1, "b": 2}, {1: "edema", 2: "edema"}, {0, 1, 4}, {1: {2}, 2: {2}}),
        ({"edema": 1, "b": 2}, {2: "ignore"}, {0, 1, 4}, {1: {2}, 2: {0, 1, 2, 4}}),
    ],
)
def test_what_each_value_may_stand_for(tmp_path, labels, names, background, expected):
    data = gliomas(tmp_path, [("t1", "t1ce", "t2", "flair")])
    save_json({"labels": labels}, data / "dataset.json")
    binding = bind(*find_datasets([Listing(data, names)]), read_card(find_model("brain-tumor")))
    candidates, codes = binding.candidates(), binding.values | binding.extra_values
    assert candidates[0] == background
    assert {value: candidates[code] for value, code in codes.items()} == expected


@pytest.mark.parametrize("order", [1, -1])
def test_whole_tumor_masks_and_fewer_sequences_join_brats_in_either_order(plan_for, tmp_path, order):
    brats = gliomas(tmp_path / "brats", [("t1", "t1ce", "t2", "flair")] * 3, values=(2, 4))
    own = gliomas(tmp_path / "own", [("flair", "t1"), ("flair",), ("flair", "t1ce")], first_seed=5)
    planned = plan_for([Listing(brats), Listing(own)][::order])
    assert [label.value for label in planned.card.labels] == [1, 2, 4]
    assert [channel.name for channel in planned.card.channels] == ["t1", "t1ce", "t2", "flair"]
    assert (planned.card.needs_one_of, planned.plan.augmentation.missing_channel) == (("flair",), 0.2)
    assert any("taken as the whole tumor" in warning for warning in planned.warnings)


def test_fine_tuning_on_a_region_keeps_the_labels_within_it(plan_for, tmp_path):
    source = read_card(find_model("brain-tumor"))
    card = plan_for(gliomas(tmp_path / "own", [("t1", "t1ce", "flair")] * 3), start_from="brain-tumor").card
    assert (card.labels, card.totals, card.channels) == (source.labels, source.totals, source.channels)


def test_sets_without_names_are_matched_by_value_but_not_with_named_ones(bright_only, tmp_path):
    first = balls(tmp_path / "a", {}, lambda truth: truth == 1, (10, 11))
    second = balls(tmp_path / "b", {}, lambda truth: truth, (12, 13))
    assert [label.value for label in joined(find_datasets([Listing(first), Listing(second)])).labels] == [
        1,
        4,
    ]
    with pytest.raises(InputError, match="b does not name its labels"):
        find_datasets([Listing(bright_only), Listing(second)])


def test_a_scan_in_two_sets_is_refused_and_a_shared_name_is_warned_of(plan_for, bright_only, tmp_path):
    with pytest.raises(InputError, match="there twice"):
        plan_for([Listing(bright_only), Listing(bright_only)])
    other = tmp_path / "other"
    for split, seed in (("train", 30), ("validation", 31)):
        balls(other / split, {"dim ball": 1}, lambda truth: truth == 4, [seed])
    trained = plan_for(bright_only).run.training[0]
    for path in other.glob("validation/*/case31.nii"):
        path.rename(path.with_stem(trained))
    assert any(
        "named like training" in each for each in plan_for([Listing(bright_only), Listing(other)]).warnings
    )


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ("--labels 1=liver --data D", "belongs after the --data"),
        ("--data D --labels liver", "is not one value"),
        ("--data D --labels 0=air", "is not one value"),
        ("--data D --labels 1=a,2=b", "is not one value"),
        ("--data D --labels 1=a 1=b", "twice"),
        ("--data D --labels 1=ignore 2=ignore", "named ignore"),
        ("--data D --labels 1=ignore", "has a labeled voxel"),
        ("--data D --recipe R", "2 set_weights for 1 data sets"),
    ],
)
def test_a_mistake_in_the_options_is_named(cli, bright_only, tmp_path, options, told):
    paths = {"D": bright_only, "R": tiny_recipe(tmp_path / "r.json", set_weights=[1, 2])}
    result = cli("train", *(paths.get(each, each) for each in options.split()), "--output", tmp_path / "run")
    assert (result.code, (tmp_path / "run").exists()) == (2, False)
    assert told in result.err


def test_labels_of_one_set_that_share_a_code_stay_apart(bright_only):
    (dataset,) = find_datasets([Listing(bright_only, {1: "primary", 2: "metastasis"})])
    mass = Terminology(Code("49755003", "Altered"), Code("4147007", "Mass"))
    coded = replace(dataset, labels=tuple(replace(label, terminology=mass) for label in dataset.labels))
    assert joined([coded]).labels == coded.labels


@pytest.mark.parametrize("later", [(), ("--labels", "1=b", "4=a")])
def test_a_run_resumes_only_with_its_own_label_names(cli, tmp_path, later):
    data = ("--data", balls(tmp_path / "data", {}, lambda truth: truth, range(3)))
    options = ("--output", tmp_path / "run", "--recipe", tiny_recipe(tmp_path / "r.json"), "--steps", 1)
    assert cli("train", *data, "--labels", "1=a", "4=b", *options).code == 0
    assert "began with other --labels" in cli("train", *data, *later, *options, "--resume").err


def test_a_region_of_the_recipe_is_no_further_label(plan_for, ball_data, tmp_path):
    whole = balls(tmp_path / "whole", {"both balls": 1}, lambda truth: truth > 0, (10, 11))
    recipe = save_json(
        {"model": {"regions": [{"name": "both balls", "values": [1, 4]}]}}, tmp_path / "r.json"
    )
    card = plan_for([Listing(ball_data), Listing(whole)], recipe=recipe).card
    assert [label.value for label in card.labels] == [1, 4]


def test_a_scan_that_is_another_sets_later_channel_is_refused(plan_for, tmp_path):
    first = gliomas(tmp_path / "first", [("t1", "flair")] * 2)
    copy = shutil.copytree(first / "p0", tmp_path / "second" / "p0")
    (copy / "p0_t1.nii").unlink()
    with pytest.raises(InputError, match="there twice"):
        plan_for([Listing(first), Listing(copy.parent)])


def test_expected_volumes_are_of_merged_values_and_never_of_sparse_labels(plan_for, tmp_path):
    data = balls(tmp_path / "data", {}, lambda truth: truth, range(7))
    low, high = plan_for([Listing(data, {1: "ball", 4: "ball"})]).card.expects.structure("ball").volume_ml
    assert 1.8 < low < 4 < high  # each of the two balls has about 2 mL
    assert (
        plan_for([Listing(data, {1: "ball", 4: "ignore"})]).card.expects.structure("ball").volume_ml is None
    )


def test_naming_only_ignore_keeps_the_names_of_brats(tmp_path):
    (dataset,) = find_datasets([Listing(gliomas(tmp_path, [("flair",)], values=(2, 5)), {5: "ignore"})])
    assert (dataset.ignored, len(dataset.labels), len(dataset.regions)) == (5, 3, 3)


def test_fine_tuning_on_the_core_alone_keeps_its_two_labels(plan_for, tmp_path):
    data = gliomas(tmp_path / "own", [("t1", "t1ce", "t2", "flair")] * 3)
    card = plan_for([Listing(data, {1: "tumor core"})], start_from="brain-tumor").card
    assert [label.value for label in card.labels] == [1, 4]


def test_evaluate_chooses_the_cases_of_each_set_and_matches_unnamed_ones_by_value(cli, ball_model, tmp_path):
    for split, seed in (("train", 10), ("validation", 11)):
        balls(tmp_path / "a" / split, {}, lambda truth: truth, [seed])
    data = ("--data", tmp_path / "a", "--data", balls(tmp_path / "b", {}, lambda truth: truth == 1, (12, 13)))
    assert cli("evaluate", "--model", ball_model, *data, "--output", tmp_path / "scores").code == 0
    cases = json.loads((tmp_path / "scores" / "metrics.json").read_text())["cases"]
    assert {name: len(own) for name, own in cases.items()} == {"a/case11": 2, "b/case12": 1, "b/case13": 1}


def test_a_set_that_labels_no_target_and_a_label_that_is_not_assessed_go_unscored(cli, tmp_path):
    brats = gliomas(tmp_path / "brats", [("t1ce", "flair")] * 3, values=(2, 4))
    edema = gliomas(tmp_path / "edema", [("t1ce", "flair")] * 2, values=(1, 0), first_seed=5)
    recipe = json.loads(tiny_recipe(tmp_path / "r.json").read_text())
    recipe["model"] |= {"labels": "brain-tumor", "spares_a_channel": True}
    options = (
        "--recipe",
        save_json(recipe | {"augmentation": {"missing_channel": 0.2}}, tmp_path / "r.json"),
    )
    data = ("--data", brats, "--data", edema, "--labels", "1=edema")
    assert cli("train", *data, *options, "--steps", 1, "--output", tmp_path / "run").code == 0
    without = read_card(tmp_path / "run").provenance.dice_without
    assert without["flair"].keys() - without["t1ce"].keys() == {"enhancing tumor"}

"""`train --from M --keep-labels`."""

import json
import shutil

import numpy as np
import pytest
import torch
from scipy import ndimage
from Support.phantoms import dice, phantom, save, save_json

from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.runtime.device import cpu_device
from ShuffleMixerCore.segmentation.pipeline import segment
from ShuffleMixerCore.training.run_folder import read_run
from ShuffleMixerCore.training.segmentation.distillation import DistillingLearning
from ShuffleMixerCore.training.side_by_side import Row, SideBySide, read_side_by_side

CPU = cpu_device("for a test")


def with_core(seed):
    """A phantom whose bright ball has a dark core, and the core's mask."""
    scan, truth = phantom(seed)
    core = ndimage.binary_erosion(truth.voxels == 1, iterations=2)
    return scan.with_voxels(np.where(core, -100, scan.voxels).astype(np.int16)), truth, core


@pytest.fixture(scope="module")
def cores(tmp_path_factory):
    """Only the cores are labeled, with a value that the model gives to another label."""
    folder = tmp_path_factory.mktemp("cores")
    for seed in range(4):
        scan, truth, core = with_core(seed)
        save(scan, folder / "images" / f"{seed}.nii.gz")
        save(truth.with_voxels(core.astype(np.uint8)), folder / "labels" / f"{seed}.nii.gz")
    return folder


def options(cores, start, output):
    return "train", "--data", cores, "--labels", "1=core", "--from", start, "--output", output


def test_the_new_label_is_learned_and_the_unlabeled_ones_stay(cli, cores, ball_model, tmp_path):
    recipe = save_json({"optimization": {"batch": 2, "learning_rate": 0.01}}, tmp_path / "quick.json")
    result = cli(
        *options(cores, ball_model, tmp_path / "m"), "--keep-labels", "--steps", 200, "--recipe", recipe
    )
    assert result.code == 0, result.err
    old, new = read_card(ball_model), read_card(tmp_path / "m")
    assert [(x.value, x.name) for x in new.labels] == [*((x.value, x.name) for x in old.labels), (5, "core")]
    assert (new.preprocessing, new.provenance.command.count("--keep-labels")) == (old.preprocessing, 1)
    scan, truth, core = with_core(9)
    labels = segment({"ct": scan}, load_model(tmp_path / "m"), CPU).labels.voxels
    assert dice(labels == 5, core) > 0.6
    assert dice(labels == 4, truth.voxels == 4) > 0.8

    rows = {row.name: row for row in read_side_by_side(tmp_path / "m").rows}
    assert (rows["core"].before, rows["core"].cases) == (None, 1)
    assert rows["core"].after == pytest.approx(new.provenance.dice["core"], abs=1e-3)
    assert (rows["dim ball"].after, rows["dim ball"].agreement > 0.8) == (None, True)
    assert "too few to tell" in result.out


def test_the_loss_holds_only_what_the_labels_leave_open(cli, cores, ball_model, tmp_path):
    assert cli(*options(cores, ball_model, tmp_path), "--keep-labels", "--steps", 1).code == 0
    plan = read_run(tmp_path).plan
    learning = DistillingLearning(load_model(ball_model), plan, CPU)
    taught = learning.logits(
        torch.rand(1, 1, *plan.model.patch_size, generator=torch.Generator().manual_seed(0))
    )
    loss = learning.loss(plan)

    def distillation(logits, allowed):
        candidates = torch.tensor(allowed).view(1, -1, 1, 1, 1).expand_as(taught)
        whole = loss(logits, taught.masked_fill(~candidates, -torch.inf))
        return float(whole - loss.of_labels(logits, candidates))

    def raised(index):
        logits = taught.clamp(min=-20)
        logits[:, index] += 20
        return logits

    everything = [True] * 4
    assert distillation(raised(1), everything) > 0.5
    assert distillation(raised(3), everything) == pytest.approx(0, abs=1e-2)  # it knows nothing of cores
    assert distillation(raised(1), [True, False, True, False]) == pytest.approx(0, abs=1e-2)
    assert distillation(raised(1), [False, False, False, True]) == pytest.approx(0, abs=1e-2)


@pytest.mark.parametrize("keeping", [(), ("--keep-labels",)])
@pytest.mark.parametrize("darkest", [-40, -20])
def test_a_ct_model_learns_from_clipped_cts_that_nothing_names_as_such(
    cli, ball_model, tmp_path, darkest, keeping
):
    for seed in range(2):
        scan, truth, core = with_core(seed)
        save(scan.with_voxels(scan.voxels.clip(darkest, 160)), tmp_path / "images" / f"{seed}.nii.gz")
        save(truth.with_voxels(core.astype(np.uint8)), tmp_path / "labels" / f"{seed}.nii.gz")
    result = cli(*options(tmp_path, ball_model, tmp_path / "m"), *keeping, "--steps", 1)
    assert result.code == 0, result.err
    card = read_card(tmp_path / "m")
    assert (card.modality, card.normalization.method) == ("CT", "intensity_window")


def test_a_run_can_be_moved_with_a_starting_model_that_lies_in_it(cli, cores, ball_model, tmp_path):
    start = shutil.copytree(ball_model, tmp_path / "a" / ".start" / "balls")
    assert cli(*options(cores, start, tmp_path / "a"), "--keep-labels", "--steps", 2).code == 0
    assert json.loads((tmp_path / "a" / "run.json").read_text())["start_from"] == "./.start/balls"
    moved = (tmp_path / "a").rename(tmp_path / "b")
    (moved / "model.json").unlink()
    resume = "train", "--data", cores, "--labels", "1=core", "--output", moved, "--resume"
    assert (cli(*resume).code, len(read_card(moved).labels)) == (0, 3)
    (moved / "model.json").unlink()
    shutil.rmtree(moved / ".start")
    assert "needs it until it ends" in cli(*resume).err


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (("--labels", "1=core"), "Name that with --from"),
        (("--from", "abdomen"), "does not name its labels"),
        (("--labels", "1=core", "--from", "hippocampus"), "its labels cannot be kept"),
    ],
)
def test_labels_that_cannot_be_kept_are_explained(cli, cores, tmp_path, given, words):
    result = cli("train", "--data", cores, *given, "--keep-labels", "--output", tmp_path / "m", "--steps", 1)
    assert (result.code, words in result.err, (tmp_path / "m").exists()) == (2, True, False), result.err


def test_the_remarks_name_what_is_rare_and_what_has_drifted():
    rows = Row("liver", 0.9, 0.95, 6), Row("cyst", None, 0.5, 2), Row("aorta", None, None, 0, 0.4)
    rare, drifted = SideBySide(patients=6, rows=(*rows, Row("spleen", None, None, 0, 0.97))).remarks()
    assert (rare.endswith("for: cyst."), drifted.endswith("right: aorta. Check them.")) == (True, True)
    assert SideBySide(patients=6, rows=rows[:1]).remarks() == []


def test_the_remarks_name_what_got_worse_and_what_was_not_learned():
    rows = Row("liver", 0.9, 0.88, 6), Row("spleen", 0.9, 0.0, 6), Row("cyst", None, 0.02, 6)
    worse, missed = SideBySide(patients=6, rows=rows).remarks()
    assert (worse.endswith("on: spleen."), "misses: cyst." in missed) == (True, True)


@pytest.mark.parametrize(("budget", "warns"), [(("--minutes", 0.001), True), (("--steps", 1), False)])
def test_minutes_that_leave_time_for_hardly_a_step_are_warned_of(
    cli, cores, ball_model, tmp_path, budget, warns
):
    result = cli(*options(cores, ball_model, tmp_path), "--keep-labels", *budget)
    assert (result.code, "had time for only 1 step" in result.err) == (0, warns)

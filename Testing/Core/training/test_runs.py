import csv
import json
import shutil
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from Support.phantoms import decathlon, save_json

from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import GROWTH_MODEL, builtin_names, find_model
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.networks.build import build_network
from ShuffleMixerCore.training import loop
from ShuffleMixerCore.training.initial import initial_network
from ShuffleMixerCore.training.planning.plan import Plan
from ShuffleMixerCore.training.planning.recipe import apply_recipe
from ShuffleMixerCore.training.run_folder import locked_run, read_run
from ShuffleMixerCore.training.segmentation.learning import SegmentationLearning
from ShuffleMixerCore.training.trainer import Trainer


@pytest.fixture
def train(cli, ball_data, recipe, tmp_path):
    def run(name, *options):
        return cli(
            "train",
            "--data",
            ball_data,
            "--output",
            tmp_path / name,
            "--recipe",
            recipe,
            "--device",
            "cpu",
            *options,
        )

    return run


def checkpoint(folder):
    return safetensors.torch.load((folder / "checkpoint.safetensors").read_bytes())


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_run_learns_and_leaves_a_scored_model_with_its_log_and_pictures(ball_model, ball_data):
    card, log = read_card(ball_model), table(ball_model / "log.csv")
    assert min(card.provenance.dice[name] for name in ("bright ball", "dim ball")) > 0.85
    assert float(log[-1]["loss"]) < float(log[0]["loss"]) / 3
    assert (log[-1]["step"], read_run(ball_model).validation) == ("120", ("case3",))
    assert {"curves.png", "worst-1.png"} <= {path.name for path in ball_model.rglob("*.png")}
    assert not (ball_model / "cache").exists()
    for name in ("model.json", "log.csv"):
        text = (ball_model / name).read_text("utf-8")
        assert not any(detail in text for detail in ("case0", "case3", str(ball_data)))


@pytest.mark.parametrize(
    ("failure", "code", "told"),
    [
        (KeyboardInterrupt(), 1, "Stopped"),
        (OSError(28, "No space left on device"), 2, "checkpoint.safetensors: No space left"),
        (torch.nan, 1, "NaN at step 5"),
    ],
)
def test_a_stopped_run_keeps_its_checkpoint_and_resumes_to_the_same_weights(
    train, tmp_path, monkeypatch, failure, code, told
):
    assert train("unbroken", "--steps", 8).code == 0
    with monkeypatch.context() as patch:
        real_step = Trainer.step

        def fail(*_):
            raise failure

        def step(trainer, images, classes, fraction):
            if fraction == 0.5 and isinstance(failure, BaseException):
                patch.setattr("os.fsync", fail)
            return real_step(
                trainer,
                images * (torch.nan if fraction == 0.5 and failure is torch.nan else 1),
                classes,
                fraction,
            )

        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Trainer, "step", step)
        stopped = train("broken", "--steps", 8)
    assert (stopped.code, table(tmp_path / "broken/log.csv")[-1]["step"]) == (code, "4")
    assert told in stopped.err
    assert train("broken", "--resume").code == 0
    torch.testing.assert_close(
        checkpoint(tmp_path / "broken"), checkpoint(tmp_path / "unbroken"), rtol=0, atol=0
    )


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ([], "already holds a run"),
        (["--resume", "--steps", 500], "has --steps 120, not --steps 500"),
        (["--resume", "--network", "unetr"], "has shuffle-mixer, not unetr"),
    ],
)
def test_an_existing_run_is_left_as_it_is(train, ball_model, tmp_path, options, told):
    folder = shutil.copytree(ball_model, tmp_path / "run")
    before = {path: path.read_bytes() for path in folder.glob("[!.]*.*")}
    result = train("run", *options)
    assert (result.code, {path: path.read_bytes() for path in folder.glob("[!.]*.*")}) == (2, before)
    assert told in result.err


def test_a_folder_with_other_files_or_another_process_is_not_trained_in(train, tmp_path):
    save_json({}, tmp_path / "model" / "model.json")
    assert "is not empty" in train("model", "--steps", 1, "--resume").err
    with locked_run(tmp_path / "busy"):
        assert "Another process" in train("busy", "--steps", 1).err


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"optimization": {"learning_rat": 1}}, "'optimization.learning_rat' is not a known entry"),
        ({"optimization": {"batch": "2"}}, "must be a whole number"),
        ({"model": {"window": 20}}, "multiple of 16"),
        ({"model": {"network": {"preset": "huge"}}}, "no preset 'huge'"),
        ({"model": {"network": "unetr"}}, "'network' must be an object"),
        ({"model": {"labels": [{"value": 1, "name": "liver", "color": [1, 2, 3]}]}}, "is named like"),
    ],
)
def test_a_mistake_in_a_recipe_is_named_before_anything_is_written(train, tmp_path, changes, told):
    result = train("run", "--steps", 1, "--recipe", save_json(changes, tmp_path / "recipe.json"))
    assert (result.code, (tmp_path / "run").exists()) == (2, False)
    assert told in result.err


def test_every_committed_recipe_describes_a_network(ball_model, root):
    paths = sorted((root / "Resources" / "Recipes").glob("*.json"))
    for path in paths:
        fitting = [name for name in builtin_names() if path.stem.startswith(name)][::-1]
        fitting = [GROWTH_MODEL] if "growth" in path.stem else fitting
        plan = (
            Plan(replace(read_card(find_model(fitting[0])), spares_a_channel=False, needs_one_of=()))
            if fitting
            else read_run(ball_model).plan
        )
        card = apply_recipe(plan, path).model
        with torch.device("meta"):
            network = build_network(card.network.architecture, card.network.sizes, 1, 2, card.patch_size)
        assert sum(parameter.numel() for parameter in network.parameters()) > (
            50e6 if "paper" in path.name else 1e6
        )
    assert len(paths) == 21


@pytest.mark.parametrize("network", ["shuffle-mixer", "unetr", "dynunet"])
def test_each_network_trains_with_no_configuration_and_then_segments(
    cli, ball_data, scan_file, tmp_path, network
):
    folder = tmp_path / "run"
    result = cli("train", "--data", ball_data, "--output", folder, "--network", network, "--steps", 1)
    assert f"{network}, patch size 32" in result.out
    assert "2 x 2 x 2 mm" in result.out
    assert read_card(folder).normalization.intensity_window() == (-125, 275)
    assert cli("segment", scan_file, "--model", folder, "--output", tmp_path / "mask.nii.gz").code == 0


def test_a_timed_run_ends_by_itself_with_its_schedule_complete(train, tmp_path):
    assert train("run", "--minutes", 0.05).code == 0
    assert read_card(tmp_path / "run").provenance.command.endswith("--recipe tiny.json --minutes 0.05")


def test_fine_tuning_keeps_the_outputs_of_shared_labels_by_name(cli, ball_model, tmp_path):
    source = load_model(ball_model)
    bright, dim = source.card.labels
    card = replace(source.card, labels=(replace(dim, value=1), replace(bright, value=2, name="new")))
    new, old = (
        initial_network(card, SegmentationLearning(), 0, source).project.weight,
        source.network.project.weight,
    )
    assert torch.equal(new[:2], old[[0, 2]])
    assert not torch.equal(new[2], old[1])

    path = decathlon(tmp_path / "data") / "dataset.json"
    save_json(json.loads(path.read_text()) | {"labels": {"1": "stone", "4": "dim ball"}}, path)
    assert (
        cli("train", "--data", path, "--output", tmp_path / "run", "--from", ball_model, "--steps", 2).code
        == 0
    )
    tuned = read_card(tmp_path / "run")
    assert [label.name for label in tuned.labels] == ["stone", "dim ball"]
    assert tuned.provenance.dice["dim ball"] > 0.7


def test_evaluate_scores_the_validation_cases_as_the_run_did(cli, ball_model, ball_data, tmp_path):
    result = cli(
        "evaluate", "--model", ball_model, "--data", ball_data, "--output", tmp_path, "--device", "cpu"
    )
    rows = table(tmp_path / "cases.csv")
    assert "validation cases (1)" in result.out
    assert list(rows[0]) == ["case", "target", "dice", "hd95_mm", "precision", "recall", "jaccard"]
    assert {row["target"]: float(row["dice"]) for row in rows} == pytest.approx(
        read_card(ball_model).provenance.dice, abs=1e-3
    )
    assert table(tmp_path / "summary.csv")[-1]["target"] == "mean"


def test_evaluate_leaves_out_training_cases_and_labels_that_the_data_lacks(cli, ball_model, tmp_path):
    path = decathlon(tmp_path / "data", 5, 0) / "dataset.json"
    save_json(json.loads(path.read_text()) | {"labels": {"1": "stone", "4": "Dim_Ball"}}, path)
    result = cli("evaluate", "--model", ball_model, "--data", path, "--output", tmp_path / "scores")
    rows = table(tmp_path / "scores/cases.csv")
    assert [(row["case"], row["target"]) for row in rows] == [("case3", "dim ball"), ("case4", "dim ball")]
    assert "no labels for bright ball" in result.err


def test_repeating_a_finished_runs_command_keeps_the_users_edits(cli, ball_data, tmp_path):
    recipe = save_json({"model": {"network": {"preset": "small"}, "window": 16}}, tmp_path / "recipe.json")
    command = [
        "train",
        "--data",
        ball_data,
        "--output",
        tmp_path / "run",
        "--recipe",
        recipe,
        "--steps",
        1,
        "--resume",
    ]
    assert cli(*command).code == 0
    card = tmp_path / "run" / "model.json"
    save_json(json.loads(card.read_text()) | {"title": "Mine"}, card)
    again = cli(*command)
    assert (again.code, "differs" in again.err, read_card(card.parent).title) == (0, False, "Mine")

"""A resumed run checks its data again, and no output replaces what a user has."""

import json
import shutil
from dataclasses import replace

import pytest
from Support.phantoms import decathlon, phantom, save, save_json
from Support.windows import link_or_skip

from ShuffleMixerCore.training import loop
from ShuffleMixerCore.training.segmentation import task as segmentation_task
from ShuffleMixerCore.training.trainer import Trainer


@pytest.fixture
def data(tmp_path):
    return decathlon(tmp_path / "data")


@pytest.fixture
def resume(cli, data, recipe, tmp_path, monkeypatch):
    """Resumes a run that was stopped after its first step."""

    def stopping(self, images, truth, fraction, step=Trainer.step):
        if fraction:
            raise KeyboardInterrupt
        return step(self, images, truth, fraction)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Trainer, "step", stopping)
        assert (
            cli("train", "--data", data, "--output", tmp_path / "run", "--recipe", recipe, "--steps", 2).code
            == 1
        )
    return lambda data=data: cli("train", "--data", data, "--output", tmp_path / "run", "--resume")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def edit_run(tmp_path, change):
    run = json.loads((tmp_path / "run/run.json").read_text())
    change(run)
    save_json(run, tmp_path / "run/run.json")


def write_table(path, patients):
    rows = [
        f"case{n},{p},../../data/imagesTr/case{n}.nii.gz,../../data/labelsTr/case{n}.nii.gz"
        for n, p in enumerate(patients)
    ]
    path.parent.mkdir(parents=True)
    path.write_text("\n".join(["case,patient,image,label", *rows]))
    return path


@pytest.mark.parametrize(
    ("scans", "told"),
    [
        ({3: phantom(0)[0]}, "case3 is in both splits"),
        ({3: phantom(0)[0], 0: phantom(3)[0]}, "now has the scan that the run trained on as case0"),
        ({1: replace(phantom(1)[0], voxels=phantom(1)[0].voxels + 1024)}, "not a CT in Hounsfield units"),
    ],
)
def test_replaced_data_is_refused_as_in_a_new_run_and_the_run_is_kept(resume, data, tmp_path, scans, told):
    before = contents(tmp_path / "run")
    for index, scan in scans.items():
        save(scan, data / "imagesTr" / f"case{index}.nii.gz")
    result = resume()
    assert (result.code, told in result.err, contents(tmp_path / "run") == before) == (2, True, True)


def test_sound_new_scans_and_emptied_labels_are_warned_of(resume, data):
    scan, truth = phantom(9)
    save(scan, data / "imagesTr/case1.nii.gz")
    save(replace(truth, voxels=0 * truth.voxels), data / "labelsTr/case1.nii.gz")
    result = resume()
    assert result.code == 0
    assert "such as case1, are not those that the run began with" in result.err
    assert "1 of 4 label maps are empty" in result.err


def test_unchanged_data_is_not_read_again(resume, monkeypatch):
    monkeypatch.delattr(segmentation_task, "survey")
    assert resume().code == 0


def test_a_run_that_recorded_no_scans_and_split_a_patient_resumes_with_a_warning(resume, tmp_path):
    edit_run(tmp_path, lambda run: run.pop("digests"))
    result = resume(write_table(tmp_path / "lists/new/cases.csv", "abca"))
    assert (result.code, "case3, are of patients that it trains on" in result.err) == (0, True)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda run: run["plan"]["optimization"].update(batch=100_000), "the limit is 10,000"),
        (lambda run: run["plan"]["model"]["inference"].update(patch_size=[1024] * 3), "the limit is 512"),
        (
            lambda run: run["plan"]["model"]["preprocessing"][1].update(spacing_mm=[0.001] * 3),
            "limit of 200 million",
        ),
        (lambda run: run["validation"].append("case0"), "case0 in both splits"),
    ],
)
def test_an_edited_run_file_is_checked(resume, tmp_path, change, told):
    edit_run(tmp_path, change)
    result = resume()
    assert (result.code, told in result.err) == (2, True)


def test_a_run_keeps_a_table_and_other_files_that_lie_in_its_folder(resume, tmp_path):
    table = write_table(tmp_path / "run/validation/cases.csv", "abcd")
    notes = save_json({}, tmp_path / "run/cache/mine/notes.json")
    assert "would replace its own data" in resume(table).err
    assert resume().code == 0
    assert [path.name for path in notes.parents[1].iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "output", ["none/../model", "link", "model/validation", "link/cache/new", "model/log.csv/a"]
)
def test_training_into_another_run_is_refused_before_the_data_is_read(cli, ball_model, tmp_path, output):
    model = shutil.copytree(ball_model, tmp_path / "model")
    if output.startswith("link"):
        link_or_skip(tmp_path / "link", model)
    before = contents(model)
    result = cli("train", "--data", tmp_path / "absent", "--output", tmp_path / output)
    assert (result.code, "absent" in result.err, contents(model) == before) == (2, False, True)


@pytest.mark.parametrize(
    "output", ["model/validation", "none/../model/validation", "link", "pictures", "tables"]
)
def test_scores_replace_neither_a_runs_own_nor_a_users_files(cli, ball_model, ball_data, tmp_path, output):
    model = shutil.copytree(ball_model, tmp_path / "model")
    if output.startswith("link"):
        link_or_skip(tmp_path / "link", model / "validation")
    for name in ("pictures/worst-2.png", "tables/cases.csv", "tables/summary.csv", "tables/metrics.json"):
        save_json({"mine": True}, tmp_path / name)
    before = contents(tmp_path)
    result = cli("evaluate", "--model", model, "--data", ball_data, "--output", tmp_path / output)
    assert (result.code, contents(tmp_path) == before) == (2, True)


def test_a_run_without_validation_cases_says_so_before_it_trains(cli, recipe, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "step", stop)
    result = cli(
        "train", "--data", decathlon(tmp_path / "one", 1, 0), "--output", tmp_path / "run", "--recipe", recipe
    )
    assert "will not be scored" in result.err

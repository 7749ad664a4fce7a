"""Mistakes in data that would otherwise give a plausible model or score."""

import json
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from Support.phantoms import CARD, decathlon, phantom, reoriented, save, save_json

from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.label_names import match_labels
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.preprocessing.steps import StagedScan
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.checks.findings import Kind
from ShuffleMixerCore.segmentation.checks.inspection import check_scan
from ShuffleMixerCore.training.data.binding import bind
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.splitting import split_cases
from ShuffleMixerCore.training.data.survey import survey
from ShuffleMixerCore.training.initial import initial_network
from ShuffleMixerCore.training.planning.plan import Optimization
from ShuffleMixerCore.training.request import Request, new_run
from ShuffleMixerCore.training.segmentation.learning import SegmentationLearning
from ShuffleMixerCore.training.segmentation.loss import DiceCrossEntropy
from ShuffleMixerCore.training.tasks import find_task
from ShuffleMixerCore.training.trainer import Trainer

SCAN, TRUTH = phantom()
ABDOMEN = read_card(find_model("abdomen"))
LIVER, KIDNEY = ABDOMEN.labels[5], ABDOMEN.labels[1]


def paired(folder, scans, labels):
    for index, (scan, truth) in enumerate(zip(scans, labels, strict=True)):
        save(scan, folder / "images" / f"c{index}.nii")
        save(truth, folder / "labels" / f"c{index}.nii")
    return folder


def planned(folder, **options):
    request = Request(folder, folder / "run", **options)
    return new_run(request, find_task(folder), choose_device("cpu"), SILENT).plan.model


@pytest.mark.parametrize("change", [np.diag([0.5, 0.5, 0.5, 1]), np.eye(4) + np.eye(4, k=3) * 3])
def test_a_label_map_with_a_lost_or_shifted_header_is_refused(tmp_path, change):
    paired(tmp_path, [SCAN], [replace(TRUTH, affine=change @ TRUTH.affine)])
    with pytest.raises(InputError, match="its header puts it elsewhere"):
        survey([find_dataset(tmp_path)], SILENT)


def test_a_flipped_label_map_is_placed_by_its_header_with_a_warning(tmp_path):
    dataset, warnings = find_dataset(paired(tmp_path, [SCAN], [reoriented(TRUTH, (0, 1, 2), (1, 1, 0))])), []
    survey([dataset], Progress(warn=warnings.append))
    assert ["is flipped" in warning for warning in warnings] == [True]
    assert np.array_equal(bind(dataset, CARD).load(dataset.cases[0])[1], TRUTH.voxels)


def test_each_ct_that_is_not_in_hounsfield_units_is_named(tmp_path):
    scans = [phantom(seed)[0] for seed in range(8)]
    scans[:2] = [replace(scan, voxels=scan.voxels + 1024) for scan in scans[:2]]
    with pytest.raises(InputError, match=r"(?s)2 faults.*c0\.nii is not a CT.*c1\.nii is not a CT"):
        planned(paired(tmp_path, scans, [TRUTH] * 8))


def test_repeated_and_distant_channels_are_listed_with_the_other_faults(tmp_path):
    save(SCAN, tmp_path / "a.nii")
    save(TRUTH, tmp_path / "l.nii")
    save(replace(TRUTH, affine=TRUTH.affine + np.eye(4, k=3) * 500), tmp_path / "far.nii")
    (tmp_path / "cases.csv").write_text("id,t1,t2,label\n1,a.nii,a.nii,l.nii\n2,a.nii,far.nii,l.nii")
    with pytest.raises(InputError, match=r"(?s)the same voxels.*far\.nii covers only 0%"):
        survey([find_dataset(tmp_path / "cases.csv")], SILENT)


def test_a_table_keeps_its_split_under_any_title_its_phases_apart_and_its_test_cases_out(tmp_path):
    rows = [f"{n}a.nii,{n}v.nii,{n}l.nii,{split}" for n, split in enumerate(("train", "val", "test"))]
    (tmp_path / "cases.csv").write_text("\n".join(["ct_arterial,ct_venous,label,data_split", *rows]))
    dataset = find_dataset(tmp_path / "cases.csv")
    assert [channel.name for channel in dataset.channels] == ["ct_arterial", "ct_venous"]
    assert (split_cases(dataset), dataset.cases[2].split) == ((("0a",), ("1a",)), "test")


def test_a_shared_code_joins_neither_lesions_to_their_organ_nor_left_to_right(tmp_path):
    lesions = replace(LIVER, value=4, name="metastases")
    assert match_labels([LIVER, lesions], ABDOMEN.labels) == {6: LIVER}
    sideless = replace(KIDNEY, value=1, terminology=replace(KIDNEY.terminology, modifier=None))
    for seed, name in enumerate(("right kidney", "left kidney")):
        save(phantom(seed)[0], tmp_path / f"{seed}.nrrd")
        save(TRUTH, tmp_path / f"{seed}.seg.nrrd", [replace(sideless, name=name), lesions])
    labels = planned(tmp_path, start_from="abdomen").labels
    assert {label.name: label.single for label in labels} == {
        "left kidney": True,
        "metastases": False,
        "right kidney": True,
    }


@pytest.mark.parametrize(("darkest", "modality"), [(-1000, "CT"), (-125, "CT"), (-3, "other")])
def test_an_unnamed_channel_is_planned_as_ct_even_when_clipped(tmp_path, darkest, modality):
    scan = replace(SCAN, voxels=SCAN.voxels.clip(darkest))
    assert planned(paired(tmp_path, [scan], [TRUTH])).modality == modality


def test_fine_tuning_widens_the_ct_window_to_what_is_labeled(tmp_path):
    lungs = replace(SCAN, voxels=np.where(TRUTH.voxels, -800, SCAN.voxels).astype(np.int16))
    assert planned(paired(tmp_path, [lungs], [TRUTH]), start_from="abdomen").normalization.low == -800


@pytest.mark.parametrize("start_from", [None, "abdomen"])
@pytest.mark.parametrize("limits", [[(-110, 100)], [(-1000, 160)], [(-110, 160)] * 2 + [(-125, 275)] * 4])
def test_a_model_does_not_call_its_own_scans_clipped(tmp_path, limits, start_from):
    rng = np.random.default_rng(0)
    voxels = np.where(TRUTH.voxels, 70, SCAN.voxels + rng.normal(0, 100, SCAN.voxels.shape))
    scans = [replace(SCAN, voxels=(voxels + n).clip(*each).astype(np.int16)) for n, each in enumerate(limits)]
    card = planned(paired(tmp_path, scans, [TRUTH] * len(scans)), start_from=start_from)
    assert card.normalization.high == min(high for _, high in limits)
    for scan in scans:
        warnings = check_scan(StagedScan({card.channels[0].name: scan}), card, force=False).warnings
        assert Kind.CLIPPED not in [each.kind for each in warnings]


def test_unnamed_labels_are_scored_only_where_they_occur_until_a_json_names_them(cli, ball_model, tmp_path):
    data = paired(tmp_path / "data", [SCAN], [replace(TRUTH, voxels=TRUTH.voxels // 4)])
    command = ["evaluate", "--model", ball_model, "--data", data, "--output", tmp_path / "scores"]
    assert "Taking 1 as bright ball" in cli(*command).err
    assert list(json.loads((tmp_path / "scores/metrics.json").read_text())["targets"]) == ["bright ball"]
    save_json({"labels": {"dim ball": 1}}, data / "dataset.json")
    assert cli(*command).code == 0
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["targets"]["dim ball"]["dice"] > 0.85


def test_evaluate_says_when_it_scores_training_cases_and_keeps_the_users_table(cli, ball_model, tmp_path):
    text = "image,label,split\nimagesTr/case0.nii.gz,labelsTr/case0.nii.gz,val"
    (table := decathlon(tmp_path) / "cases.csv").write_text(text)
    command = ["evaluate", "--model", ball_model, "--data", table, "--output"]
    assert (cli(*command, tmp_path).code, table.read_text()) == (2, text)
    assert "1 of them named like a training case" in cli(*command, tmp_path / "scores").out


def test_a_budget_spent_on_the_data_stops_the_run_and_lets_a_longer_one_start(
    cli, ball_data, recipe, tmp_path, monkeypatch
):
    command = ["train", "--data", ball_data, "--output", tmp_path, "--recipe", recipe]
    with monkeypatch.context() as patch:
        patch.setattr(
            "ShuffleMixerCore.commands.cli.time", SimpleNamespace(monotonic=lambda: time.monotonic() - 600)
        )
        assert "Start again with more minutes" in cli(*command, "--minutes", 10).err
    assert cli(*command, "--steps", 1).code == 0


def test_a_float16_overflow_in_one_layer_skips_the_step_for_all():
    network = initial_network(CARD, SegmentationLearning(), 0)
    trainer = Trainer(network, DiceCrossEntropy(CARD), Optimization(), choose_device("cpu"))
    trainer.scaler = torch.amp.GradScaler("cpu")
    next(network.parameters()).register_hook(lambda gradient: gradient * torch.nan)
    before, scale = [p.clone() for p in network.parameters()], trainer.scaler.get_scale()
    trainer.step(torch.rand(2, 1, 16, 16, 16), torch.randint(3, (2, 16, 16, 16)), 0.5)
    torch.testing.assert_close(list(network.parameters()), before, rtol=0, atol=0)
    assert trainer.scaler.get_scale() == scale / 2

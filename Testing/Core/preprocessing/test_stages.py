"""Stages that run another model or hold a transform, in inference and in training."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from Support.cards import changed
from Support.phantoms import AXIS_ORDERS, CARD, TINY_SIZES, dice, phantom, reoriented, save, save_json

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Channel, read_card, write_card
from ShuffleMixerCore.models.stage_models import model_files, spared_channels
from ShuffleMixerCore.models.stages import Crop, Mask, Normalization, Normalize, Register
from ShuffleMixerCore.models.weights import Model, load_model, save_model
from ShuffleMixerCore.preprocessing.pipeline import preprocess
from ShuffleMixerCore.runtime.device import cpu_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.segmentation.checks.findings import Kind
from ShuffleMixerCore.segmentation.checks.inspection import check_scan
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.pipeline import segment, stage_runner
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.survey import survey
from ShuffleMixerCore.training.planning.fine_tuning import for_fine_tuning
from ShuffleMixerCore.training.planning.plan import Plan

CPU = cpu_device("for a test")
TWO = changed(CARD, channels=(Channel("a", "A"), Channel("b", "B")), normalization=Normalization("z-score"))


def staged(card, *stages):
    return replace(card, preprocessing=(*stages, *card.preprocessing))


def thresholding(card):
    """Draws label 4 from 55 HU and label 1 from 175 HU."""
    network = torch.nn.Conv3d(1, 3, 1)
    network.weight.data[:, 0, 0, 0, 0] = torch.tensor([0, 80, 40])
    network.bias.data[:] = torch.tensor([0.0, -48, -18])
    return Model(card, network)


@pytest.mark.parametrize("kind", [Crop, Mask])
@pytest.mark.parametrize("order", AXIS_ORDERS[::13])
def test_only_what_the_first_model_points_to_is_segmented_and_it_returns_to_its_place(
    ball_model, kind, order
):
    scan, truth = (reoriented(each, *order) for each in phantom(7))
    card = staged(CARD, kind(model=str(ball_model), labels=("bright ball",), margin_mm=2))
    result = segment({"ct": scan}, thresholding(card), CPU, options=SegmentOptions(uncertainty=True))
    assert result.labels.shares_grid(scan)
    assert result.uncertainty.shares_grid(scan)
    assert np.array_equal(result.labels.voxels == 1, truth.voxels == 1)
    assert (result.labels.voxels == 4).sum() < 0.2 * (truth.voxels == 4).sum()


@pytest.mark.parametrize("kind", [Crop, Mask])
def test_labels_take_the_same_way_as_the_scan(ball_model, kind):
    scan, truth = (reoriented(each, (2, 0, 1), (True, False, True)) for each in phantom(7))
    card = staged(CARD, kind(model=str(ball_model), margin_mm=4))
    prepared = preprocess({"ct": scan}, card, stage_runner(CPU))
    assert prepared.image.count_nonzero() < 0.7 * (scan.voxels > -125).sum()
    assert np.array_equal(prepared.classes(truth, [1]) == 1, prepared.image[0].numpy() > 0.9)
    assert np.array_equal(prepared.scan.inverse(prepared.scan.forward(truth)).voxels, truth.voxels)


@pytest.mark.parametrize(("margin_mm", "warned"), [(8, True), (40, False)])
def test_a_structure_that_the_crop_cuts_is_named(ball_model, margin_mm, warned):
    card = staged(CARD, Crop(model=str(ball_model), labels=("bright ball",), margin_mm=margin_mm))
    warnings = segment({"ct": phantom(7)[0]}, thresholding(card), CPU).warnings
    assert any("dim ball may go on beyond" in each for each in warnings) == warned


def test_a_model_of_crops_takes_a_whole_scan_through_its_crop_stage(ball_model):
    scan, small = {"ct": phantom(7)[0]}, replace(CARD, largest_extent_mm=30)
    with pytest.raises(InputError, match="only knows crops"):
        segment(scan, thresholding(small), CPU)
    card = staged(small, Crop(model=str(ball_model), labels=("bright ball",), margin_mm=2))
    assert segment(scan, thresholding(card), CPU).volumes_ml[1] > 1


def test_a_scan_in_which_the_first_model_finds_nothing_is_refused(ball_model):
    scan, truth = phantom(7)
    without = Volume(np.where(truth.voxels, 0, scan.voxels), scan.affine, "plain.nii")
    card = staged(CARD, Crop(model=str(ball_model), labels=("bright ball",)))
    with pytest.raises(InputError, match=r"finds bright ball, and plain\.nii shows no such place"):
        segment({"ct": without}, thresholding(card), CPU)


@pytest.mark.parametrize("first", ["normalize", "resample"])
def test_each_channel_has_its_own_normalization_before_or_after_resampling(first):
    scan = phantom(3)[0]
    normalize = Normalize(channels=(Normalization("intensity_window", 0, 500), Normalization("z-score")))
    stages = sorted([normalize, TWO.resample], key=lambda stage: stage.stage != first)
    volumes = {"a": scan, "b": scan.with_voxels(scan.voxels + 2000)}
    a, b = preprocess(volumes, replace(TWO, preprocessing=tuple(stages)), stage_runner(CPU)).image
    assert np.allclose(a, (scan.voxels / 500).clip(0, 1), atol=1e-6)
    assert np.allclose(b, (scan.voxels - scan.voxels.mean()) / scan.voxels.std(), atol=1e-4)


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        (Crop(model="absent"), "There is no model"),
        (Crop(model="."), "in a circle"),
        (Mask(model="abdomen", labels=("lever",)), "abdomen has no label 'lever'"),
        (Mask(model="brain-tumor"), "brain-tumor also needs flair"),
        (Mask(model="hematoma-growth-simulated"), "previews hematoma growth"),
    ],
)
def test_a_stage_that_cannot_run_is_refused_when_the_model_loads(ball_model, tmp_path, stage, cause):
    folder = shutil.copytree(ball_model, tmp_path / "model")
    write_card(staged(read_card(folder), stage), folder)
    with pytest.raises(InputError, match=cause):
        load_model(folder)


def test_a_cascade_trains_on_crops_and_its_folder_works_alone(
    cli, ball_data, ball_model, scan_file, tmp_path
):
    shutil.copytree(ball_model, tmp_path / "coarse")
    stages = [
        {"stage": "crop", "model": "coarse", "labels": ["bright ball"], "margin_mm": 4},
        {"stage": "normalize", "channels": [{"method": "intensity_window", "low": -125, "high": 275}]},
        {"stage": "resample", "spacing_mm": [2, 2, 2]},
    ]
    model = {"preprocessing": stages, "network": {"sizes": TINY_SIZES}, "inference": {"patch_size": 16}}
    recipe = save_json({"model": model}, tmp_path / "recipe.json")
    options = ["--recipe", recipe, "--from", ball_model, "--steps", 5]
    trained = cli("train", "--data", ball_data, "--output", tmp_path / "run", *options)
    assert trained.code == 0
    assert "lies outside the crop" in trained.err  # the dim ball does
    shutil.rmtree(tmp_path / "coarse")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert json.loads((moved / "model.json").read_text())["preprocessing"][0]["model"] == "stages/1-crop"
    assert moved / "stages" / "1-crop" / "weights.safetensors" in model_files(moved)
    assert cli("segment", scan_file, "--model", moved, "--output", tmp_path / "mask.nii.gz").code == 0
    assert dice(read_volume(tmp_path / "mask.nii.gz").voxels == 1, phantom(9)[1].voxels == 1) > 0.8


def ball(radius, shape=(48, 48, 48)):
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - 23.5, axis=-1) < radius


def stripped_pair():
    """Two sequences of a folded ball on one oblique grid."""
    rng, affine = np.random.default_rng(0), np.eye(4)
    affine[:3, :3] = 2.5 * Rotation.from_euler("z", 12, degrees=True).as_matrix()
    tissue = np.digitize(ndimage.gaussian_filter(rng.normal(size=(48, 48, 48)), 1.5), (-0.05, 0.03))
    return {
        name: Volume((np.take(values, tissue) + rng.normal(0, 3, tissue.shape)) * ball(20), affine, name)
        for name, values in (("a", (20, 70, 100)), ("b", (250, 110, 20)))
    }


def finds_a_ball(radius):
    """In place of a stage's model."""
    return lambda volumes, *_: volumes["ct"].with_voxels(ball(radius).astype(np.uint8))


MASKED = replace(TWO, modality="MR", expects=replace(TWO.expects, masked=True, largest_content_ml=600))


@pytest.mark.parametrize(("shift_mm", "kinds"), [(0, []), (16, [Kind.MISALIGNED])])
def test_a_crop_neither_hides_misalignment_nor_looks_like_a_skull(ball_model, shift_mm, kinds):
    volumes, card = stripped_pair(), staged(MASKED, Crop(model=str(ball_model)))
    shift = np.eye(4)
    shift[0, 3] = shift_mm
    volumes["b"] = replace(volumes["b"], affine=shift @ volumes["b"].affine)
    scan = preprocess(volumes, card, finds_a_ball(8)).scan
    assert [each.kind for each in check_scan(scan, card, force=False).warnings][:1] == kinds


@pytest.mark.parametrize("order", AXIS_ORDERS[::29])
@pytest.mark.parametrize(("step", "kinds"), [(1, []), (-1, [Kind.MIRRORED])])
def test_register_does_not_hide_a_mirrored_channel_of_a_nearly_symmetric_body(order, step, kinds):
    rng, motion = np.random.default_rng(0), np.eye(4)
    half, own = (ndimage.gaussian_filter(rng.normal(size=(48, 48, 48)), 1.5) for _ in range(2))
    tissue = np.digitize(half + half[::-1] + 0.7 * own, (-0.05, 0.05))
    motion[:3, :3], motion[:3, 3] = Rotation.from_euler("z", 1, degrees=True).as_matrix(), (2, -1, 0)
    (a, b), noise = stripped_pair().values(), rng.normal(0, 3, (2, 48, 48, 48))
    volumes = {
        "a": reoriented(a.with_voxels((np.take((20, 70, 100), tissue) + noise[0]) * ball(20)), *order),
        "b": Volume((np.take((250, 110, 20), tissue)[::step] + noise[1]) * ball(20), motion @ b.affine),
    }
    card = staged(replace(TWO, modality="MR"), Register())
    scan = preprocess(volumes, card, None).scan
    assert [each.kind for each in check_scan(scan, card, force=False).warnings] == kinds


def test_another_tools_normalization_is_undone_before_a_crop_and_by_each_channels_own_method(ball_model):
    plain, card = stripped_pair(), staged(MASKED, Crop(model=str(ball_model), margin_mm=5))
    standardized = {name: replace(each, voxels=(each.voxels - 40) / 30) for name, each in plain.items()}
    first, second = (preprocess(each, card, finds_a_ball(14)).image for each in (plain, standardized))
    assert np.allclose(first, second, atol=1e-3)
    assert np.array_equal(first[0] == 0, first[1] == 0)

    mixed = Normalize(channels=(Normalization("z-score"), Normalization("intensity_window", -2, 8)))
    image = preprocess(standardized, replace(MASKED, preprocessing=(MASKED.resample, mixed)), None).image
    assert image[1, 0, 0, 0] == pytest.approx((2 - 40 / 30) / 10)


def test_with_an_roi_the_first_model_still_sees_the_whole_scan(ball_model):
    card = staged(replace(CARD, largest_extent_mm=30), Crop(model=str(ball_model), labels=("bright ball",)))
    region = np.diag([10.0, 10, 10, 1])
    region[0, 3] = -10  # around the dim ball, so it shows none of the bright one
    result = segment({"ct": phantom(7)[0]}, thresholding(card), CPU, options=SegmentOptions(region=region))
    assert result.volumes_ml[1] == 0


def test_the_channel_of_a_stage_is_never_spared_or_replaced_by_another(ball_model):
    card = staged(replace(TWO, spares_a_channel=True), Mask(model=str(ball_model), channel="b"))
    assert spared_channels(card) == ["a"]
    with pytest.raises(InputError, match="to mask the scan"):
        preprocess({"a": stripped_pair()["a"]}, card, finds_a_ball(8))


def test_a_stage_without_a_channel_takes_the_first_that_is_given_and_not_blank(ball_model):
    card, (a, b) = (
        staged(replace(TWO, spares_a_channel=True), Mask(model=str(ball_model))),
        stripped_pair().values(),
    )
    assert spared_channels(card) == ["a", "b"]
    for volumes in ({"b": b}, {"a": a.with_voxels(0 * a.voxels), "b": b}):
        scan = preprocess(volumes, card, lambda given, *_: b.with_voxels(given["ct"].voxels != 0)).scan
        assert np.array_equal(scan.steps[0].mask, b.voxels != 0)


def test_with_every_channel_the_mask_keeps_what_is_found_in_any(ball_model):
    a, b = stripped_pair().values()
    is_left = (np.arange(len(a.voxels)) < len(a.voxels) // 2)[:, None, None]
    volumes = {"a": a.with_voxels(a.voxels * is_left), "b": b.with_voxels(b.voxels * ~is_left)}
    for every_channel, expected in ((False, volumes["a"].voxels != 0), (True, a.voxels != 0)):
        card = staged(TWO, Mask(model=str(ball_model), every_channel=every_channel))
        scan = preprocess(volumes, card, lambda given, *_: a.with_voxels(given["ct"].voxels != 0)).scan
        assert np.array_equal(scan.steps[0].mask, expected)


@pytest.mark.parametrize("solid", [False, True])
def test_only_a_solid_label_has_its_cavity_filled(solid):
    scan, truth = phantom(7)
    cavity = ndimage.binary_erosion(truth.voxels == 1, iterations=2)
    card = replace(CARD, labels=(replace(CARD.labels[0], solid=solid), CARD.labels[1]))
    drawn = segment({"ct": scan.with_voxels(scan.voxels * ~cavity)}, thresholding(card), CPU).labels.voxels
    assert cavity.any()
    assert np.array_equal(drawn == 1, (truth.voxels == 1) & (solid | ~cavity))


@pytest.mark.parametrize("solid", [False, True])
def test_only_a_solid_label_loses_a_piece_that_lies_near_it(solid):
    scan, truth = phantom(7)
    piece = np.zeros(truth.voxels.shape, bool)
    piece[*np.argwhere(truth.voxels == 1)[0] - (3, 0, 0)] = True
    card = replace(CARD, labels=(replace(CARD.labels[0], single=True, solid=solid), CARD.labels[1]))
    given = scan.with_voxels(np.where(piece, 250, scan.voxels))
    drawn = segment({"ct": given}, thresholding(card), CPU).labels.voxels
    assert np.array_equal(drawn == 1, (truth.voxels == 1) | (piece & (not solid)))


@pytest.fixture
def cascade(ball_model, tmp_path):
    folder, model = tmp_path / "cascade", load_model(ball_model)
    stage = Crop(model=str(ball_model), labels=("bright ball",), margin_mm=30, channel="ct")
    save_model(replace(model, card=staged(model.card, stage)), folder)
    return folder


def test_a_case_in_which_the_first_model_finds_nothing_scores_0(cli, ball_data, cascade, tmp_path):
    data, (scan, truth) = shutil.copytree(ball_data, tmp_path / "data"), phantom(3)
    save(scan.with_voxels(np.where(truth.voxels, 0, scan.voxels)), data / "imagesTr" / "case3.nii.gz")
    result = cli("evaluate", "--model", cascade, "--data", data, "--output", tmp_path / "scores")
    assert "scored as an empty mask" in result.err
    assert json.loads((tmp_path / "scores" / "metrics.json").read_text())["targets"]["dim ball"]["dice"] == 0


def test_fine_tuning_keeps_a_stage_whose_channel_the_data_names_otherwise(ball_data, cascade):
    dataset, source = find_dataset(ball_data), load_model(cascade).card
    facts = list(survey([dataset], SILENT).values())
    plan = Plan(replace(CARD, channels=(Channel("portal", "Portal phase"),)))
    assert for_fine_tuning(plan, source, facts).model.preprocessing[0].labels == ("bright ball",)

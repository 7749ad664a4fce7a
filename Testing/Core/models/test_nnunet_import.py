"""Imported nnU-Net models against its method, written out with scipy. `make test-peers` runs the real one."""

import json
import math
import os
import pickle
import shutil
import zipfile
from itertools import combinations, product

import numpy as np
import pytest
import torch
from scipy import ndimage
from Support import nnunets, phantoms
from Support.nnunets import TINY, lowest_dice, plans, to_old_form, write_results

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.channels import channel_named
from ShuffleMixerCore.models.nnunet import results

RESIDUAL = {key: value for key, value in TINY.items() if key != "n_conv_per_stage"} | {
    "n_blocks_per_stage": [1, 2, 1]
}
REGIONS = {"background": 0, "whole": [1, 2, 3], "core": [2, 3], "rim": 3, "ignore": 4}
FOLDER = "Dataset007_Balls/nnUNetTrainer__nnUNetPlans__3d_fullres"


def resampled(array, shape, spacings, order):
    thick = next((np.argmax(each) for each in spacings if max(each) > 3 * min(each)), None)
    within = [
        size if axis == thick else new
        for axis, (size, new) in enumerate(zip(array.shape, shape, strict=True))
    ]
    for target, spline in ((within, order), (shape, 0)):
        zoomed = ndimage.zoom(
            array, np.divide(target, array.shape), order=spline, mode="nearest", grid_mode=True
        )
        array = zoomed.clip(array.min(), array.max())
    return array


def normalized(values, scheme, mask):
    match scheme:
        case "CTNormalization":
            return (values.clip(-200, 240) - 60) / 140
        case "ZScoreNormalization":
            return (values - values[mask].mean()) / values[mask].std() * mask
    return (values - values.min()) / np.ptp(values)


def blended(image, networks, patch, mirror_axes):
    gaps = np.maximum(np.subtract(patch, image.shape[1:]), 0)
    padded = torch.from_numpy(np.pad(image, [(0, 0), *((gap // 2, gap - gap // 2) for gap in gaps)])).float()
    peak = np.zeros(patch)
    peak[tuple(edge // 2 for edge in patch)] = 1
    weights = torch.from_numpy(ndimage.gaussian_filter(peak, np.divide(patch, 8), mode="constant"))
    sums, totals = (
        torch.zeros(networks[0].outputs, *padded.shape[1:]).double(),
        torch.zeros(padded.shape[1:]).double(),
    )
    starts = [
        np.linspace(0, size - edge, math.ceil((size - edge) / (edge / 2)) + 1).round().astype(int)
        for size, edge in zip(padded.shape[1:], patch, strict=True)
    ]
    flips = [[axis + 2 for axis in each] for count in range(4) for each in combinations(mirror_axes, count)]
    for corner, network, flip in product(product(*starts), networks, flips):
        box = tuple(slice(start, start + edge) for start, edge in zip(corner, patch, strict=True))
        sums[:, *box] += weights * network(padded[None, :, *box].flip(flip)).flip(flip)[0]
        totals[box] += weights
    inside = [slice(gap // 2, gap // 2 + size) for gap, size in zip(gaps, image.shape[1:], strict=True)]
    return (sums / totals)[:, *inside].numpy()


def nnunets_mask(scans, plans, networks, mirror_axes=(), painted=()):
    settings, order = plans["configurations"]["3d_fullres"], plans["transpose_forward"]
    arrays = np.stack([scan.voxels.T.transpose(order) for scan in scans]).astype(float)
    spacing, target = scans[0].spacing[::-1][order], np.array(settings["spacing"])
    filled = ndimage.binary_fill_holes(arrays.any(axis=0))
    (box,) = ndimage.find_objects(filled.astype(int))
    mask = filled[box] | (not settings["use_mask_for_norm"][0])
    shape = np.round(spacing / target * mask.shape).astype(int)
    channels = map(normalized, arrays[:, *box], settings["normalization_schemes"], [mask] * len(scans))
    image = np.stack([resampled(each, shape, (spacing, target), 3) for each in channels])
    logits = blended(image, networks, settings["patch_size"], mirror_axes)
    logits = np.stack([resampled(each, mask.shape, (target, spacing), 1) for each in logits])
    labels = np.zeros(filled.shape, np.uint8)
    labels[box] = 0 if painted else logits.argmax(axis=0)
    for output, value in enumerate(painted):
        labels[box][logits[output] > 0] = value
    return labels.transpose(np.argsort(order)).T


def masked_scan(seed, spacing=(2.1, 1.7, 2.3), storage=((0, 1, 2), (True, True, False))):
    scan = phantoms.phantom(seed, (24, 28, 15), spacing)[0]
    voxels = np.where(scan.voxels > -500, scan.voxels + 90, 0)
    voxels[:2], voxels[..., -1], voxels[11:13, 13:15, 5:7] = 0, 0, 0
    return phantoms.reoriented(scan.with_voxels(voxels), *storage)


@pytest.fixture
def mask_by(cli, tmp_path):
    def segment(model, scans, *options):
        paths = [phantoms.save(scan, tmp_path / f"scan_{n:04}.nii") for n, scan in enumerate(scans)]
        result = cli(
            "segment",
            *paths,
            "--model",
            model,
            "--device",
            "cpu",
            "--force",
            "--output",
            tmp_path / "mask.nii",
            *options,
        )
        assert result.code == 0, result.err
        return read_volume(tmp_path / "mask.nii").voxels, result.err

    return segment


@pytest.fixture
def imported(cli, tmp_path):
    def run(source, *options):
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        result = cli("import-nnunet", source, "--output", tmp_path / "model", *options)
        assert result.code == 0, result.err
        return tmp_path / "model"

    return run


@pytest.mark.parametrize("order", phantoms.AXIS_ORDERS[3::9], ids=str)
def test_any_storage_and_transposition_gives_nnunets_mask_however_the_scan_is_stored(
    imported, mask_by, tmp_path, order
):
    seed = phantoms.AXIS_ORDERS.index(order)
    rng = np.random.default_rng(seed)
    own = plans(rng.uniform(2.2, 3.4, 3), transpose=rng.permutation(3).tolist())
    networks = write_results(tmp_path / FOLDER, own, mirror_axes=(seed % 3,))
    plain = phantoms.phantom(seed, (22, 20, 16), rng.uniform(1.8, 2.8, 3))[0]
    stored = phantoms.reoriented(plain, *order)
    theirs = nnunets_mask([stored], own, networks, (seed % 3,))
    model = imported(tmp_path / FOLDER, "--example", phantoms.save(stored, tmp_path / "example.nii"))
    ours, warnings = mask_by(model, [plain])
    assert lowest_dice(ours, Orientation.of(stored.affine).to_ras(theirs)) >= 0.99
    assert "own order" not in warnings


@pytest.mark.parametrize(
    ("changes", "entries", "spacing"),
    [
        ({"sizes": RESIDUAL}, {"folds": (0, 3)}, (2.1, 1.7, 2.3)),
        (
            {},
            {"labels": [f"label {n}" for n in range(11)], "folds": (0, 1), "mirror_axes": (0, 2)},
            (2.1, 1.7, 2.3),
        ),
        ({"spacing": (5, 2, 2.5)}, {}, (2.1, 1.7, 7.1)),
        ({"spacing": (7.5, 2, 2.3)}, {}, (2.1, 1.7, 4.1)),
        ({"schemes": ["ZScoreNormalization"]}, {"channels": ["T2"]}, (2.1, 1.7, 2.3)),
        (
            {
                "schemes": ["ZScoreNormalization", "RescaleTo01Normalization", "CTNormalization"],
                "masked": True,
            },
            {"channels": ["T1", "PET", "CT"], "labels": REGIONS, "regions_class_order": [1, 2, 3]},
            (2.1, 1.7, 2.3),
        ),
    ],
    ids=[
        "residual ensemble",
        "more classes than features",
        "thick scan",
        "thick model",
        "z-score",
        "regions",
    ],
)
def test_each_kind_of_model_gives_nnunets_mask(imported, mask_by, tmp_path, changes, entries, spacing):
    own = plans(**changes)
    networks = write_results(tmp_path / FOLDER, own, **entries)
    scans = [masked_scan(seed, spacing) for seed in range(len(entries.get("channels", "1")))]
    theirs = nnunets_mask(
        scans, own, networks, entries.get("mirror_axes", ()), entries.get("regions_class_order", ())
    )
    for form in (own, to_old_form(own)):
        phantoms.save_json(form, tmp_path / FOLDER / "plans.json")
        assert lowest_dice(mask_by(imported(tmp_path / FOLDER, "--axes", "lps"), scans)[0], theirs) >= 0.99
    assert lowest_dice(mask_by(imported(tmp_path / FOLDER, "--axes", "RAS"), scans)[0], theirs) < 0.9


def test_without_known_axes_it_keeps_each_files_order_and_says_so_everywhere(cli, mask_by, tmp_path):
    own, scan = plans(transpose=[1, 2, 0]), masked_scan(0, storage=((2, 0, 1), (False, True, False)))
    networks = write_results(tmp_path / FOLDER, own)
    result = cli("import-nnunet", tmp_path, "--output", model := tmp_path / "model")
    ours, warnings = mask_by(model, [scan])
    assert lowest_dice(ours, nnunets_mask([scan], own, networks)) >= 0.99
    assert "own axis order" in result.err
    assert "own axis order" in read_card(model).provenance.limits
    assert "own order, SLA" in warnings


def test_a_reader_that_reorients_overrules_a_given_code(imported, tmp_path):
    write_results(tmp_path / FOLDER, plans(reader="NibabelIOWithReorient"))
    assert read_card(imported(tmp_path / FOLDER, "--axes", "LPS")).resample.axes == "RAS"


def test_names_become_channels_labels_and_totals(imported, tmp_path):
    own = plans(schemes=["ZScoreNormalization"] * 2)
    write_results(tmp_path / "a", own, REGIONS, ["T1Gd", "FLAIR"], regions_class_order=[1, 2, 3])
    card = read_card(imported(tmp_path / "a"))
    assert ([each.name for each in card.channels], card.modality) == (["t1ce", "flair"], "MR")
    assert [label.name for label in card.labels] == ["whole without core", "core without rim", "rim"]
    assert {each.name: each.values for each in card.totals} == {"whole": (1, 2, 3), "core": (2, 3)}
    write_results(tmp_path / "b", plans(), ["Kidney_L", "kidney_right", "odd"])
    card = read_card(imported(tmp_path / "b"))
    assert [(label.partner, bool(label.terminology)) for label in card.labels] == [
        (2, True),
        (1, True),
        (None, False),
    ]
    assert card.expects.structure("Kidney_L").side == "left"


def test_the_source_may_be_any_level_or_a_zip_and_folds_can_be_chosen(imported, tmp_path):
    top = tmp_path / "nnUNet_results"
    write_results(top / FOLDER, plans(), folds=(0, 2, "all"))
    write_results(top / FOLDER.replace("fullres", "lowres"), plans(), folds=("all",))
    archive = shutil.make_archive(tmp_path / "export", "zip", top)

    def folds(*arguments):
        return read_card(imported(*arguments)).provenance.trained_on.partition("fold ")[2]

    assert {folds(source) for source in (top, (top / FOLDER).parent, top / FOLDER, archive)} == {"0, 2."}
    assert folds(top / FOLDER / "fold_2") == folds(archive, "--folds", 2) == "2."
    assert folds(top, "--folds", "all") == folds(archive, "--configuration", "3d_lowres") == "all."


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def change_plans(**changes):
    return lambda folder: phantoms.save_json(plans(**changes), folder / "plans.json")


def change_checkpoint(change):
    return lambda folder: change(folder / "fold_0" / "checkpoint_final.pth")


def change_layer(old, new):
    return lambda folder: (folder / "plans.json").write_text(json.dumps(plans()).replace(old, new))


def with_weights(change):
    return change_checkpoint(
        lambda path: nnunets.save_checkpoint(change(nnunets.Network(plans(), 3).weights), path)
    )


FAULTS = {
    "is 2D": change_plans(patch_size=(16, 16)),
    "cascade": change_plans(previous_stage="3d_lowres"),
    "custom network": change_layer("PlainConvUNet", "Mamba"),
    "BatchNorm3d in place of": change_layer("instancenorm.InstanceNorm3d", "BatchNorm3d"),
    "custom normalization": change_plans(schemes=["Mine"]),
    "custom resampling": change_plans(resampling_fn_data="resample_torch_fornnunet"),
    "custom preprocessor": change_plans(preprocessor_name="Mine"),
    "Tiff3DIO": change_plans(reader="Tiff3DIO"),
    "in a circle": change_plans(inherits_from="3d_fullres"),
    "multiple of": change_plans(patch_size=(7, 16, 12)),
    "lacks the entry": change_layer('"spacing"', '"other"'),
    "must be a number": change_plans(spacing=("a", 1, 1)),
    "holds no plans.json": lambda folder: (folder / "plans.json").unlink(),
    "dataset.json": lambda folder: (folder / "dataset.json").unlink(),
    "holds no weights": lambda folder: shutil.rmtree(folder / "fold_0"),
    "is damaged": change_checkpoint(lambda path: path.write_bytes(path.read_bytes()[:2000])),
    "tensors alone": change_checkpoint(lambda path: torch.save({"network_weights": Hostile()}, path)),
    "is not a PyTorch file": change_checkpoint(lambda path: path.write_bytes(pickle.dumps(Hostile()))),
    "it lacks 'network_weights'": change_checkpoint(lambda path: torch.save({"state_dict": {}}, path)),
    "does not hold the network": with_weights(lambda own: own | {"mamba.weight": torch.ones(1)}),
    "not numbers": with_weights(lambda own: {name: tensor * math.nan for name, tensor in own.items()}),
}


@pytest.fixture
def refusal(cli, tmp_path, monkeypatch):
    """The error of an import that must leave nothing behind, not even among the temporary files."""
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    monkeypatch.setattr("tempfile.tempdir", str(empty))

    def run(source, *options):
        before = set(empty.iterdir())  # on Windows, pytest's files for the captured output have names
        result = cli("import-nnunet", source, "--output", empty / "out" / "model", *options)
        assert (result.code, set(empty.iterdir())) == (2, before), result.err
        assert str(empty) not in result.err
        return result.err

    return run


@pytest.mark.parametrize("cause", FAULTS)
def test_what_cannot_be_imported_is_refused_with_the_reason(refusal, tmp_path, cause):
    write_results(folder := tmp_path / "results", plans())
    FAULTS[cause](folder)
    for source in (folder, shutil.make_archive(tmp_path / "results", "zip", folder)):
        error = refusal(source)
        assert cause in error
        assert str(source) in error


def test_a_zip_that_leaves_its_folder_is_too_large_or_is_cut_off_is_refused(refusal, tmp_path, monkeypatch):
    write_results(tmp_path / FOLDER, plans())
    path = tmp_path / "a.zip"
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / FOLDER)
    with monkeypatch.context() as patch:
        patch.setattr(results, "MAX_BYTES", 1000)
        assert "the limits are" in refusal(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("../../plans.json", "{}")
    assert "leads outside" in refusal(path)
    path.write_bytes(path.read_bytes()[:500])
    assert "cut off" in refusal(path)


def test_mistakes_in_the_call_are_explained_and_an_existing_folder_is_kept(cli, refusal, tmp_path):
    write_results(folder := tmp_path / FOLDER, plans())
    assert "not an axis code" in refusal(folder, "--axes", "RRS")
    assert "among the folds 0" in refusal(folder, "--folds", 4)
    assert "no configuration 2d" in refusal(folder, "--configuration", "2d")
    assert "There is no" in refusal(tmp_path / "absent")
    assert "exists already" in cli("import-nnunet", folder, "--output", folder).err
    assert (folder / "plans.json").is_file()


def test_an_example_that_cannot_be_a_training_scan_is_refused(refusal, imported, tmp_path):
    write_results(folder := tmp_path / FOLDER, plans())
    phantoms.save_json({"spacings": [[1, 1, 1], [2.3, 1.7, 2.1]]}, folder / "dataset_fingerprint.json")
    turned = masked_scan(0, storage=((2, 0, 1), (False, False, False)))
    assert "none has voxels of" in refusal(folder, "--example", phantoms.save(turned, tmp_path / "a.nii"))
    assert "were .nii.gz" in refusal(folder, "--example", phantoms.save(masked_scan(0), tmp_path / "a.nrrd"))
    model = imported(folder, "--example", phantoms.save(masked_scan(0), tmp_path / "a.nii"))
    assert read_card(model).resample.axes == "LPS"


def test_no_channel_modality_or_region_is_taken_for_what_it_is_not(imported, tmp_path):
    own, labels = plans(schemes=["CTNormalization"] * 2), {"background": 0, "A": [1, 2], "B": [2, 3]}
    write_results(tmp_path / "a", own, labels, ["FLAIR", "T2*"], regions_class_order=[1, 3])
    card = read_card(imported(tmp_path / "a"))
    assert [channel_named(card.channels, name) for name in ("a_T2w", "a_T2star")] == [None, "t2star"]
    assert [region.name for region in card.regions] == ["B"]
    pet = {"mean": 4, "std": 3, "percentile_00_5": 0.5, "percentile_99_5": 20}
    own["foreground_intensity_properties_per_channel"]["1"] = pet
    write_results(tmp_path / "b", own, channels=["CT", "CT"])
    assert read_card(imported(tmp_path / "b")).modality == "other"


def test_an_unfinished_fold_and_a_folder_that_is_not_imported_yet_are_named(cli, scan_file, tmp_path):
    write_results(folder := tmp_path / FOLDER, plans())
    (folder / "fold_1").mkdir()
    assert "fold_1" in cli("import-nnunet", folder, "--output", tmp_path / "model").err
    assert "import-nnunet" in cli("segment", scan_file, "--model", folder, "--output", tmp_path / "a.nii").err

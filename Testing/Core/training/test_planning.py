"""The spacing, the patch size and the split that a plan chooses, and what it warns of."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from Support.cards import changed
from Support.phantoms import AXIS_ORDERS, CARD, decathlon, phantom, reoriented, save, save_json

from ShuffleMixerCore.imaging.resampling import resample_labels
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.networks.attention import WindowAttention
from ShuffleMixerCore.networks.build import build_network
from ShuffleMixerCore.preprocessing.grid import Grid
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.training.data.components import measure_components
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.splitting import split_cases
from ShuffleMixerCore.training.data.survey import survey
from ShuffleMixerCore.training.planning import automatic as planning


def lesions(diameter, seed=0, count=4):
    """A label map at 1 mm with `count` cubed separate balls, each placed differently on the grid."""
    rng, voxels = np.random.default_rng(seed), np.zeros((20 * count,) * 3, np.uint8)
    places = np.moveaxis(np.indices((20, 20, 20)), 0, -1)
    for corner in np.ndindex(count, count, count):
        ball = np.linalg.norm(places - rng.uniform(6, 13, 3), axis=-1) <= diameter / 2
        voxels[tuple(slice(20 * n, 20 * n + 20) for n in corner)] = ball
    return Volume(voxels, np.eye(4))


def really_lost(labels, spacing):
    grid = Grid.of(labels, changed(CARD, spacing_mm=tuple(spacing)))
    kept = resample_labels(labels.voxels, grid.to_model, [1])
    return ndimage.label(labels.voxels, np.ones((3, 3, 3)))[1] - ndimage.label(kept, np.ones((3, 3, 3)))[1]


def ct_data(folder, maps):
    for index, labels in enumerate(maps):
        voxels = np.random.default_rng(index).normal(30, 10, labels.voxels.shape) + 100 * labels.voxels
        voxels[:4] = -1000
        save(replace(labels, voxels=voxels.astype(np.int16)), folder / "images" / f"c{index}.nii")
        save(labels, folder / "labels" / f"c{index}.nii")
    return folder


@pytest.fixture
def small_budget(monkeypatch):
    """Makes a scan of 80 mm as large for the plan as a whole abdomen is."""
    monkeypatch.setattr(planning, "_PATCHES_PER_CASE", 0.05)


@pytest.mark.parametrize("diameter", [2.5, 3, 5, 8])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (1.5, 1.5, 1.5), (2.9, 2.9, 2.9), (1, 1, 6), (5, 5, 5)])
def test_the_estimate_of_lost_components_agrees_with_resampling(diameter, spacing):
    labels = lesions(diameter)
    pieces = measure_components(labels)[1]
    assert len(pieces) == 64
    assert pieces.lost_at(np.array(spacing)) == pytest.approx(really_lost(labels, spacing), abs=16)


@pytest.mark.parametrize("order", AXIS_ORDERS[::7])
def test_a_thin_sheet_is_lost_only_across_its_plane_however_it_is_stored(order):
    voxels = np.zeros((30, 30, 30), np.uint8)
    voxels[3:27, 10, 3:27] = 1
    pieces = measure_components(reoriented(Volume(voxels, np.eye(4)), *order))[1]
    assert [pieces.lost_at(np.array(spacing)) for spacing in ((4, 1, 4), (1, 4, 1))] == [0, 1]


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize("beside", [None, 1, 2])
def test_the_spacing_keeps_small_lesions_also_beside_a_large_one_or_an_organ(plan_for, tmp_path, beside):
    small = [lesions(3, seed) for seed in range(3)]
    maps = [replace(labels, voxels=labels.voxels.copy()) for labels in small]
    for labels in maps if beside else ():
        labels.voxels[5:35, 5:35, 5:35] = beside
    planned = plan_for(ct_data(tmp_path, maps))
    assert 1 < planned.card.spacing_mm[0] < 2
    assert really_lost(small[0], planned.card.spacing_mm) <= 1
    assert planned.warnings == []


@pytest.mark.usefixtures("small_budget")
def test_specks_and_crumbs_of_an_organ_do_not_hold_the_spacing_back(plan_for, tmp_path):
    voxels = np.zeros((80, 80, 80), np.uint8)
    voxels[10:40, 10:40, 10:40] = voxels[45:47, 20:22, 20:22] = voxels[70, 70, 70] = 1
    planned = plan_for(ct_data(tmp_path, [Volume(voxels, np.eye(4))] * 2))
    assert (min(planned.card.spacing_mm) > 3, planned.warnings) == (True, [])


@pytest.mark.parametrize("origin", ["recipe", "start_from"])
def test_a_given_spacing_that_erases_lesions_is_warned_of_with_one_that_keeps_them(
    plan_for, tmp_path, origin
):
    given = {"recipe": save_json({"model": {"spacing_mm": [3, 3, 3]}}, tmp_path / "r.json")}
    given["start_from"] = "abdomen"
    planned = plan_for(ct_data(tmp_path, [lesions(3), lesions(3, 1)]), **{origin: given[origin]})
    told = re.search(r"about (\d+) of the 64 pieces.*spacing_mm of ([\d.]+) x", " ".join(planned.warnings))
    assert int(told[1]) > 40
    assert really_lost(lesions(3), [float(told[2])] * 3) <= 1


@pytest.mark.parametrize("spacing", [(2, 2, 6), (1, 1, 10), (6, 1, 1)])
def test_thick_slices_are_not_upsampled(plan_for, tmp_path, spacing):
    shape = tuple(round(60 / length) for length in spacing)
    for index in range(2):
        for volume, folder in zip(phantom(index, shape, spacing), ("images", "labels"), strict=True):
            save(volume, tmp_path / folder / f"{index}.nii")
    planned = plan_for(tmp_path)
    assert (planned.card.spacing_mm, planned.card.patch_size, planned.warnings) == (spacing, (32, 32, 32), [])


def test_a_gpu_plan_chooses_only_patch_sizes_with_attention_at_every_stage(ball_data, monkeypatch):
    dataset = find_dataset(ball_data)
    case, chosen = survey([dataset], SILENT)["case0"], {}
    monkeypatch.setattr(planning, "_capacity", lambda *_: (128, 2 * 128**3))
    for edge in range(20, 150, 4):
        facts = [replace(case, extent=case.spacing * edge)]
        card = planning.derive_plan(dataset, facts, choose_device("cpu"), "shuffle-mixer").model
        chosen[card.patch_size[0]] = card.network.sizes
    assert list(chosen) == [32, 48, 64, 96, 128]
    for window, sizes in chosen.items():
        layers = build_network("shuffle-mixer", sizes, 1, 2, (window,) * 3).modules()
        assert min(layer.attention_window for layer in layers if isinstance(layer, WindowAttention)) > 1


@pytest.mark.parametrize(("window", "remedy"), [(80, "64 or 96"), (16, "32 or 48")])
def test_a_recipe_may_ask_for_a_patch_size_without_attention_and_is_warned(
    plan_for, ball_data, tmp_path, window, remedy
):
    recipe = save_json({"model": {"window": window}, "optimization": {"batch": 1}}, tmp_path / "r.json")
    planned = plan_for(ball_data, recipe=recipe)
    assert planned.card.patch_size == (window,) * 3
    assert ["no attention" in warning and remedy in warning for warning in planned.warnings] == [True]


@pytest.mark.parametrize(
    ("erased", "cases", "told"),
    [
        ((), (), None),
        ((1, 4), (0, 1, 2, 3), "4 of 8 label maps are empty"),
        ((1, 4), (7,), "1 of 8 label maps are empty"),
        ((4,), (0, 1), "Only 2 of 4 labeled training cases have 'dim ball'"),
        ((4,), (4, 5, 6, 7), "Only 4 of 8 labeled cases have 'dim ball'"),
        ((4,), (0,), None),
    ],
)
def test_label_maps_that_are_empty_or_often_lack_a_label_are_warned_of(
    plan_for, tmp_path, erased, cases, told
):
    decathlon(tmp_path, *((6, 2) if len(erased) == 2 else (4, 4)))
    for index in cases:
        truth = phantom(index)[1]
        truth.voxels[np.isin(truth.voxels, erased)] = 0
        save(truth, tmp_path / "labelsTr" / f"case{index}.nii.gz")
    assert [told in warning for warning in plan_for(tmp_path).warnings] == ([True] if told else [])


@pytest.mark.parametrize(
    "header", ["patient,visit", "patient,case", "Patient ID,case", "PatientID,visit", "MRN,id", "subject,age"]
)
def test_all_cases_of_a_patient_fall_into_one_split(tmp_path, header):
    rows = [f"{'Pp'[n % 2]}-{n // 3},c{n},i{n}.nii,l{n}.nii" for n in range(30)]
    (tmp_path / "cases.csv").write_text("\n".join([f"{header},image,label", *rows]))
    dataset = find_dataset(tmp_path / "cases.csv")
    number = {case.name: int(case.label.stem[1:]) for case in dataset.cases}
    training, validation = ([number[name] // 3 for name in names] for names in split_cases(dataset))
    assert (len(training), len(validation), len(set(validation))) == (24, 6, 2)


def test_one_case_per_patient_keeps_the_names_and_the_split_that_it_has_without_patients(tmp_path):
    found = []
    for title in ("patient", "case"):
        rows = [f"P{n},i{n}.nii,l{n}.nii" for n in range(12)]
        (tmp_path / "cases.csv").write_text("\n".join([f"{title},image,label", *rows]))
        found.append(split_cases(find_dataset(tmp_path / "cases.csv")))
    assert found[0] == found[1]


@pytest.mark.parametrize("splits", [("train", "val"), ("", "val"), ("train", "test"), ("val", "test")])
def test_a_patient_in_two_splits_is_refused(plan_for, tmp_path, splits):
    rows = [f"c{n},7,imagesTr/case{n}.nii.gz,labelsTr/case{n}.nii.gz,{s}" for n, s in enumerate(splits)]
    (decathlon(tmp_path) / "cases.csv").write_text("\n".join(["case,patient,image,label,split", *rows]))
    with pytest.raises(InputError, match="c0 and c1 are one patient's"):
        plan_for(tmp_path / "cases.csv")


def test_a_patient_in_the_tables_of_two_split_folders_is_a_fault(tmp_path):
    for split in ("train", "validation"):
        (tmp_path / split).mkdir()
        (tmp_path / split / "cases.csv").write_text(f"case,patient,image,label\n{split},7,a.nii,b.nii")
    assert ["one patient's" in fault for fault in find_dataset(tmp_path).faults] == [True]

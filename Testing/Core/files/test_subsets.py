"""A model with `needs_one_of` takes any subset that holds one of those, however it is given."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import nibabel
import numpy as np
import pytest
from Support.dicoms import slices, store, textured
from Support.phantoms import CARD, save, save_json

from ShuffleMixerCore.files.cases import take_inventory
from ShuffleMixerCore.files.inputs import NO_HINTS, Hints, bind_inputs
from ShuffleMixerCore.files.source import read_sources
from ShuffleMixerCore.models.channels import MR_SEQUENCES
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT

TUMOR = replace(CARD, channels=MR_SEQUENCES, spares_a_channel=True, needs_one_of=("flair", "t1ce"))
SCANNED = {"t1": "T1 AX", "t1ce": "T1 AX POST GAD", "t2": "T2 AX", "flair": "FLAIR AX"}
SUBSETS = [subset for count in range(1, 5) for subset in combinations(SCANNED, count)]
OTHERS = ["DWI", "ep2d_diff_3scan_trace_ADC", "Ax SWI", "3-Plane Localizer", "T2 GRE", "T2*", "T1 POST SUB"]
UNCLEAR = ["series7", "T1 pre post", "t2_tirm_tra", "PD T2", "MR"]
SCAN = textured(0)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(*stems):
    return [str(save(SCAN, Path("case", f"{stem.replace('*', ' star')}.nii"))) for stem in stems]


def series(*descriptions):
    for number, description in enumerate(descriptions, 1):
        store(slices(SCAN, number, description), Path("case", str(number)))


def bind(*inputs, card=TUMOR, **hints):
    progress, warnings = SILENT.recording()
    return bind_inputs(inputs, card, Hints(**hints), progress), " ".join(warnings)


def given_as(way, subset):
    names = [SCANNED[name] for name in subset]
    if way == "dicom":
        series(*names)
        return ["case"], {}
    if way == "4d":
        nibabel.save(nibabel.Nifti1Image(np.stack([SCAN.voxels] * len(subset), -1), SCAN.affine), "a.nii")
        return ["a.nii"], {"channels": subset}
    if way == "pairs":
        return [f"{name}={path}" for name, path in zip(subset, files(*"abcd"), strict=False)], {}
    if way == "numbered":
        return files(*(f"a_000{list(SCANNED).index(name)}" for name in subset)), {"channels": tuple(SCANNED)}
    paths = files(*names)
    return (["case"] if way == "folder" else paths), {}


@pytest.mark.parametrize("way", ["folder", "loose", "pairs", "numbered", "4d", "dicom"])
@pytest.mark.parametrize("subset", SUBSETS, ids="+".join)
def test_a_subset_binds_if_it_holds_a_needed_sequence(way, subset):
    inputs, hints = given_as(way, subset)
    if not {"flair", "t1ce"} & set(subset):
        with pytest.raises(InputError, match="needs flair or t1ce"):
            bind(*inputs, **hints)
        return
    sources, warnings = bind(*inputs, **hints)
    assert (tuple(read_sources(sources)), warnings) == (subset, "")
    if way in ("folder", "loose", "dicom"):
        assert all(SCANNED[name] in source.describe() for name, source in sources.items())


@pytest.mark.parametrize("way", ["folder", "loose", "dicom"])
def test_an_exams_other_images_are_named_and_do_not_block_it(way):
    paths = (series if way == "dicom" else files)("FLAIR AX", "T1 AX", *OTHERS)
    sources, warnings = bind(*(paths if way == "loose" else ["case"]))
    assert list(sources) == ["t1", "flair"]
    assert all(name in warnings for name in ("DWI", "ADC", "SWI", "GRE", "SUB"))


@pytest.mark.parametrize("write", [files, series])
@pytest.mark.parametrize("name", UNCLEAR)
def test_what_could_be_a_missing_sequence_is_never_dropped(write, name):
    write("FLAIR AX", "DWI", name)
    with pytest.raises(InputError, match=f"cannot tell what is in [^.]*{name}"):
        bind("case")


def test_a_word_of_the_cases_name_does_not_make_a_leftover_another_image():
    files("ADC_007_flair", "ADC_007_series7")
    with pytest.raises(InputError, match="series7"):
        bind("case")


def test_a_card_that_only_spares_a_channel_takes_no_leftover_and_no_smaller_subset():
    card, paths = replace(TUMOR, needs_one_of=()), files("t1", "t1ce", "flair", "DWI")
    for inputs in (["case"], paths[1:3]):
        with pytest.raises(InputError, match="Found no"):
            bind(*inputs, card=card)


def test_choosing_settles_an_unclear_series():
    series("FLAIR AX", "MR", "MR")
    sources, warnings = bind("case", series=("flair=1", "t1ce=3"))
    assert {name: source.series.key for name, source in sources.items()} == {"t1ce": "3", "flair": "1"}
    assert "DICOM series 2" in warnings


def test_a_pair_settles_an_unclear_or_a_second_file():
    _, second, unclear, _ = files("flair", "flair_2", "series7", "t1")
    sources, warnings = bind("case", f"t1ce={unclear}", f"flair={second}")
    assert [source.path.stem for source in sources.values()] == ["t1", "series7", "flair_2"]
    assert "flair.nii" in warnings


def test_neither_an_earlier_result_nor_a_data_sets_description_disturbs_one_sequence():
    (flair,) = files("anna_flair")
    save(SCAN.with_voxels((SCAN.voxels > 100).astype(np.uint8)), Path("case", "tumor.nii.gz"))
    save_json({"modality": dict(enumerate(SCANNED))}, Path("dataset.json"))
    for given in ("case", flair):
        sources, warnings = bind(given)
        assert (list(read_sources(sources)), warnings) == (["flair"], "")


@pytest.mark.parametrize(
    "cases",
    [
        {"anna": ["anna_t1", "anna_flair"], "bob": ["bob_flair"], "eve": ["eve_T1 POST", "eve_T2 AX"]},
        {"anna": ["anna_t1_se_2020_3", "anna_t2_flair_2020_5"]},
        {"anna": ["T1CE_anna"], "bob": ["FLAIR_bob"]},
        {"001": ["T1CE_001"], "002": ["FLAIR_002"]},
        {"study_anna": ["study_T1CE_anna"], "study_bob": ["study_FLAIR_bob"]},
    ],
)
def test_a_batch_keeps_small_cases_apart_and_passes_over_other_images(cases):
    files("anna_DWI", *(stem for stems in cases.values() for stem in stems))
    inventory = take_inventory(Path("case"), TUMOR, NO_HINTS, lambda _: False, SILENT)
    found = {case.name: [each.path.stem for each in case.bind(SILENT).values()] for case in inventory.cases}
    assert found == cases
    assert [entry.name for entry in inventory.passed_over] == ["anna_DWI.nii"]


def test_every_real_exam_binds(real_data):
    for folder in (real_data / "glioma-as-scanned", *real_data.glob("glioma-with-skull/*/*")):
        sources, warnings = bind(str(folder))
        scans = {file for file in folder.iterdir() if "_seg" not in file.name}
        assert ({source.path for source in sources.values()}, warnings) == (scans, "")

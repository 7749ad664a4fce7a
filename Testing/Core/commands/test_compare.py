import json
import shutil
from dataclasses import replace

import numpy as np
import pypdfium2
import pytest
from Support.dicoms import slices, store
from Support.heads import made_up_head
from Support.phantoms import phantom, save

from ShuffleMixerCore.imaging.grids import cropped
from ShuffleMixerCore.models.card import Label
from ShuffleMixerCore.models.library import CATALOG, find_model
from ShuffleMixerCore.models.noise import (
    NOISE_FILE,
    Noise,
    StructureNoise,
    model_sha256,
    read_noise,
    write_noise,
)

(PRIOR, PRIOR_LABELS), (CURRENT, CURRENT_LABELS) = phantom(1), phantom(2)


@pytest.fixture
def run(cli, tmp_path):
    """The files default to two phantoms, in a folder that is named after the patient."""
    folder, output = tmp_path / "Doe Jane", tmp_path / "out"
    defaults = {
        "prior": PRIOR,
        "prior_labels": PRIOR_LABELS,
        "current": CURRENT,
        "current_labels": CURRENT_LABELS,
    }

    def run(*options, **given):
        for name, each in (defaults | given).items():
            if each is not None:
                path = save(each, folder / f"{name}.nii.gz") if hasattr(each, "voxels") else each
                options += (f"--{name.replace('_', '-')}", path)
        result = cli("compare", "--output", output, *options)
        if result.code == 0:
            result.json = json.loads((output / "comparison.json").read_bytes())
            pages = pypdfium2.PdfDocument((output / "comparison.pdf").read_bytes())
            result.text = " ".join(
                word for page in pages for word in page.get_textpage().get_text_range().split()
            )
        return result

    return run


def dicom(scan, folder, **attributes):
    return store(slices(scan, **attributes), folder)


def test_a_bleed_is_compared_lesion_by_lesion(cli, tmp_path):
    moved = {"spacing": (2, 2, 4), "degrees": (5, 0, -8), "shift": (3, 2, -4), "seed": 1}
    prior, current = made_up_head(spacing=(2, 2, 4)), made_up_head(radii=(17, 22, 15), **moved)
    second = made_up_head(center=(-30, -30, 10), radii=(8, 8, 8), **moved).mask.voxels
    labels = (prior.mask, current.mask.with_voxels(current.mask.voxels | second))
    command = ["compare", "--output", tmp_path / "out"]
    for date, head, mask in zip(("prior", "current"), (prior, current), labels, strict=True):
        command += [f"--{date}", save(head.ct, tmp_path / f"{date}.nii.gz"), f"--{date}-labels"]
        command += [save(mask, tmp_path / f"{date}.seg.nrrd", [Label(1, "hematoma", (200, 0, 0))])]
    done = cli(*command)
    assert done.code == 0, done.err
    (bleed,) = json.loads((tmp_path / "out" / "comparison.json").read_bytes())["structures"]
    before, after = (np.count_nonzero(each.voxels) * each.voxel_ml for each in labels)
    assert (bleed["name"], [each["status"] for each in bleed["lesions"]]) == ("hematoma", ["matched", "new"])
    figures = [bleed[key] for key in ("prior_ml", "current_ml", "change_percent")]
    assert figures == pytest.approx([before, after, 100 * (after / before - 1)])
    page = pypdfium2.PdfDocument((tmp_path / "out" / "comparison.pdf").read_bytes())[0]
    for text in (done.out, page.get_textpage().get_text_range()):
        assert "Passes +6 mL: yes" in text
        assert "1 matched, 1 new" in text
    pixels = np.array(page.render().to_pil()).astype(int)
    is_orange = (
        (pixels[..., 0] > 150)
        & (pixels[..., 0] - pixels[..., 2] > 90)
        & (pixels[..., 0] - pixels[..., 1] > 60)
    )
    assert is_orange[200:, 400:].sum() > 300  # in the third column of pictures


def test_a_pair_that_does_not_register_gets_volumes_the_reason_and_no_patient(run):
    result = run(current=cropped(CURRENT, np.s_[0:26, 0:24, 0:12]))
    assert [(each["lesions"], each["cut_in"]) for each in result.json["structures"]] == [
        ([], ["current"])
    ] * 2
    assert result.json["prior_to_current"] is None
    for text in (result.out, result.text, result.json["not_registered"]):
        assert "Only whole heads are registered" in text
    for text in (result.err, result.text, str(result.json)):
        assert "The current scan cuts label 1, label 4" in text
        assert "Doe" not in text


def test_a_value_that_is_named_as_a_bleed_gets_its_verdict(run):
    bleed, other = run("--name", "1=hematoma").json["structures"]
    assert (bleed["name"], bleed["expansion"]["passes_6_ml"]) == ("hematoma", False)
    assert (other["name"], other["expansion"]) == ("label 4", None)


def test_different_patients_are_refused_unless_overruled(run, tmp_path):
    scans = {
        "prior": dicom(PRIOR, tmp_path / "a"),
        "current": dicom(CURRENT, tmp_path / "b", PatientID="X99"),
    }
    refused = run(**scans)
    assert (refused.code, (tmp_path / "out").exists()) == (2, False)
    assert "different patients" in refused.err
    assert "X99" not in refused.err
    assert "differs in the patient's ID" in run("--same-patient", **scans).text


def test_dates_in_the_wrong_order_are_warned_of_and_only_named_on_request(run, tmp_path):
    first, second = (
        dicom(PRIOR, tmp_path / "a", StudyDate="20240301"),
        dicom(CURRENT, tmp_path / "b", StudyDate="20240311"),
    )
    right = run(prior=first, current=second)
    assert (right.json["interval_days"], right.json["warnings"]) == (10, [])
    assert not any(word in right.text + str(right.json) for word in ("Doe", "MRN", "2024-03", "202403"))
    wrong = run("--patient", prior=second, current=first)
    assert all("wrong order" in text for text in (wrong.err, wrong.text))
    assert wrong.json["prior"]["patient"]["study_date"] == "2024-03-11"
    assert "Doe, Jane" in wrong.text


@pytest.fixture
def model(ball_model, tmp_path):
    model = shutil.copytree(ball_model, tmp_path / "model")
    figures = {
        "bright ball": StructureNoise(90, 90, 9, (1, 3)),
        "dim ball": StructureNoise(0.01, 0.01, 9, (1, 3)),
    }
    write_noise(Noise(model_sha256=model_sha256(model), measured_on="balls", structures=figures), model)
    return model


def test_a_model_segments_both_and_its_noise_holds_only_for_its_own_results(run, model):
    result = run("--model", model, prior_labels=None, current_labels=None)
    bright, dim = result.json["structures"]
    assert bright["prior_ml"] == pytest.approx((PRIOR_LABELS.voxels == 1).sum() * 0.008, rel=0.3)
    assert (bright["within_noise"], dim["within_noise"]) == (True, False)
    assert "±90.0% within noise" in result.text
    mixed = run("--model", model, current_labels=None).json["structures"][0]
    assert (mixed["name"], mixed["noise_percent"]) == ("bright ball", None)


@pytest.fixture
def segmented(cli, model, tmp_path):
    def segment(scan, name, *options):
        path = tmp_path / f"{name}.seg.nrrd"
        done = cli(
            "segment", save(scan, tmp_path / "scan.nii.gz"), "--model", model, "--output", path, *options
        )
        assert done.code == 0, done.err
        return path

    return segment


def test_a_models_own_files_get_its_noise_if_it_ran_as_that_was_measured(run, model, segmented):
    def noise(**labels):
        return run("--model", model, **labels).json["structures"][0]["noise_percent"]

    prior = segmented(PRIOR, "prior")
    assert noise(prior_labels=prior, current_labels=segmented(CURRENT, "current")) == 90
    assert noise(prior_labels=prior, current_labels=None) == 90
    assert noise(prior_labels=prior, current_labels=segmented(CURRENT, "fast", "--quality", "fast")) is None


def test_a_file_of_an_earlier_version_of_the_model_gets_a_warning_and_no_noise(run, model, segmented):
    prior, noise = segmented(PRIOR, "prior"), read_noise(model)
    card = json.loads((model / "model.json").read_bytes())
    (model / "model.json").write_text(json.dumps(card | {"min_component_ml": 0.02}))
    write_noise(replace(noise, model_sha256=model_sha256(model)), model)
    result = run("--model", model, prior_labels=prior, current_labels=None)
    assert result.json["structures"][0]["noise_percent"] is None
    assert "Two versions of the model" in result.text


@pytest.mark.parametrize("file", ["weights.safetensors", "stages/2-crop/weights.safetensors", "model.json"])
def test_noise_is_dropped_once_the_model_or_a_stage_has_changed(tmp_path, file):
    model = shutil.copytree(find_model("hippocampi"), tmp_path / "model")
    card = json.loads((model / "model.json").read_bytes())
    (model / "model.json").write_text(json.dumps(card | {"title": "Reworded"}))
    assert read_noise(model)
    if file == "model.json":
        (model / file).write_text(json.dumps(card | {"min_component_ml": 0.5}))
    else:
        (model / file).write_bytes((model / file).read_bytes()[:-1] + b"?")
    assert read_noise(model) is None


@pytest.mark.parametrize("name", [path.parent.name for path in CATALOG.glob(f"*/{NOISE_FILE}")])
def test_the_noise_of_a_built_in_model_is_of_its_present_weights(name):
    assert read_noise(CATALOG / name), f"Run Benchmarks/noise.py {name}"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"current_labels": None}, "Give --current-labels FILE, or --model"),
        ({"prior": "missing.nii.gz"}, "missing.nii.gz"),
        ({"prior_labels": replace(PRIOR_LABELS, affine=PRIOR.affine + np.eye(4, k=3) * 500)}, "miss"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(run, tmp_path, given, message):
    result = run(**given)
    assert (result.code, (tmp_path / "out").exists()) == (2, False)
    assert message in result.err


def test_an_earlier_comparison_stays_whole_if_the_pdf_fails(run, tmp_path, monkeypatch):
    run()
    earlier = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("fpdf.FPDF.output", full_disk)
    result = run(current_labels=PRIOR_LABELS)
    assert (result.code, f"{tmp_path / 'out' / 'comparison.pdf'}: No space left" in result.err) == (2, True)
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == earlier

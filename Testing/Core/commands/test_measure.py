import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
import slicerio
from Support.batches import contents, table
from Support.dicoms import shifted, slices, store
from Support.phantoms import phantom, save

from ShuffleMixerCore.commands.demo import example_scan
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.models.card import Label

SCAN, LABELS = phantom(9)
ML = {value: np.count_nonzero(LABELS.voxels == value) * 0.008 for value in (1, 4)}


@pytest.fixture
def labels(tmp_path):
    return save(LABELS, tmp_path / "labels.nii.gz")


@pytest.fixture
def measured(cli, scan_file, tmp_path):
    """The JSON, with its structures by name."""

    def run(labels, *options, scan=scan_file):
        result = cli("measure", scan, "--labels", labels, "--output", tmp_path / "m.json", *options)
        assert result.code == 0, result.err
        data = json.loads((tmp_path / "m.json").read_bytes())
        return data | {"structures": {each["name"]: each for each in data["structures"]}}

    return run


def test_a_plain_label_map_is_measured_without_torch(scan_file, labels, tmp_path, root):
    script = (
        "import sys, ShuffleMixerCore.commands.cli as cli; sys.exit(cli.main() or 'torch' in sys.modules)"
    )
    outputs = [tmp_path / "new" / name for name in ("a.json", "a.CSV", "a.pdf")]
    command = [sys.executable, "-c", script, "measure", scan_file, "--labels", labels, "--output", *outputs]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    bright, dim = json.loads(outputs[0].read_bytes())["structures"]
    assert (bright["name"], bright["mean_intensity"], dim["mean_intensity"]) == ("label 1", 250, 110)
    for each in (bright, *bright["lesions"]):
        assert each["volume_ml"] == pytest.approx(ML[1])
        assert 13 < each["perpendicular_diameter_mm"] <= each["longest_diameter_mm"] < 19
    assert [float(row["volume_ml"]) for row in table(tmp_path / "new", "a.CSV")] == pytest.approx(
        [*ML.values()]
    )


def test_a_model_names_the_labels_and_adds_its_totals(measured, labels):
    whole = measured(labels, "--model", "brain-tumor")["structures"]["whole tumor"]
    assert (whole["kind"], whole["edited"], whole["confidence"]) == ("lesion", None, None)
    assert [each["volume_ml"] for each in whole["lesions"]] == pytest.approx(
        sorted(ML.values(), reverse=True)
    )
    assert (
        "Not among the labels of the model hippocampi: label 4."
        in measured(labels, "--model", "hippocampi")["warnings"]
    )


def test_any_segment_can_be_called_a_lesion(measured, labels):
    assert [each["kind"] for each in measured(labels, "--lesion", "4")["structures"].values()] == [
        "unknown",
        "lesion",
    ]


def test_the_values_of_a_label_map_can_be_named(cli, measured, scan_file, labels):
    found = measured(labels, "--name", "4=a=b", "--name", "1=tumor", "--name", "9=none", "--lesion", "4")
    assert [(name, each["kind"], each["volume_ml"]) for name, each in found["structures"].items()] == [
        ("tumor", "lesion", pytest.approx(ML[1])),
        ("a=b", "lesion", pytest.approx(ML[4])),
    ]
    for wrong in ("liver", "liver=1", "1="):
        result = cli("measure", scan_file, "--labels", labels, "--name", wrong)
        assert (result.code, "such as 1=hematoma" in result.err) == (2, True)


def test_the_layers_that_slicer_saved_are_measured_each_in_full(measured):
    path = example_scan().with_name("SegmentationOverlapping.seg.nrrd")
    saved, found = slicerio.read_segmentation(str(path)), measured(path, scan=example_scan())["structures"]
    scan = read_volume(example_scan())
    assert {each["layer"] for each in saved["segments"]} == {0, 1}
    for each in saved["segments"]:
        inside = saved["voxels"][each["layer"]] == each["labelValue"]
        assert found[each["name"]]["volume_ml"] == pytest.approx(inside.sum() * scan.voxel_ml)
        assert found[each["name"]]["mean_intensity"] == pytest.approx(scan.voxels[inside].mean())


def test_our_seg_nrrd_keeps_the_confidence_of_what_was_not_edited(
    cli, measured, ball_model, scan_file, tmp_path
):
    path, report = tmp_path / "a.seg.nrrd", tmp_path / "run.json"
    assert cli("segment", scan_file, "--model", ball_model, "--output", path, "--report", report).code == 0
    confidence = json.loads(report.read_bytes())["confidence"]

    def states(*options):
        return [
            (each["edited"], each["confidence"]) for each in measured(path, *options)["structures"].values()
        ]

    assert states() == states("--model", ball_model) == [(False, value) for value in confidence.values()]
    saved = slicerio.read_segmentation(str(path))
    saved["voxels"][2, 2, 2] = 4
    slicerio.write_segmentation(str(path), saved)
    assert states() == [(False, confidence["bright ball"]), (True, None)]
    bright, dim = (
        line for line in cli("measure", scan_file, "--labels", path).out.splitlines() if "ball" in line
    )
    assert (f"confidence {confidence['bright ball']:.2f}" in bright, "confidence" in dim) == (True, False)
    result = cli("measure", scan_file, "--labels", path, "--model", "abdomen")
    assert (result.code, "was made by the model balls" in result.err) == (2, True)


def test_names_stay_text_and_equal_ones_are_told_apart(measured, tmp_path):
    voxels = LABELS.voxels.copy()
    voxels[5, 5, 5], voxels[7, 5, 5] = 2, 3
    names = ["=1+1", "007", "007", '肝, "a"']
    segments = [Label(value, name, (9, 9, 9)) for value, name in enumerate(names, 1)]
    path = save(LABELS.with_voxels(voxels), tmp_path / "a.seg.nrrd", segments)
    assert list(measured(path, "--output", tmp_path / "m.csv")["structures"]) == [
        "=1+1",
        "007",
        "007 (2)",
        names[3],
    ]
    assert [row["name"] for row in table(tmp_path, "m.csv")] == ["'=1+1", "'007", "'007 (2)", names[3]]


@pytest.mark.parametrize(("asked", "zipped"), [(False, False), (False, True), (True, False)])
def test_the_patient_is_named_only_when_asked_for(cli, tmp_path, asked, zipped):
    every = slices(SCAN, PatientBirthDate="19700102", SeriesDescription="Doe follow-up")
    folder = store(every[:3] + every[4:], tmp_path / "Jane Doe", prefix="Doe_")
    (folder / "Doe_77.dcm").write_bytes(b"")
    if zipped:
        folder = shutil.make_archive(tmp_path / "Doe", "zip", tmp_path, folder.name)
    outputs = [tmp_path / name for name in ("a.json", "a.csv", "a.pdf")]
    labels = save(LABELS, tmp_path / "Doe.nii.gz")
    result = cli("measure", folder, "--labels", labels, "--output", *outputs, *["--patient"] * asked)
    assert result.code == 0
    with pypdfium2.PdfDocument(outputs[2]) as pdf:
        page = pdf[0].get_textpage().get_text_bounded()
    for text in (outputs[0].read_text("utf-8"), outputs[1].read_text("utf-8"), page):
        assert "may be incomplete" in text
        assert [word in text for word in ("Doe", "MRN4711", "1970-01-02")] == [asked] * 3


@pytest.mark.parametrize(
    ("volume", "options", "cause"),
    [
        (shifted(LABELS, 40), (), "miss"),
        (LABELS.with_voxels(LABELS.voxels * 0), (), "is empty"),
        (LABELS.with_voxels(LABELS.voxels / 3), (), "fractions"),
        (SCAN.with_voxels(SCAN.voxels + 1000), (), "looks like a scan"),
        (LABELS, ("b.txt",), "Cannot tell the format"),
        (LABELS, ("b.dcm",), ".seg.dcm, .sr.dcm"),
        (LABELS, ("b.sr.dcm",), "the scan is not DICOM"),
        (LABELS, ("scan.nii.gz/b.pdf",), "Cannot write"),
        (LABELS, ("none/../a.json",), "named for two outputs"),
        (LABELS, ("--lesion", "liver"), "has no segment 'liver'"),
        (LABELS, ("--series", "2"), "has no series"),
        (LABELS, ("--model", "hematoma-growth-simulated"), "previews hematoma growth"),
    ],
)
def test_a_mistake_is_told_in_one_line_and_nothing_is_written(
    cli, scan_file, tmp_path, monkeypatch, volume, options, cause
):
    monkeypatch.chdir(tmp_path)
    labels, before = save(volume, tmp_path / "labels.nii.gz"), contents(tmp_path)
    result = cli("measure", scan_file, "--labels", labels, "--output", "a.json", *options)
    assert (result.code, result.err.count("\n"), cause in result.err) == (2, 1, True), result.err
    assert contents(tmp_path) == before


def test_the_labels_and_a_slice_are_never_replaced(cli, labels, tmp_path):
    folder, seg = store(slices(SCAN), tmp_path / "ct"), tmp_path / "a.seg.dcm"
    assert cli("measure", folder, "--labels", labels, "--output", seg).code == 0
    other = (store(slices(SCAN), tmp_path / "other") / "IM0").rename(tmp_path / "slice.seg.dcm")
    before = contents(tmp_path)
    assert all(
        "would be lost" in cli("measure", folder, "--labels", seg, "--output", path).err
        for path in (seg, other)
    )
    assert contents(tmp_path) == before


def test_if_a_viewer_holds_one_file_the_others_stay_as_they_were(
    cli, scan_file, labels, tmp_path, monkeypatch
):
    for name in ("a.pdf", "a.json"):
        (tmp_path / name).write_text("earlier")
    before, rename = contents(tmp_path), Path.replace

    def held(source, target):
        if tmp_path / "a.json" in (source, target):
            raise PermissionError(13, "It is in use")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", held)
    result = cli(
        "measure",
        scan_file,
        "--labels",
        labels,
        "--output",
        *(tmp_path / f"a.{x}" for x in ("pdf", "csv", "json")),
    )
    assert (result.code, f"Cannot write {tmp_path / 'a.json'}: It is in use" in result.err) == (2, True)
    assert contents(tmp_path) == before
    assert not list(tmp_path.glob(".*"))


def test_a_batch_measures_new_earlier_and_corrected_results(run, tmp_path):
    fresh, plain = run("--measure", output=tmp_path / "fresh").rows, run().rows
    assert "bright ball cut" not in plain["'007"]
    assert all(float(row["bright ball mean (HU)"]) == pytest.approx(250, abs=25) for row in fresh.values())
    assert list(fresh["'007"])[: len(plain["'007"])] == list(plain["'007"])
    result = read_volume(tmp_path / "out" / "007.nii.gz")
    corrected = np.zeros_like(result.voxels)
    corrected[:10, 5, 5] = 1
    save(result.with_voxels(corrected), tmp_path / "out" / "007.nii.gz")
    assert run("--measure").statuses == ["skipped"] * 2
    rows, heading = {row["case"]: row for row in table(tmp_path / "out")}, "bright ball longest diameter (mm)"
    assert rows["Müller, A"][heading] == fresh["Müller, A"][heading]
    assert [rows["'007"][each] for each in (heading, "bright ball (mL)", "bright ball cut")] == [
        "20",
        "0.08",
        "yes",
    ]

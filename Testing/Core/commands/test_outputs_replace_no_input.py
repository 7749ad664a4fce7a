"""However an output's path is spelled, it never replaces a scan or a model."""

import os
import shutil

import pytest
from Support.batches import contents
from Support.dicoms import slices, store
from Support.phantoms import phantom, save
from Support.windows import link_or_skip


def as_is(file):
    return file


def through_a_missing_folder(file):
    return file.parent.parent / "none" / ".." / file.parent.name / file.name


def through_a_linked_folder(file):
    link_or_skip(file.parent.parent / "link", file.parent)
    return file.parent.parent / "link" / file.name


def relative(file):
    return os.path.relpath(file)


@pytest.mark.parametrize("spelled", [as_is, through_a_missing_folder, through_a_linked_folder, relative])
@pytest.mark.parametrize(
    ("scan", "option", "target"),
    [
        ("scans/a.nii.gz", "--output", "scans/a.nii.gz"),
        ("scans", "--uncertainty", "scans/a.nii.gz"),
        ("scans/a.nii.gz", "--report", "scans/dataset.json"),
        ("scans/a.nii.gz", "--report", "model/model.json"),
        ("scans/a.nii.gz", "--report", "model/run.json"),
        ("dicom", "--output", "dicom/slice.dcm"),
        ("dicom", "--output", "other/slice.dcm"),
    ],
)
def test_an_output_that_would_replace_an_input_is_refused(
    cli, ball_model, tmp_path, monkeypatch, spelled, scan, option, target
):
    monkeypatch.chdir(tmp_path.parent)  # no relative path leads to another drive
    shutil.copytree(ball_model, tmp_path / "model")
    save(phantom()[0], tmp_path / "scans/a.nii.gz")
    (tmp_path / "scans/dataset.json").write_text("{}")
    for name in ("dicom", "other"):
        store(slices(phantom()[0]), tmp_path / name)
        min((tmp_path / name).iterdir()).rename(tmp_path / name / "slice.dcm")
    outputs = {"--output": tmp_path / "labels.nii.gz", option: spelled(tmp_path / target)}
    before = contents(tmp_path)
    options = [word for pair in outputs.items() for word in pair]
    result = cli("segment", tmp_path / scan, "--model", tmp_path / "model", *options)
    assert (result.code, "would be lost" in result.err, contents(tmp_path)) == (2, True, before)

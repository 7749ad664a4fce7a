import errno
import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from Support.phantoms import dice, phantom, save

from ShuffleMixerCore.commands.cli import main
from ShuffleMixerCore.files.reading import read_volume


@pytest.mark.parametrize(
    ("given", "written"), [(".nii.gz", ".seg.nrrd"), (".nrrd", ".nii.gz"), (".mha", ".nii.gz")]
)
def test_segment_writes_the_cards_values_on_the_inputs_grid(cli, ball_model, tmp_path, given, written):
    scan, truth = phantom(9, (50, 40, 15), (1.0, 1.2, 2.5))
    output = tmp_path / "new földer" / f"mask{written}"
    result = cli(
        "segment", save(scan, tmp_path / f"Müller 1{given}"), "--model", ball_model, "--output", output
    )
    labels = read_volume(output)
    assert (result.code, labels.shares_grid(scan), set(np.unique(labels.voxels))) == (0, True, {0, 1, 4})
    assert dice(labels.voxels == 4, truth.voxels == 4) > 0.85
    assert f"{(labels.voxels == 4).sum() * 0.003:.1f} mL" in result.out


@pytest.fixture
def bad_files(tmp_path, scan_file, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan, _ = phantom()
    for ending in (".nii.gz", ".nrrd", ".mha"):
        whole = save(scan, tmp_path / f"cut{ending}").read_bytes()
        (tmp_path / f"cut{ending}").write_bytes(whole[: len(whole) // 2])
        (tmp_path / f"text{ending}").write_text("not an image\n" * 50)
        sitk.WriteImage(sitk.Image(9, 9, sitk.sitkInt16), tmp_path / f"flat{ending}")
    sitk.WriteImage(sitk.Image(9, 9, 1, sitk.sitkInt16), tmp_path / "slice.nrrd")
    save(replace(scan, voxels=np.where(scan.voxels > 200, np.nan, scan.voxels)), tmp_path / "nan.nii")
    save(replace(scan, voxels=scan.voxels + 1024), tmp_path / "mr.nii")
    save(replace(scan, affine=scan.affine * (1000, 1000, 1000, 1)), tmp_path / "microns.nii")
    save(
        replace(scan, voxels=np.where(scan.voxels < -500, -2000, scan.voxels + 1024)), tmp_path / "stored.nii"
    )
    save(replace(scan, voxels=scan.voxels / 300), tmp_path / "scaled.nii")
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "empty.nii.gz").mkdir()
    return sorted(tmp_path.rglob("*"))


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("absent.nii.gz", "no file or folder absent.nii.gz"),
        ("ct=absent.nii.gz", "Cannot open absent.nii.gz"),
        *(
            (f"{name}{ending}", f"{name}{ending} is cut off")
            for name in ("cut", "text")
            for ending in (".nii.gz", ".nrrd", ".mha")
        ),
        *(
            (name, f"{name} is a single 2D image")
            for name in ("flat.nii.gz", "flat.nrrd", "flat.mha", "slice.nrrd")
        ),
        ("notes.txt", "notes.txt is not a volume"),
        ("empty.nii.gz", "empty.nii.gz holds no"),
        ("nan.nii", "nan.nii has voxels that are NaN"),
        ("mr.nii", "mr.nii shows no air or fat"),
        ("stored.nii", "stored.nii shows no air or fat"),
        ("scaled.nii", "scaled.nii shows no air or fat"),
        ("scan.nii.gz --model hippocampus", "scan.nii.gz looks like a CT"),
        ("microns.nii", "microns.nii measures"),
        ("scan.nii.gz mr.nii", "2 were given"),
        ("scan.nii.gz --model brain-tumor", "Found no t1, t1ce, t2, flair in scan.nii.gz"),
        ("t1=mr.nii t1ce=mr.nii t2=mr.nii flair=mr.nii --model brain-tumor", "the same voxels"),
        ("scan.nii.gz --model liver", "no model 'liver'"),
        ("scan.nii.gz --model .", "has no model.json"),
        ("scan.nii.gz --device gpu", "no device 'gpu'"),
        ("scan.nii.gz --quality high", "invalid choice"),
        ("scan.nii.gz --output mask.png", "format of mask.png"),
        ("scan.nii.gz --output notes.txt/mask.nii.gz", f"Cannot write notes.txt{os.sep}mask.nii.gz"),
        ("scan.nii.gz --output empty.nii.gz", "it is a folder"),
        (f"scan.nii.gz --output {'x' * 300}.nii.gz", "Cannot write"),
        ("scan.nii.gz --output ./scan.nii.gz", "also an input"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, ball_model, bad_files, tmp_path, arguments, told):
    result = cli("segment", "--model", ball_model, "--output", "out/mask.nii.gz", *arguments.split())
    assert result.code == 2
    assert [told in line for line in result.err.splitlines()] == [True], result.err
    assert sorted(tmp_path.rglob("*")) == bad_files


@pytest.mark.usefixtures("bad_files")
def test_force_turns_a_refusal_into_a_warning(cli, ball_model, tmp_path):
    result = cli("segment", "mr.nii", "--model", ball_model, "--output", "mask.nii.gz", "--force")
    assert (result.code, (tmp_path / "mask.nii.gz").exists()) == (0, True)
    assert "Warning: mr.nii shows no air or fat" in result.err


def test_an_empty_result_is_written_with_a_warning(cli, ball_model, tmp_path):
    scan, _ = phantom()
    air = save(replace(scan, voxels=np.full_like(scan.voxels, -1000)), tmp_path / "air.nii")
    result = cli("segment", air, "--model", ball_model, "--output", tmp_path / "mask.seg.nrrd")
    assert "found nothing" in result.err
    assert not read_volume(tmp_path / "mask.seg.nrrd").voxels.any()


@pytest.mark.parametrize(("argument", "shown"), [("models", "Research use only"), ("--help", "segment")])
def test_listing_needs_no_installed_package(root, argument, shown):
    command = [sys.executable, "-S", "-m", "ShuffleMixerCore", argument]  # -S hides site-packages
    assert shown in subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("command", "unbuffered"),
    [("models", ""), ("models", "1"), ("doctor", ""), ("doctor", "1"), ("--help", ""), ("--version", "")],
)
def test_a_reader_that_stops_early_gets_no_traceback(root, command, unbuffered):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as closed:
        result = subprocess.run(
            [sys.executable, "-m", "ShuffleMixerCore", command],
            cwd=root,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=closed,
            stderr=subprocess.PIPE,
        )
    assert (result.returncode, result.stderr) == (1, b"")


def test_on_windows_an_invalid_argument_is_no_closed_pipe_while_the_reader_is_there(monkeypatch):
    def fail(_options):
        monkeypatch.setattr(sys, "platform", "win32")
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("ShuffleMixerCore.commands.models.run", fail)
    with pytest.raises(OSError, match="Invalid argument"):
        main(["models"])


def test_each_listed_card_has_its_text_in_one_column(cli):
    for card in (block for block in cli("models").out.strip().split("\n\n") if "\n==" not in block):
        assert len({re.match(r"  .*?  +", line).end() for line in card.splitlines()[1:]}) == 1


def test_a_name_that_the_terminal_cannot_show_does_no_harm(root, ball_model, scan_file, tmp_path):
    options = [scan_file, "--model", ball_model, "--output", tmp_path / "肝.nii.gz"]
    command, environment = (
        [sys.executable, "-m", "ShuffleMixerCore", "segment"],
        os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    result = subprocess.run([*command, *options], cwd=root, env=environment, capture_output=True, check=True)
    assert b"\\u809d.nii.gz" in result.stdout


def test_a_model_that_only_knows_crops_refuses_a_whole_head(cli, tmp_path):
    scan, _ = phantom(spacing=(8.0, 8.0, 8.0))
    head = save(replace(scan, voxels=scan.voxels + 1000), tmp_path / "head.nii")
    result = cli("segment", head, "--model", "hippocampus", "--output", tmp_path / "mask.nii.gz")
    assert result.code == 2
    assert "208 mm long" in result.err

"""A Python with only what Slicer 5.10 bundles, and then what the panel installs. It needs a package index.

PyTorch alone is linked in from the tests' own environment, to spare gigabytes.
"""

import os
import subprocess

import pydicom
import pytest
import slicer
from Host.dicom import Database
from Host.growth_user import addBleed, addHead
from ShuffleMixerSegLib.Logic import ShuffleMixerSegLogic
from ShuffleMixerSegLib.Worker import Packages
from ShuffleMixerSegLib.Worker.Place import PACKAGE_ROOT
from Support import dicoms
from Support.environments import BUNDLED, Environment
from Support.heads import made_up_head
from Support.phantoms import CARD, phantom, save, tiny_recipe

from ShuffleMixerCore.runtime.packages import worker_folder
from ShuffleMixerCore.segmentation.outputs import RESULT_ENDINGS

REPORTS = ("r.pdf", "r.csv", "r.json", "r.seg.dcm", "r.sr.dcm")
OF_SLICER = {name: BUNDLED["5.10"][name] for name in ("numpy", "scipy", "simpleitk")} | {"pydicom": "2.4.4"}


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    fresh = Environment(tmp_path / "Slicer 5.10")
    monkeypatch.setenv("PIP_COMPILE", "false")
    wanted = [
        *(f"{name}=={version}" for name, version in OF_SLICER.items()),
        "packaging",
        "pillow",
        "pip>=25",
    ]
    subprocess.run(
        ["PythonSlicer", "-m", "pip", "--python", fresh.python, "install", "-q", *wanted], check=True
    )
    (tmp_path / "PythonSlicer").write_text(f'#!/bin/sh\n"{fresh.python}" "$@"\nexit $?\n')
    (tmp_path / "PythonSlicer").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(Packages, "workerFolder", lambda: fresh.site / worker_folder().name)
    monkeypatch.setattr(Packages, "searchPath", lambda: [str(fresh.site)])
    monkeypatch.setattr(slicer, "dicomDatabase", Database(), raising=False)
    return fresh


@pytest.fixture
def logic():
    logic = ShuffleMixerSegLogic()
    yield logic
    logic.close()


def test_it_reports_without_torch_and_with_it_trains_from_dicom_segments_and_writes_every_format(
    fresh, logic, tmp_path
):
    logic.runOn(host="never-used", agreed=True)  # measuring, comparing and exporting stay here
    logic.installPackages()
    assert not {"torch", "monai"} & fresh.installed().keys()
    head = made_up_head(spacing=(2, 2, 4))
    dates = [addBleed(head, addHead(head, name), name)[0] for name in ("before", "after")]
    assert len(logic.compare(*dates, output=tmp_path / "change").files) == 2

    for seed in range(3):
        scan, labels = phantom(seed)
        dicoms.store(dicoms.slices(scan), tmp_path / "cases" / "images" / str(seed))
        save(labels, tmp_path / "cases" / "labels" / f"{seed}.seg.nrrd", CARD.labels)
    scan = slicer.dicomDatabase.load(tmp_path / "cases" / "images" / "0", "scan")
    drawn = slicer.modules.segmentations.logic().LoadSegmentationFromFile(
        str(tmp_path / "cases" / "labels" / "0.seg.nrrd")
    )
    logic.export(drawn, [tmp_path / name for name in REPORTS], scan)
    assert [pydicom.dcmread(tmp_path / name).Modality for name in REPORTS[3:]] == ["SEG", "SR"]

    logic.runOn()
    fresh.link("torch")
    logic.installPackages()
    assert OF_SLICER.items() <= fresh.installed().items()
    options = ["--data", "cases", "--output", "model", "--recipe", tiny_recipe(tmp_path / "tiny.json")]
    script = f"{PACKAGE_ROOT}/ShuffleMixerCore/train.py"
    subprocess.run(["PythonSlicer", script, *options, "--steps", "120"], cwd=tmp_path, check=True)
    assert max(logic.segment(scan, tmp_path / "model").volumesMl.values()) > 1
    for ending in RESULT_ENDINGS:
        result = logic.batch(
            tmp_path / "cases" / "images", tmp_path / "model", tmp_path / ending[1:], ending=ending
        )
        assert (result.done, len(list((tmp_path / ending[1:]).glob(f"*{ending}")))) == (3, 3)

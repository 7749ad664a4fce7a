"""The real button, the real worker and the built-in models on real scans."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import slicer
from Host import application
from Host.application import loadVolume, waitUntil
from Host.screenshot import EXAMPLE_CT, loadExampleCt
from Host.user import Panel, addLinearTransform, addRoi, maskOf, segmentations, segmentNamed, segmentNames
from ShuffleMixerSegLib.Scene.Record import readRecord
from ShuffleMixerSegLib.Scene.Scans import localIjkToRas

from ShuffleMixerCore.models.library import find_model

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("SHUFFLEMIXER_TEST_DATA", ROOT.parent / "shared" / "data"))


@pytest.fixture(scope="module")
def panel():
    """One panel for the file, since each new worker spends seconds importing torch."""
    panel = Panel(application.openPanel(application.loadModule()))
    yield panel
    application.closePanel(panel.widget)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def upperAbdomen():
    """The example CT's lowest slices, which hold its organs and take less time."""
    scan = loadExampleCt()
    slicer.util.updateVolumeFromArray(scan, slicer.util.arrayFromVolume(scan)[:14].copy())
    return scan


def childOf(pid):
    (child,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(child)


def test_one_click_segments_a_real_ct_as_the_command_line_does(panel, tmp_path):
    scan = loadExampleCt()
    node = panel.segment()
    assert node is not None, panel.shown("status")
    table, liver = panel.table(), maskOf(node, "liver", scan)
    assert len(table) == 13
    assert 800 < float(table["liver"]) < 3000  # this patient has a large one
    assert float(table["liver"]) == pytest.approx(liver.sum() * np.prod(scan.GetSpacing()) / 1000, abs=0.06)
    assert "SCT^10200004" in segmentNamed(node, "liver").GetTerminology()
    right = {
        name: node.GetSegmentCenterRAS(node.GetSegmentation().GetSegmentIdBySegmentName(name))[0]
        for name in ("liver", "spleen")
    }
    assert right["liver"] > right["spleen"] + 80
    assert panel.shown("device").startswith(("Device: CPU", "Device: CUDA"))

    command = ["segment", EXAMPLE_CT, "--model", "abdomen", "--output", tmp_path / "cli.seg.nrrd"]
    subprocess.run([sys.executable, "-m", "ShuffleMixerCore", *command], cwd=ROOT, check=True)
    fromFile = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(tmp_path / "cli.seg.nrrd"))
    for name in ("liver", "spleen"):
        assert dice(maskOf(node, name, scan), maskOf(fromFile, name, scan)) > 0.99


@pytest.mark.scores
def test_a_scan_that_a_transform_turns_upright_is_segmented_as_it_is_shown(panel):
    scan = upperAbdomen()
    upright = maskOf(panel.logic.segment(scan, "abdomen").segmentation, "liver", scan)
    turn = addLinearTransform([[0, 0, 1, 20], [1, 0, 0, -50], [0, 1, 0, 5], [0, 0, 0, 1]])
    scan.ApplyTransform(turn.GetTransformFromParent())
    scan.SetAndObserveTransformNodeID(turn.GetID())
    result = panel.logic.segment(scan, "abdomen")
    assert dice(maskOf(result.segmentation, "liver", scan), upright) > 0.99
    assert not result.modelLoaded


@pytest.mark.scores
def test_an_roi_gives_that_part_of_the_full_result_and_the_least_certain_place_inside(panel):
    scan = upperAbdomen()
    whole = panel.logic.segment(scan, "abdomen", quality="fast").segmentation
    center = whole.GetSegmentCenterRAS(whole.GetSegmentation().GetSegmentIdBySegmentName("spleen"))
    roi = addRoi(center, (60, 200, 200))
    result = panel.logic.segment(scan, "abdomen", quality="fast", roi=roi, uncertainty=True)
    k, j, i = np.indices(slicer.util.arrayFromVolume(scan).shape)
    ras = np.stack([i, j, k, 0 * i + 1], axis=-1) @ localIjkToRas(scan)[:3].T
    inside = (np.abs(ras - center) <= (30, 100, 100)).all(axis=-1)
    spleen = maskOf(whole, "spleen", scan)
    assert (
        dice(maskOf(result.segmentation, "spleen", scan), spleen & inside)
        > 0.99
        > dice(spleen & inside, spleen)
    )
    distances = np.linalg.norm(ras - readRecord(result.segmentation).leastCertain, axis=-1)
    uncertainty = slicer.util.arrayFromVolume(result.uncertainty)
    assert (uncertainty.flat[distances.argmin()] > 50, uncertainty[~inside].max()) == (True, 0)


def test_a_ct_that_is_not_in_hounsfield_units_is_refused_until_overruled(panel):
    scan = upperAbdomen()
    slicer.util.updateVolumeFromArray(scan, slicer.util.arrayFromVolume(scan)[:6].clip(-1024) + 1024)
    assert panel.segment() is None
    assert "Hounsfield" in panel.shown("status")
    panel.press("anywayButton")
    assert panel.finish() is not None
    assert "Hounsfield" in panel.shown("warnings")


def test_a_batch_goes_on_after_a_bad_case_and_skips_what_is_done(panel, tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "bad.nrrd").write_text("no image")
    storage = slicer.vtkMRMLVolumeArchetypeStorageNode()
    storage.SetFileName(str(tmp_path / "cases" / "Müller.nrrd"))
    assert storage.WriteData(upperAbdomen())
    for counts in [(1, 0, 1), (0, 1, 1)]:
        result = panel.logic.batch(tmp_path / "cases", "abdomen", tmp_path / "masks", quality="fast")
        assert (result.done, result.skipped, result.failed) == counts
    assert "bad.nrrd" in result.table.read_text("utf-8")
    mask = str(tmp_path / "masks" / "Müller.seg.nrrd")
    assert "liver" in segmentNames(slicer.modules.segmentations.logic().LoadSegmentationFromFile(mask))


def test_cancel_stops_the_real_worker_and_a_killed_one_is_replaced(panel):
    upperAbdomen()
    panel.click()
    panel.ui.cancelButton.click()
    panel.finish()
    assert (segmentations(), panel.shown("status")) == (
        [],
        "The run was cancelled. No segments were changed.",
    )

    panel.logic.close()
    panel.click()
    launcher = panel.logic.worker._process.processId()
    waitUntil(lambda: Path(f"/proc/{launcher}/task/{launcher}/children").read_text())
    os.kill(childOf(launcher), signal.SIGKILL)
    panel.finish()
    assert "stopped unexpectedly" in panel.shown("status")
    assert "liver" in segmentNames(panel.segment())


def test_damaged_weights_are_named_in_the_panel(panel, tmp_path):
    weights = shutil.copytree(find_model("abdomen"), tmp_path / "modèle") / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    upperAbdomen()
    application.settle()
    panel.logic.getParameterNode().SetParameter("Model", str(weights.parent))
    assert panel.segment() is None
    assert str(weights) in panel.shown("status")
    assert "Traceback" not in panel.shown("status")


@pytest.mark.parametrize("missing", [None, "t1"])
@pytest.mark.scores
def test_sequences_loaded_by_name_give_a_tumor(panel, missing):
    cases = sorted((DATA / "brain-tumor" / "validation").glob("*AOZ*"))
    if not cases:
        pytest.skip(f"the BraTS validation cases are not under {DATA}; set SHUFFLEMIXER_TEST_DATA")
    for sequence in [name for name in ("flair", "t2", "t1ce", "t1") if name != missing]:
        (path,) = cases[0].glob(f"*{sequence}.nii.gz")
        scan = loadVolume(path, path.name.removesuffix(".nii.gz"))
    panel.chooseModel("brain-tumor")
    node = panel.segment()
    assert node is not None, panel.shown("status")
    tumor = np.any([maskOf(node, name, scan) for name in segmentNames(node)], axis=0)
    truth = slicer.util.arrayFromVolume(loadVolume(next(cases[0].glob("*seg.nii.gz")), "truth")) > 0
    assert dice(tumor, truth) > 0.7
    assert ("ran without T1," in panel.shown("warnings")) == bool(missing)

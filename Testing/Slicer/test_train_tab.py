"""The tab Train with the real worker, on phantoms."""

import gzip
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import qt
import slicer
from Host import application
from Host.application import settle, waitUntil
from Host.screenshot import EXAMPLE_CT
from Host.train_user import BALLS, TrainTab, addBalls, keepBalls
from Host.user import addGridTransform, addLinearTransform, addScan, draw, maskOf, segmentations, segmentNames
from Host.widgets import ctkMessageBox
from ShuffleMixerSegLib.Scene.Record import readRecord, segmentedVolumes
from Support.phantoms import phantom, save, save_json
from Support.sshd import descendants

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.runtime.errors import InputError


@pytest.fixture(scope="module")
def widget():
    widget = application.openPanel(application.loadModule())
    yield widget
    application.closePanel(widget)


@pytest.fixture
def tab(widget, tmp_path):
    return TrainTab(widget, tmp_path / "my set ü")


def test_only_what_is_ticked_is_kept_and_no_name(tab):
    assert "Segment a scan" in tab.shown("keepMissing")
    addBalls(0)
    assert (tab.offered(), tab.ui.keepButton.enabled) == (list(BALLS), False)
    assert tab.keep("dim ball") == "Kept as case-0001."
    assert tab.rows() == [["case-0001", "1", "training", "dim ball"]]
    assert ("only one patient" in tab.shown("missing"), tab.ui.trainButton.enabled) == (True, False)
    assert tab.keep(*BALLS) == "Replaced case-0001."

    _, node = addBalls(1)
    node.GetSegmentation().RemoveSegment(node.GetSegmentation().GetNthSegmentID(0))
    assert (tab.offered(), tab.ui.keepButton.enabled) == (
        ["dim ball", "bright ball (absent from this scan)"],
        False,
    )
    tab.keep(*BALLS)
    assert tab.rows()[1] == ["case-0002", "2", "scoring", "no bright ball, dim ball"]
    new = "New to this model: dim ball, bright ball. For a structure that it has, use the model's name."
    assert (tab.shown("missing"), tab.ui.trainButton.enabled) == (new, True)
    for path in (each for each in tab.folder.rglob("*") if each.is_file()):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"Doe" not in content + str(path.relative_to(tab.folder)).encode()


@pytest.mark.parametrize("warped", [False, True])
def test_transforms_are_applied_and_a_case_opens_as_it_was_shown(tab, warped):
    scan, node = addBalls(0)
    turned = [[0, -1, 0, 5], [1, 0, 0, -8], [0, 0, 1, 2], [0, 0, 0, 1]]
    transform = addGridTransform((4, 0, -6)) if warped else addLinearTransform(turned)
    for each in (scan, node):
        each.SetAndObserveTransformNodeID(transform.GetID())
    center = node.GetSegmentCenterRAS(node.GetSegmentation().GetNthSegmentID(0))
    tab.keep(*BALLS)
    slicer.mrmlScene.Clear()
    tab.select(0)
    assert tab.act("openCaseButton") == ""
    (opened,) = segmentations()
    (volume,) = segmentedVolumes(opened)
    assert (segmentNames(opened), volume.GetParentTransformNode()) == (list(BALLS), None)
    assert opened.GetSegmentCenterRAS(opened.GetSegmentation().GetNthSegmentID(0)) == pytest.approx(
        center, abs=1.1
    )
    scan, truth = phantom(0)
    inside = slicer.util.arrayFromVolume(volume)[maskOf(opened, "bright ball", volume)]
    assert inside.mean() == pytest.approx(scan.voxels[truth.voxels == 1].mean(), rel=0.01)

    corrected = maskOf(opened, "dim ball", volume)
    corrected[::2] = False
    draw(opened, "dim ball", corrected, volume)
    assert tab.act("keepButton") == "Replaced case-0001."
    (case,) = tab.logic.training.cases(tab.folder)
    assert (read_volume(tab.folder / case.labels).voxels == 2).sum() == maskOf(
        opened, "dim ball", volume
    ).sum()


@pytest.mark.parametrize("opened", [False, True])
@pytest.mark.parametrize("change", ["renamed", "emptied", "deleted"])
def test_a_tick_never_passes_from_a_segment_to_its_absence(tab, change, opened):
    scan, node = addBalls(0)
    tab.keep(*BALLS)
    if opened:
        node = tab.logic.training.open(tab.folder, "case-0001")
        (scan,) = segmentedVolumes(node)
    segments = node.GetSegmentation()
    key = segments.GetSegmentIdBySegmentName("dim ball")
    if change == "renamed":
        segments.GetSegment(key).SetName("faint ball")
    elif change == "emptied":
        draw(node, "dim ball", np.zeros_like(maskOf(node, "dim ball", scan)), scan)
    else:
        segments.RemoveSegment(key)
    assert ("dim ball (absent from this scan)" in tab.offered(), tab.ticked()) == (True, ["bright ball"])


def test_a_script_that_spells_a_segment_otherwise_does_not_call_it_absent(tab):
    tab.logic.training.keep(tab.folder, addBalls(0)[1], ["Dim_Ball"])
    (case,) = tab.logic.training.cases(tab.folder)
    assert case.checked_ml["dim ball"] > 0


def test_replacing_asks_before_it_deletes_an_outline(tab):
    addBalls(0)
    tab.keep(*BALLS)
    for answer, status, left in (
        (qt.QMessageBox.Cancel, "case-0001 stays as it was.", "bright ball, dim ball"),
        (qt.QMessageBox.Ok, "Replaced case-0001.", "dim ball"),
    ):
        ctkMessageBox._answers.append(answer)
        assert (tab.keep("dim ball"), tab.rows()[0][3]) == (status, left)
        assert "deletes its outline of bright ball." in ctkMessageBox._questions[-1]


def test_another_scan_takes_the_ticks_away_and_is_asked_about(tab):
    other, _ = addBalls(1, "other")
    addBalls(0)
    tab.keep(*BALLS)
    tab.ui.scanSelector.setCurrentNode(other)
    assert tab.ticked() == []
    ctkMessageBox._answers.append(qt.QMessageBox.Cancel)
    tab.keep(*BALLS)
    assert 'made on "Doe^Jane". Keep it as the labels of "other"' in ctkMessageBox._questions[-1]
    assert len(tab.rows()) == 1


def test_a_new_segmentation_takes_over_from_a_chosen_one(tab):
    first, _ = (addBalls(seed)[1] for seed in range(2))
    settle()
    tab.ui.segmentationSelector.setCurrentNode(first)
    assert tab.keep(*BALLS) == "Kept as case-0001."
    addBalls(2)
    assert tab.keep(*BALLS) == "Kept as case-0002."


def test_the_tab_says_beforehand_what_speaks_against_a_run(tab):
    keepBalls(tab.logic, tab.folder, 3)
    run = tab.folder / "runs" / "hippocampus-taught-1"
    split = {"training": ["case-0001", "case-0003"], "validation": ["case-0002"]}
    save_json({"budget": {"minutes": 1}, **split}, run / "run.json")
    waitUntil(lambda: tab.ui.resumeButton.enabled)
    assert tab.ui.modelSelector.currentData == "hippocampus"
    assert "New to this model: bright ball, dim ball." in tab.shown("missing")
    tab.choose("model", "brain-tumor")
    assert ("the cases are single scans" in tab.shown("missing"), tab.ui.trainButton.enabled) == (True, False)

    tab.select(1)
    ctkMessageBox._answers.append(qt.QMessageBox.Ok)
    tab.act("removeCaseButton")
    assert "hippocampus-taught-1 can then not be resumed" in ctkMessageBox._questions[-1]
    assert ("resumed without case-0002" in tab.shown("missing"), tab.ui.resumeButton.enabled) == (True, False)
    shutil.copytree(find_model("hippocampus"), run, dirs_exist_ok=True)
    assert "may have learned from case-0003" in tab.logic.training.cautions(tab.folder, run)[-1]
    assert len(tab.logic.training.cautions(tab.folder, "hippocampus")) == 1


def test_segments_that_miss_their_scan_are_refused(tab):
    _, node = addBalls(0)
    node.SetAndObserveTransformNodeID(addLinearTransform(np.eye(4) + np.eye(4, k=3) * 400).GetID())
    assert '100% of "dim ball" lies outside "Doe^Jane", so the case was not kept' in tab.keep("dim ball")
    assert tab.rows() == []


def test_cases_are_joined_removed_and_checked_for_faults(tab):
    keepBalls(tab.logic, tab.folder, 3)
    waitUntil(lambda: len(tab.rows()) == 3)
    tab.select(0, 2)
    tab.act("onePatientButton")
    assert ([row[1] for row in tab.rows()], tab.ui.casesSection.text) == (
        ["1", "2", "1"],
        "Cases: 3, of 2 patients",
    )
    (tab.folder / tab.logic.training.cases(tab.folder)[2].labels).unlink()
    tab.select(2)
    assert "case-0003: Its files are missing" in tab.shown("faults")
    ctkMessageBox._answers.append(qt.QMessageBox.Ok)
    tab.act("removeCaseButton")
    assert (len(tab.rows()), tab.shown("faults")) == (2, "")


def test_a_models_next_run_takes_the_ticks_away(panel, tmp_path):
    scan = addScan()
    node = panel.segment(scan)
    tab = TrainTab(panel.widget, tmp_path)
    assert tab.offered() == ["Liver", "Spleen", "Aorta (absent from this scan)"]
    tab.ui.checkedList.item(0).setCheckState(qt.Qt.Checked)
    settle()
    assert tab.ui.keepButton.enabled
    panel.logic.segment(scan, "organs", node)
    settle()
    assert not tab.ui.keepButton.enabled


def trainingProcess():
    """The interpreter that holds a run's lock."""

    def holdsLock(pid):
        return any(str(each.resolve()).endswith("runs/.lock") for each in Path(f"/proc/{pid}/fd").iterdir())

    return next(filter(holdsLock, descendants(os.getpid())))


def test_a_run_outlives_the_scene_is_found_after_a_crash_and_its_model_teaches_the_next(tab, tmp_path):
    training, run = tab.logic.training, tab.folder / "runs" / "new-taught-1"
    keepBalls(tab.logic, tab.folder, 3)
    job = training.startTrain(tab.folder, None, 0.6)
    waitUntil(lambda: job.stage.startswith("Training") or job.message)
    slicer.mrmlScene.Clear()
    with pytest.raises(InputError, match="A run is in progress"):
        tab.logic.runOn()
    second = TrainTab(application.openPanel(application.loadModule()), tab.folder)
    assert "A run is training on" in second.act("resumeButton", "")
    assert training.keep(tab.folder, addBalls(3)[1], ["dim ball"]) == "case-0004"
    waitUntil(lambda: (run / "log.csv").exists() or job.message)
    os.kill(trainingProcess(), signal.SIGKILL)
    job.wait()

    waitUntil(lambda: second.ui.curveLabel.visible)
    assert "new-taught-1 is unfinished, with about" in second.shown("run")
    second.act("resumeButton", "")
    assert "new-taught-1 is finished" in second.shown("run"), second.shown("status")
    assert [row[:2] for row in second.rows("scoreTable")] == [[name, "-"] for name in BALLS]
    assert ("too few to tell" in second.shown("remarks"), second.ui.resumeButton.enabled) == (True, False)
    second.press("addTaughtButton")
    assert second.tab("Segment").ui.modelSelector.findData(str(run)) >= 0
    application.closePanel(second.widget)

    weights = (run / "weights.safetensors").read_bytes()
    taught = training.train(tab.folder, run, 0.1)
    assert (read_card(taught.folder).name, (run / "weights.safetensors").read_bytes()) == (
        "new-taught-2",
        weights,
    )
    assert [row.before for row in taught.scores.rows] == pytest.approx(
        list(read_card(run).provenance.dice.values()), abs=1e-3
    )


def test_next_to_review_opens_the_most_doubtful_scan_that_is_not_kept(tab, tmp_path):
    ct = read_volume(Path(EXAMPLE_CT))
    scans = {"clear": ct.voxels[60:115, 28:102, :12], "also": ct.voxels[60:115, 28:102, 1:12]}
    scans["noisy"] = scans["clear"] + np.random.default_rng(0).normal(0, 40, scans["clear"].shape).astype(
        np.int16
    )
    for name, voxels in scans.items():
        save(Volume(voxels, ct.affine), tmp_path / "scans" / f"{name}.nii.gz")
    (tmp_path / "scans" / "broken.nii.gz").write_text("no scan")
    tab.open("review")
    tab.ui.scansEdit.text = str(tmp_path / "scans")
    status = tab.act("nextButton", "review")
    assert ("2 more to review" in status, "broken was left out" in status) == (True, True), status
    (node,) = segmentations()
    lowest = min(readRecord(node).confidence.values())
    assert f"has the confidence {lowest:.2f}" in status
    tab.keep(segmentNames(node)[0])
    rest = tab.logic.training.rank(tab.folder, tmp_path / "scans", "abdomen")
    assert {each.case for each in rest} == scans.keys() - {segmentedVolumes(node)[0].GetName()}
    assert lowest <= rest[0].confidence <= rest[1].confidence

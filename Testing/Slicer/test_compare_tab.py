"""The tab Compare with the real worker, on two made-up head CTs."""

import dataclasses
import json
import os
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
import qt
import slicer
from Host import application
from Host.application import loadVolume, settle, waitUntil
from Host.dicom import Database
from Host.growth_user import addBleed, addHead
from Host.user import (
    Panel,
    addLinearTransform,
    addScan,
    addSegmentation,
    blocks,
    draw,
    inSight,
    saveAndReopen,
    segmentations,
)
from Host.views import Layout
from ShuffleMixerSegLib.Scene.Record import readRecord, writeRecord
from Support import dicoms
from Support.heads import made_up_head

from ShuffleMixerCore.files.segment_origin import origin_tags
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.files.writing import write_labels
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.noise import model_sha256
from ShuffleMixerCore.runtime.errors import InputError

DATA = Path(os.environ.get("SHUFFLEMIXER_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))
MOVED = {"spacing": (2, 2, 4), "degrees": (5, 0, -8), "shift": (3, 2, -4), "seed": 1}
BEFORE, AFTER = made_up_head(spacing=(2, 2, 4)), made_up_head(radii=(17, 22, 15), **MOVED)
SECOND = made_up_head(center=(-30, -30, 10), radii=(8, 8, 8), **MOVED)


@pytest.fixture(scope="module")
def tab():
    """One panel for the file, since each new worker spends seconds importing torch."""
    panel = Panel(application.openPanel(application.loadModule()))
    yield panel.tab("Compare")
    application.closePanel(panel.widget)


def addDates():
    """The bleed has grown, and there is a second one. Returns the scans and their segmentations."""
    scans = addHead(BEFORE, "Doe day 0"), addHead(AFTER, "Doe day 1")
    nodes = [
        addBleed(head, scan, scan.GetName())[0] for head, scan in zip((BEFORE, AFTER), scans, strict=True)
    ]
    draw(nodes[1], "bleed", (AFTER.mask.voxels | SECOND.mask.voxels).T, scans[1])
    nodes[1].GetSegmentation().GetNthSegment(0).SetColor(0, 1, 0)
    return scans, nodes


def addBlocks(name, **attributes):
    """A segmented scan below a patient and a study, with attributes as Slicer's DICOM module names them."""
    scan, hierarchy = addScan(name, blocks() * len(name)), slicer.mrmlScene.GetSubjectHierarchyNode()
    patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), name)
    study = hierarchy.CreateStudyItem(patient, name)
    hierarchy.SetItemParent(hierarchy.GetItemByDataNode(scan) or hierarchy.CreateItem(study, scan), study)
    for keyword, text in attributes.items():
        key = getattr(slicer.vtkMRMLSubjectHierarchyConstants, f"GetDICOM{keyword}AttributeName")()
        hierarchy.SetItemAttribute(patient if keyword.startswith("Patient") else study, key, text)
    draw(addSegmentation(scan), "<b>tumor", blocks() == 1, scan)
    return scan


def finish(tab, button="compareButton"):
    """Returns the table's rows by their first cell."""
    tab.press(button)
    waitUntil(lambda: tab.ui.compareButton.enabled and not tab.ui.progressBar.visible)
    table = tab.ui.changeTable
    rows = [
        [table.item(row, n).text().strip() for n in range(5)]
        for row in range(table.rowCount * inSight(table))
    ]
    return {name: cells for name, *cells in rows}


def orangePixels(layout):
    red, green, blue = np.moveaxis(layout.slices["Red"].picture()[..., :3].astype(int), -1, 0)
    return int(((red - green > 40) & (green - blue > 20)).sum())


def background():
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")[0].GetBackgroundVolumeID()


def test_one_click_gives_the_table_the_verdict_and_the_change_in_the_views(tab):
    with Layout() as layout:
        scans, nodes = addDates()
        rows = finish(tab)
        before, after = (each.voxels.sum() * 0.016 for each in (BEFORE.mask, AFTER.mask))
        assert rows["lesion 1"][:2] == [f"{before:.1f}", f"{after:.1f}"]
        assert (rows["lesion 1"][3], rows["lesion 2"][3]) == ("matched", "new")
        assert "Passes +6 mL: yes" in tab.shown("findings")
        assert orangePixels(layout) > 200
        assert scans[1].GetDisplayNode().GetWindow() < 150
        assert not any(node.GetDisplayVisibility() for node in nodes)

        tab.ui.changeTable.cellClicked(2, 0)
        assert slicer.util.getNode("vtkMRMLSliceNodeRed").GetSliceOffset() == pytest.approx(
            SECOND.point[2], abs=4
        )
        tab.press("showPriorButton")
        registered = slicer.mrmlScene.GetNodeByID(background())
        assert registered.GetName() == "Doe day 0 - registered"

        tab.tab("Measure")
        assert (background(), nodes[1].GetDisplayVisibility(), orangePixels(layout)) == (
            scans[1].GetID(),
            1,
            0,
        )
        tab.tab("Compare")
        assert inSight(tab.ui.saveButton)


def test_an_edit_outdates_the_result_and_a_new_one_replaces_its_nodes(tab):
    scans, nodes = addDates()
    finish(tab)
    count = len(segmentations()), len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"))
    draw(nodes[1], "bleed", AFTER.mask.voxels.T, scans[1])
    assert "Compare again" in tab.shown("missing")
    assert not inSight(tab.ui.saveButton)
    assert list(finish(tab)) == ["bleed"]
    assert (len(segmentations()), len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"))) == count

    tab.press("swapButton")
    saveAndReopen()
    assert len(segmentations()) == 2
    assert tab.ui.priorScanSelector.currentNode().GetName() == "Doe day 1"
    assert finish(tab)["bleed"][2].startswith("-")


def test_a_script_gets_positions_in_the_world_and_files_without_names(tab, tmp_path):
    scans, nodes = addDates()
    shift = addLinearTransform(np.eye(4) + 100 * np.eye(4, k=3))
    for node in (scans[1], nodes[1]):
        node.SetAndObserveTransformNodeID(shift.GetID())
    result = tab.logic.compare(*nodes, output=tmp_path)
    (bleed,) = result.changes.structures
    assert bleed.lesions[1].center_ras_mm == pytest.approx(np.add(SECOND.point, (100, 0, 0)), abs=4)
    centers = []
    for node in (result.registeredPrior, result.change):
        node.GetRASBounds(bounds := [0.0] * 6)
        centers.append(np.mean(bounds[:2]))
    assert centers == pytest.approx([103, 103], abs=6)
    assert json.loads(result.files[0].read_bytes())["structures"][0]["current_ml"] == bleed.current_ml
    text = "".join(
        page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(result.files[1].read_bytes())
    )
    assert "Doe" not in text + result.files[0].read_text()
    with pytest.raises(InputError, match="for both dates"):
        tab.logic.compare(nodes[0], nodes[0])


def test_files_are_written_only_for_a_comparison_that_succeeds(tab, tmp_path):
    scans = addBlocks("one"), addBlocks("other")
    job = tab.logic.startCompare(*segmentations(), output=tmp_path)
    draw(segmentations()[0], "more", blocks() == 4, scans[0])
    with pytest.raises(RuntimeError, match="changed or moved meanwhile"):
        job.waitForResult()
    assert list(tmp_path.iterdir()) == []


def test_a_lesion_that_was_removed_by_hand_is_not_just_gone(tab):
    for scan in (addBlocks("one"), addBlocks("other")):
        draw(node := addSegmentation(scan), "tumor", blocks() > 0, scan)
    (tumor,) = tab.logic.measure(node).structures
    tab.logic.removeLesion(node, tumor, tumor.lesions[1])
    finish(tab)
    assert "Current scan: Removed by hand: 3.00 mL of tumor." in tab.shown("warnings")


@pytest.mark.parametrize("weights", ["the installed", "other"])
def test_loaded_results_get_scores_and_noise_only_of_the_weights_that_made_them(tab, tmp_path, weights):
    folder, isSame = find_model("hippocampus"), weights == "the installed"
    card, labels = read_card(folder), Volume((blocks() == 1).T.astype(np.uint8), np.diag([1.2, 1.2, 1.2, 1]))
    made = dataclasses.replace(
        SegmentSet.of_label_map(labels, card), model_sha256=model_sha256(folder) if isSame else "0" * 64
    )
    write_labels(labels, card.labels, tmp_path / "made.seg.nrrd", tags=origin_tags(made, card))
    dates = []
    for gain in (1, 2):
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        storage = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
        storage.SetFileName(str(tmp_path / "made.seg.nrrd"))
        assert storage.ReadData(node)
        dates.append((node, slicer.util.addVolumeFromArray(gain * blocks(), labels.affine)))
    changes = tab.logic.compare(*dates).changes
    assert bool(changes.structures[0].within_noise) == isSame
    assert any("another version" in text for text in changes.warnings) != isSame


def test_dicom_dates_order_the_scans_and_a_trunk_gets_volumes_only(tab, tmp_path, monkeypatch):
    later = addBlocks("later", PatientID="7", StudyDate="20240311")
    addBlocks("earlier", PatientID="7", StudyDate="20240301")
    assert finish(tab) == {"<b>tumor": ["12.0", "12.0", "+0.0, +0.0%", ""]}
    assert tab.ui.currentScanSelector.currentNode() is later
    assert all(words in tab.shown("findings") for words in ("10 days later", "Only whole heads"))
    tab.press("swapButton")
    finish(tab)
    assert "wrong order" in tab.shown("warnings")

    monkeypatch.setattr(qt.QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    tab.open("options")
    tab.press("patientBox")
    finish(tab, "saveButton")
    assert tab.shown("status").startswith("Saved comparison.pdf")
    patient = json.loads((tmp_path / "comparison.json").read_bytes())["prior"]["patient"]
    assert patient == {"patient_id": "7", "study_date": "2024-03-11", "source": "later"}


def test_different_patients_are_refused_until_the_user_says_otherwise_for_that_pair(tab):
    addBlocks("one", PatientID="7")
    addBlocks("other", PatientID="8")
    assert finish(tab) == {}
    assert "different patients" in tab.shown("status")
    tab.open("options")
    tab.press("samePatientBox")
    assert finish(tab)
    assert "differs in the patient's ID" in tab.shown("warnings")
    tab.ui.currentScanSelector.setCurrentNode(addBlocks("a third", PatientID="9"))
    assert finish(tab) == {}


def test_the_files_tell_patients_apart_who_share_an_id(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(slicer, "dicomDatabase", Database(), raising=False)
    scans = [
        slicer.dicomDatabase.load(
            dicoms.store(dicoms.slices(dicoms.textured(0), PatientName=name), tmp_path / name), "CT"
        )
        for name in ("Doe", "Roe")
    ]
    with pytest.raises(InputError, match="patient's name"):
        tab.logic.compare(*scans, "abdomen")


@pytest.mark.skipif(not DATA.is_dir(), reason="the real scans are absent: set SHUFFLEMIXER_TEST_DATA")
def test_a_model_segments_both_dates_and_its_noise_ends_with_an_edit_or_other_weights(tab):
    path = sorted((DATA / "hippocampus" / "imagesTr").iterdir())[0]
    scans = [loadVolume(path, name) for name in ("before", "after")]
    settle()
    tab.choose("model", "hippocampus")
    rows = finish(tab)
    assert [cells[3][:14] for cells in rows.values()] == ["within noise ±"] * 2
    assert "same image" in tab.shown("warnings")

    node = tab.ui.currentSegmentationSelector.currentNode()
    mask = np.zeros_like(slicer.util.arrayFromVolume(scans[1]), bool)
    mask[2:6, 2:6, 2:6] = True
    draw(node, "anterior hippocampus", mask, scans[1])
    assert [cells[3][:12] for cells in finish(tab).values()] == ["edited", "within noise"]
    nodes = tab.ui.priorSegmentationSelector.currentNode(), node
    records = list(map(readRecord, nodes))
    for changes, hasNoise, warning in (
        ([{"finished": "2020-01-01T00:00:00"}] * 2, True, ""),
        ([{}, {"modelSha256": "0" * 64}], False, "Two versions of the model"),
        ([{"modelSha256": None}] * 2, False, "Both scans: These labels may come from another version"),
        ([{"quality": "fast"}, {}], False, "another quality"),
    ):
        for each, record, change in zip(nodes, records, changes, strict=True):
            writeRecord(each, dataclasses.replace(record, **change))
        assert ("noise" in finish(tab)["posterior hippocampus"][3]) == hasNoise
        assert warning in tab.shown("warnings")

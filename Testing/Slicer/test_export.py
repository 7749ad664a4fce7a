"""Export... in the panel and `export` in the logic. The files are read back without our own readers."""

import csv
import dataclasses
import json

import ctk
import numpy as np
import pydicom
import pypdfium2
import pytest
import qt
import slicer
from Host.application import waitUntil
from Host.dicom import Database
from Host.pythonqt import unwrap
from Host.user import (
    addAcquisitionTransform,
    addLinearTransform,
    addScan,
    addSegmentation,
    blocks,
    draw,
    saveAndReopen,
)
from PySide6 import QtWidgets
from ShuffleMixerSegLib.Logic import ShuffleMixerSegLogic
from Support import dicoms

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Provenance, Region, read_card, write_card
from ShuffleMixerCore.runtime.errors import InputError

CT = dicoms.textured(0)
BOX = np.zeros(CT.voxels.shape[::-1], bool)  # (K, J, I): 240 voxels of 15 mm^3
BOX[4:10, 3:8, 9:17] = True


@pytest.fixture(scope="module")
def exporter():
    """One logic with the real worker, since starting that takes longer than exporting."""
    logic = ShuffleMixerSegLogic()
    yield logic
    logic.close()


@pytest.fixture
def database(monkeypatch):
    monkeypatch.setattr(slicer, "dicomDatabase", Database(), raising=False)
    return slicer.dicomDatabase


@pytest.fixture
def saveAs(monkeypatch):
    """Clicks Export..., answers the file dialog, and returns what the panel then says."""

    def export(panel, path):
        monkeypatch.setattr(qt.QFileDialog, "getSaveFileName", lambda *_: str(path), raising=False)
        panel.press("exportButton")
        waitUntil(lambda: not panel.ui.exportProgressBar.visible)
        return panel.shown("exportStatus")

    return export


def loadWithBox(database, datasets, folder):
    scan = database.load(dicoms.store(datasets, folder / "series"), "3: body")
    node = addSegmentation(scan)
    draw(node, "box", BOX, scan)
    return scan, node


def pdfText(path):
    return " ".join(
        " ".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(path)).split()
    )


def test_the_files_hold_the_corrected_mask_with_its_model_and_name_no_patient(panel, saveAs, tmp_path):
    scan = addScan("unusual Doe_Jane")
    node = panel.segment(scan)
    scan.SetName("Roe_Richard")
    draw(node, "Liver", (blocks() == 1) & (np.arange(32) < 13), scan)
    draw(node, "=cyst ü", blocks() == 4, scan)
    node.GetSegmentation().RemoveSegment("ShuffleMixer_4")
    panel.open("export")
    for box in ("csvBox", "jsonBox"):
        panel.press(box)
    assert saveAs(panel, tmp_path / "visit 1.2.PDF") == (
        f"Saved visit 1.2.PDF, visit 1.2.csv, visit 1.2.json in {tmp_path}."
    )
    report = json.loads((tmp_path / "visit 1.2.json").read_bytes())
    assert [(each["name"], each["volume_ml"], each["edited"]) for each in report["structures"]] == [
        ("Liver", 6, True),
        ("=cyst ü", 3, True),
    ]
    assert (report["model"], "looks odd" in report["warnings"][0]) == ("organs", True)
    table = (tmp_path / "visit 1.2.csv").read_text(encoding="utf-8-sig")
    assert "'=cyst ü" in [cell for row in csv.reader(table.splitlines()) for cell in row]
    pdf = pdfText(tmp_path / "visit 1.2.PDF")
    assert all(words in pdf for words in ("Organs", "looks odd", "=cyst ü", "Removed by hand: Spleen"))
    assert not any(name in text for name in ("Doe", "Roe") for text in (pdf, table, json.dumps(report)))


@pytest.mark.parametrize("change", ["none", "wording", "weights", "settings", "no digest"])
def test_a_result_claims_the_cards_scores_only_while_the_model_is_the_one_that_ran(
    logic, catalog, tmp_path, change
):
    folder = catalog / "organs"
    scores = Provenance(limits="Blocks only", scored_on="9 blocks", dice={"Liver": 0.87})
    card = dataclasses.replace(read_card(folder), provenance=scores, totals=(Region("both", (1, 4)),))
    write_card(card, folder)
    node = logic.segment(addScan(), "organs").segmentation
    assert logic.measure(node).warnings == ()
    if change == "wording":
        write_card(dataclasses.replace(card, provenance=dataclasses.replace(scores, terms="Free")), folder)
    elif change == "weights":
        (folder / "weights.safetensors").write_text("other")
    elif change == "settings":
        write_card(dataclasses.replace(card, min_component_ml=5), folder)
    elif change == "no digest":
        record = json.loads(node.GetAttribute("ShuffleMixer.Record"))
        del record["modelSha256"]
        node.SetAttribute("ShuffleMixer.Record", json.dumps(record))
    result = logic.export(node, tmp_path / "a.pdf")
    pdf, isSame = pdfText(tmp_path / "a.pdf"), change in ("none", "wording")
    assert ["Liver 0.87" in pdf, "Blocks only" in pdf, "another version" not in pdf] == [isSame] * 3
    assert ("Model: Organs" in pdf, "Not scored" in pdf) == (True, False)
    assert [each.name for each in result.measurements.structures] == ["Liver", "Spleen", "both"]


def test_only_what_the_user_left_alone_is_exported_with_its_confidence(logic, catalog, tmp_path):
    scan = addScan()
    node = logic.segment(scan, "organs").segmentation
    record = json.loads(node.GetAttribute("ShuffleMixer.Record"))
    node.SetAttribute(
        "ShuffleMixer.Record", json.dumps(record | {"confidence": {"Liver": 0.9, "Spleen": 0.7}})
    )
    job = logic.startExport(node, tmp_path / "before.json")
    draw(node, "Spleen", blocks() > 0, scan)
    assert "lack the changes that were made during the export" in job.waitForResult().warnings[-1]
    logic.export(node, tmp_path / "after.json")
    for name, expected in (("before", [0.9, 0.7]), ("after", [0.9, None])):
        report = json.loads((tmp_path / f"{name}.json").read_bytes())
        assert [each["confidence"] for each in report["structures"]] == expected


def test_dicom_is_offered_only_with_its_files_and_details_only_when_asked(panel, database, saveAs, tmp_path):
    tab, plain = panel.tab("Measure"), addScan()
    draw(addSegmentation(plain), "own", blocks() == 1, plain)
    tab.open("export")
    assert tab.shown("dicom").startswith('DICOM SEG and SR are off: "scan" was not loaded from DICOM.')
    assert (tab.ui.segBox.enabled, tab.ui.srBox.enabled) == (False, False)
    for box in ("pdfBox", "patientBox"):
        tab.press(box)
    assert saveAs(tab, tmp_path / "none") == "Tick at least one format under Export options."

    loadWithBox(database, dicoms.slices(CT), tmp_path)
    saveAndReopen()
    assert (tab.shown("dicom"), tab.ui.patientBox.checked) == ("", False)
    for box in ("jsonBox", "segBox", "srBox"):
        tab.press(box)
    assert saveAs(tab, tmp_path / "a").startswith("Saved a.json, a.seg.dcm, a.sr.dcm in")
    assert "MRN4711" not in (tmp_path / "a.json").read_text()
    seg, sr = (pydicom.dcmread(tmp_path / f"a.{kind}.dcm") for kind in ("seg", "sr"))
    np.testing.assert_array_equal(dicoms.seg_voxels(seg.filename, CT), BOX.T)
    numbers = [each.value for each in sr.iterall() if each.keyword == "NumericValue"]
    assert (sr.PatientID, float(numbers[0])) == ("MRN4711", pytest.approx(3.6))
    assert tab.measured().ui.volumeTable.horizontalHeaderItem(3).text() == "HU"

    for box in ("segBox", "srBox", "patientBox"):
        tab.press(box)
    saveAs(tab, tmp_path / "b")
    assert "MRN4711" in (tmp_path / "b.json").read_text()

    next((tmp_path / "series").iterdir()).unlink()
    assert "does not hold all files" in saveAs(tab, tmp_path / "c.seg.dcm")


def test_existing_files_are_replaced_only_after_asking(panel, saveAs, tmp_path):
    panel.segment(addScan())
    panel.open("export")
    for box in ("pdfBox", "csvBox", "jsonBox"):
        panel.press(box)
    (tmp_path / "a.json").write_text("earlier")
    dialogs = unwrap(ctk.ctkMessageBox)
    dialogs._answers += [QtWidgets.QMessageBox.StandardButton.Cancel, QtWidgets.QMessageBox.StandardButton.Ok]
    assert saveAs(panel, tmp_path / "a.csv") == saveAs(panel, "") == ""
    assert "Replace a.json?" in dialogs._questions.pop()
    assert ((tmp_path / "a.json").read_text(), (tmp_path / "a.csv").exists()) == ("earlier", False)
    assert saveAs(panel, tmp_path / "a.csv").startswith("Saved a.csv, a.json")
    dialogs._questions.pop()
    assert saveAs(panel, tmp_path / "a.json" / "b").startswith(f"Cannot write {tmp_path}/a.json/b.csv")


def test_saved_stands_only_beside_what_was_saved_and_a_failure_is_not_lost(panel, saveAs, tmp_path):
    tab = panel.tab("Measure")

    def addCase():
        draw(node := addSegmentation(scan := addScan()), "own", blocks() == 1, scan)
        return scan, node

    scan, node = addCase()
    assert saveAs(tab, tmp_path / "a.pdf") == f"Saved a.pdf in {tmp_path}."
    draw(node, "own", blocks() == 4, scan)
    assert tab.shown("exportStatus").endswith("Export again to include them.")

    for file, expected in (("b.pdf", ""), ("a.pdf/c.pdf", "The export of the earlier segmentation failed")):
        qt.QFileDialog.getSaveFileName = lambda *_, file=file: str(tmp_path / file)
        tab.ui.exportButton.click()
        slicer.mrmlScene.Clear()
        addCase()
        waitUntil(lambda: tab.ui.exportButton.enabled)
        assert tab.shown("exportStatus").split(".")[0] == expected
    assert (tmp_path / "b.pdf").is_file()


def test_a_worker_that_ends_while_writing_leaves_the_users_folder_as_it_was(logic, tmp_path):
    scan, folder = addScan("ends while writing"), tmp_path / "reports"
    draw(node := addSegmentation(scan), "own", blocks() == 1, scan)
    folder.mkdir()
    (folder / "a.csv").write_text("earlier")
    job = logic.startExport(node, [folder / "a.csv", folder / "new" / "a.json"])
    waitUntil(lambda: job.stage == "Writing the CSV")
    job.cancel()
    job.wait()
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"a.csv": "earlier"}


def test_a_seg_lies_on_its_series_whatever_transform_the_user_has_put_on_it(exporter, database, tmp_path):
    scan, node = loadWithBox(database, dicoms.slices(CT), tmp_path)
    moved = addLinearTransform([[0, -1, 0, 40], [1, 0, 0, -7], [0, 0, 1, 12], [0, 0, 0, 1]])
    for each in (scan, node):
        each.SetAndObserveTransformNodeID(moved.GetID())
    result = exporter.export(node, tmp_path / "a.seg.dcm")
    np.testing.assert_array_equal(dicoms.seg_voxels(result.files[0], CT), BOX.T)
    assert "under a transform in Slicer" in result.warnings[-1]


@pytest.mark.parametrize("matrix", [np.eye(4) + np.eye(4, k=3) * 2, [[-1, 0, 0, 38], *np.eye(4)[1:]]])
def test_a_scan_that_was_shifted_or_mirrored_for_good_gets_no_dicom(exporter, database, tmp_path, matrix):
    scan, node = loadWithBox(database, dicoms.slices(CT), tmp_path)
    moved = addLinearTransform(matrix)
    for each in (scan, node):
        each.SetAndObserveTransformNodeID(moved.GetID())
        each.HardenTransform()
    with pytest.raises(RuntimeError, match="no longer lies on its DICOM series"):
        exporter.export(node, [tmp_path / "a.json", tmp_path / "a.sr.dcm"])
    assert list(tmp_path.glob("a.*")) == []


@pytest.mark.parametrize("wideGapsFrom", [24, 12])
def test_a_tilted_series_gets_dicom_only_once_slicer_has_corrected_it(
    exporter, database, tmp_path, wideGapsFrom
):
    k = np.arange(24)
    depths = 3 * k + 3 * np.maximum(k - wideGapsFrom, 0)
    places = np.c_[0 * k, 0.4 * depths, depths]  # RAS
    datasets = dicoms.slices(CT)
    for each, (right, anterior, superior) in zip(datasets, places, strict=True):
        each.ImagePositionPatient = [f"{value:g}" for value in (-right, -anterior, superior)]
    scan = database.load(dicoms.store(datasets, tmp_path / "series"), "tilted")
    scan.SetIJKToRASDirections(np.eye(3))  # as a reader that keeps the axes at right angles
    scan.SetSpacing(2, 2.5, depths[-1] / 23)
    node = addSegmentation(scan)
    draw(node, "box", BOX, scan)
    with pytest.raises(RuntimeError, match="tilt or uneven gaps were not corrected"):
        exporter.export(node, tmp_path / "a.seg.dcm")

    shifts = places - np.outer(k, (0, 0, scan.GetSpacing()[2]))
    node.SetAndObserveTransformNodeID(addAcquisitionTransform(scan, shifts).GetID())
    exporter.export(node, tmp_path / "a.seg.dcm")
    around = Volume(np.zeros((20, 40, 40)), CT.affine)
    found = np.argwhere(dicoms.seg_voxels(tmp_path / "a.seg.dcm", around)) * CT.spacing
    assert len(found) == pytest.approx(240, rel=0.05)
    assert found.mean(axis=0) == pytest.approx((25, 12.5 + 0.4 * 19.5, 19.5), abs=0.5)


def test_bad_input_writes_nothing_and_says_why(exporter, tmp_path):
    scan = addScan()
    node, good = addSegmentation(scan), tmp_path / "a.json"
    with pytest.raises(RuntimeError, match="is empty"):
        exporter.export(node, good)
    draw(node, "own", blocks() == 1, scan)
    with pytest.raises(InputError, match="No output is named"):
        exporter.export(node, [])
    with pytest.raises(InputError, match="was not loaded from DICOM"):
        exporter.export(node, [good, tmp_path / "a.seg.dcm"])
    with pytest.raises(RuntimeError, match="Cannot tell the format"):
        exporter.export(node, [good, tmp_path / "a.docx"])
    node.SetAndObserveTransformNodeID(addLinearTransform(np.eye(4) + 500 * np.eye(4, k=3)).GetID())
    with pytest.raises(RuntimeError, match='miss "scan"'):
        exporter.export(node, good)
    assert list(tmp_path.iterdir()) == []

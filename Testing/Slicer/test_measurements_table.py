"""The table of figures in the tabs Segment and Measure: edits, picking a row, and removing a lesion."""

import dataclasses

import numpy as np
import pytest
import slicer
from Host.application import settle, waitUntil
from Host.user import (
    IJK_TO_RAS,
    addGridTransform,
    addLinearTransform,
    addScan,
    addSegmentation,
    addSequence,
    blocks,
    draw,
    maskOf,
    saveAndReopen,
    segmentations,
    segmentNamed,
    segmentNames,
)
from Host.views import Layout
from scipy import ndimage
from ShuffleMixerSegLib.Scene.Record import readRecord, writeRecord
from vtk.util.numpy_support import vtk_to_numpy

from ShuffleMixerCore.models.card import Label, Region, read_card, write_card
from ShuffleMixerCore.runtime.errors import InputError

INTENSITY, DIAMETERS = 3, 4
MOVED = [[0, -1, 0, 40], [1, 0, 0, -7], [0, 0, 1, 12], [0, 0, 0, 1]]


def spots():
    """Value 1 has lesions of 200, 18 and 4 voxels. 18 voxels of value 2 touch the second one."""
    voxels = np.zeros(blocks().shape, np.int16)
    voxels[1:3, 2:12, 2:12] = voxels[5:7, 15:18, 20:23] = voxels[9, 3:5, 25:27] = 1
    voxels[5:7, 15:18, 23:26] = 2
    return voxels


def lines():
    return slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")


def mine(scan, **masks):
    node = addSegmentation(scan)
    for name, mask in masks.items():
        draw(node, name, mask, scan)
    return node


@pytest.fixture
def tumors(panel, catalog):
    """The panel after a model of lesions, with a total, has run on `spots`."""
    labels = (Label(1, "tumor core", (255, 0, 0)), Label(2, "edema", (0, 255, 0)))
    card = dataclasses.replace(
        read_card(catalog / "organs"), labels=labels, totals=(Region("whole", (1, 2)),)
    )
    write_card(card, catalog / "organs")
    panel.segment(addScan(voxels=spots()))
    return panel.measured()


def test_the_table_holds_the_users_segments_and_never_an_outdated_figure(panel):
    scan = addScan()
    node = panel.segment(scan)
    before = panel.measured().table(DIAMETERS)
    assert (before["Aorta"], panel.table(INTENSITY)["Spleen"]) == ("", "4 ± 0")
    panel.pick("Liver")
    assert (len(lines()), panel.shown("pick")) == (
        2,
        f"Liver: 12.0 mL, {before['Liver']} mm, intensity 1 ± 0",
    )

    half = blocks() == 1
    half[:, :, 13:] = False
    draw(node, "Liver", half, scan)
    draw(node, "<b>cyst", blocks() > 0, scan)
    assert panel.table() == {
        "Liver": "6.0 (edited)",
        "Aorta": "not found",
        "Spleen": "3.0",
        "<b>cyst": "15.0 (added)",
    }
    assert (panel.table(DIAMETERS)["Liver"], lines(), panel.shown("pick")) == ("...", [], "")
    after = panel.measured().table(DIAMETERS)
    assert (after["Liver"] != before["Liver"], after["<b>cyst"]) == (True, before["Liver"])
    assert "&lt;b&gt;cyst" in panel.ui.volumeTable.item(3, 0).toolTip()

    slicer.util.updateVolumeFromArray(scan, 10 * blocks())
    assert panel.table(INTENSITY)["Spleen"] == "..."
    assert panel.measured().table(INTENSITY)["Spleen"] == "40 ± 0"


def test_each_cut_structure_is_named_once_between_the_runs_warning_and_the_tables(panel):
    voxels = blocks()
    voxels[0, 0, :3] = (1, 2, 4)
    node = panel.segment(addScan(voxels=voxels))
    for named, added in (
        ([], "At the scan's edge: Liver, Aorta, Spleen. The figures count only the part within the scan."),
        (["Liver", "Spleen"], "Also cut by the scan's edge: Aorta."),
        (["Liver", "Aorta", "Spleen"], ""),
    ):
        text = f"Cut by the scan's edge: {', '.join(named)}. The volume counts only the part within the scan."
        writeRecord(node, dataclasses.replace(readRecord(node), warnings=[text] * bool(named)))
        assert panel.measured().shown("measuring") == added


def test_an_edit_during_measuring_is_measured_too(panel):
    scan = addScan()
    node = panel.segment(scan)
    waitUntil(lambda: panel.logic.measuringWorker._requests)
    draw(node, "Liver", blocks() == 4, scan)
    assert panel.measured().table(INTENSITY)["Liver"] == "4 ± 0"
    assert panel.shown("measuring") == ""


def test_a_click_centers_the_views_on_the_diameters_and_leaving_removes_them(panel):
    with Layout() as layout:
        scan = addScan()
        scan.SetAndObserveTransformNodeID(addLinearTransform(MOVED).GetID())
        node = panel.segment(scan)
        slicer.util.setSliceViewerLayers(background=addScan("another"))
        panel.pick("Spleen")  # before the figures are there
        panel.measured()
        spleen = panel.logic.measure(node).structures[1]
        assert [line.GetLineLengthWorld() for line in lines()] == pytest.approx(
            [spleen.longest_diameter_mm, spleen.perpendicular_diameter_mm]
        )
        red = layout.slices["Red"]
        center = slicer.util.arrayFromVTKMatrix(red.node.GetSliceToRAS())[:, 3]
        i, j, k = np.linalg.solve(MOVED @ IJK_TO_RAS, center)[:3].round().astype(int)
        assert blocks()[k, j, i] == 4
        assert red.logic.GetSliceCompositeNode().GetBackgroundVolumeID() == scan.GetID()
        assert all(line.GetLocked() and not line.GetSaveWithScene() for line in lines())
        panel.widget.exit()
        assert lines() == []


def test_lesions_are_listed_largest_first_and_one_leaves_every_part_of_its_total(tumors):
    (node,), scan = segmentations(), slicer.util.getNode("scan")
    node.CreateClosedSurfaceRepresentation()
    assert (tumors.shown("lesion"), tumors.lesions()) == (
        "Lesions of whole, largest first:",
        ["2.40", "0.43", "0.05"],
    )
    assert not tumors.ui.removeLesionButton.enabled
    tumors.pick("lesion 2", "lesionTable")
    assert tumors.shown("pick").startswith("whole, lesion 2: 0.43 mL")
    tumors.press("removeLesionButton")
    expected = spots()
    expected[5:7] = 0
    np.testing.assert_array_equal(maskOf(node, "tumor core", scan), expected == 1)
    assert tumors.table() == {"tumor core": "2.4 (edited)", "edema": "0.0 (edited)", "whole": "2.4 (edited)"}
    assert (tumors.measured().lesions(), tumors.ui.removeLesionButton.enabled) == (["2.40", "0.05"], False)
    assert tumors.ui.show3DButton.checked

    tumors.press("restoreLesionButton")
    assert tumors.table() == {"tumor core": "2.7", "edema": "0.2", "whole": "2.9"}
    assert not tumors.ui.restoreLesionButton.visible


def test_removed_lesions_come_back_after_other_edits_and_after_reopening(tumors):
    for _ in range(2):
        tumors.measured().pick("tumor core")
        tumors.pick("lesion 1", "lesionTable")
        tumors.press("removeLesionButton")
    draw(segmentations()[0], "own", spots() > 0, slicer.util.getNode("scan"))
    saveAndReopen()
    assert (lines(), tumors.ui.restoreLesionButton.text) == ([], "Put back 0.22 mL")
    tumors.press("restoreLesionButton")
    tumors.press("restoreLesionButton")
    (node,), scan = segmentations(), addScan()
    for name, mask in (("tumor core", spots() == 1), ("edema", spots() == 2), ("own", spots() > 0)):
        np.testing.assert_array_equal(maskOf(node, name, scan), mask)


@pytest.mark.parametrize(
    "transform", [lambda: addLinearTransform(MOVED), lambda: addGridTransform((5, -9, 3))]
)
def test_a_script_removes_a_lesion_under_a_transform_and_spares_what_overlaps_it(logic, transform):
    scan = addScan()
    node = mine(scan, tumor=spots() == 1, liver=spots() > 0)
    parent = transform()
    for each in (scan, node):
        each.SetAndObserveTransformNodeID(parent.GetID())
    tumor, liver = logic.measure(node).structures
    logic.removeLesion(node, tumor, tumor.lesions[0])
    left = logic.measure(node).structures
    assert [each.volume_ml for each in left] == pytest.approx([0.264, liver.volume_ml])
    with pytest.raises(InputError, match="no longer has that lesion"):
        logic.removeLesion(node, tumor, tumor.lesions[0])

    node.GetSegmentation().RemoveSegment(node.GetSegmentation().GetSegmentIdBySegmentName("tumor"))
    logic.restoreLesion(node)
    assert segmentNames(node) == ["liver", "tumor (put back)"]
    assert logic.measure(node).structures[1].center_ras_mm == pytest.approx(tumor.lesions[0].center_ras_mm)


def test_removing_and_putting_back_spare_the_other_segments_of_the_same_layer(logic):
    labels = np.random.default_rng(0).choice([1, 2, 4], blocks().shape, p=[0.86, 0.07, 0.07]).astype(np.int16)
    scan = addScan(voxels=labels)
    node = logic.segment(scan, "organs").segmentation
    values = {"Liver": 1, "Aorta": 2, "Spleen": 4}
    aorta = logic.measure(node).structures[1]
    logic.removeLesion(node, aorta, aorta.lesions[0])
    pieces, _ = ndimage.label(labels == 2, np.ones((3, 3, 3)))
    largest = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
    for name, value in values.items():
        np.testing.assert_array_equal(maskOf(node, name, scan), (labels == value) & ~largest)

    layer = segmentNamed(node, "Liver").GetRepresentation("Binary labelmap")
    vtk_to_numpy(layer.GetPointData().GetScalars())[largest.ravel()] = 1  # the user fills the hole
    layer.Modified()
    logic.restoreLesion(node)
    for name, value in values.items():
        np.testing.assert_array_equal(maskOf(node, name, scan), (labels == value) | (largest & (value == 1)))


def test_a_lesion_of_one_frame_is_put_back_into_that_frame_alone(logic):
    proxy, browser = addSequence([2 * (spots() == 1).astype(np.int16)] * 2)
    node = logic.segment(proxy, "organs", everyFrame=True).segmentation
    (aorta,) = logic.measure(node).structures
    logic.removeLesion(node, aorta, aorta.lesions[0])
    browser.SetSelectedItemNumber(1)
    assert maskOf(node, "Aorta", proxy).sum() == 222
    with pytest.raises(InputError, match="No lesion was removed"):
        logic.restoreLesion(node)
    browser.SetSelectedItemNumber(0)
    assert maskOf(node, "Aorta", proxy).sum() == 22
    logic.restoreLesion(node)
    assert maskOf(node, "Aorta", proxy).sum() == 222


def test_a_lesion_is_not_put_back_where_a_hardened_transform_has_moved_the_labels_from(logic):
    node = mine(addScan(), tumor=spots() == 1)
    (tumor,) = logic.measure(node).structures
    logic.removeLesion(node, tumor, tumor.lesions[1])
    node.SetAndObserveTransformNodeID(addLinearTransform(MOVED).GetID())
    node.HardenTransform()
    with pytest.raises(InputError, match="its place is no longer known"):
        logic.restoreLesion(node)


def test_the_tab_measure_takes_any_segmentation_on_any_scan_and_remembers_the_choice(panel):
    tab = panel.tab("Measure")
    assert (tab.table(), tab.shown("origin")) == ({}, "Segment a scan, or load or draw a segmentation.")
    first, second = addScan("first"), addScan("second", 3 * blocks())
    edge = blocks() == 4
    edge[11, 15, 20] = True
    node = mine(first, edge=edge, spots=spots() == 1)
    assert (tab.table(), tab.ui.scanSelector.currentNode()) == ({"edge": "3.01", "spots": "2.66"}, first)
    assert tab.measured().shown("measuring").startswith("At the scan's edge: edge.")
    assert [bool(tab.ui.volumeTable.item(row, 1).icon()) for row in (0, 1)] == [True, False]
    assert tab.lesions() == []
    tab.pick("spots")
    assert (tab.lesions(), tab.ui.removeLesionButton.text) == (["2.40", "0.22", "0.05"], "Remove piece")

    tab.ui.scanSelector.setCurrentNode(second)
    mine(second, newer=blocks() == 1).SetName("newer")
    saveAndReopen()
    assert tab.measured().table(INTENSITY)["edge"] == "12 ± 1"
    assert "made on another scan" in tab.shown("measuring")
    node = slicer.util.getNode("newer")
    tab.ui.segmentationSelector.setCurrentNode(node)
    assert tab.measured().table(INTENSITY) == {"newer": "3 ± 0"}


def test_what_cannot_be_measured_says_why_and_keeps_its_volumes(panel, monkeypatch):
    tab, scan = panel.tab("Measure"), addScan()
    node = addSegmentation(scan)
    assert (tab.shown("measuring")[:24], tab.ui.exportButton.enabled) == ("No segment holds a voxel", False)
    draw(node, "own", blocks() == 1, scan)
    node.SetAndObserveTransformNodeID(addGridTransform((0, 0, 150)).GetID())
    assert 'The labels of "mine" miss "scan"' in tab.measured().shown("measuring")
    assert (tab.table(), tab.table(DIAMETERS)) == ({"own": "12.0"}, {"own": ""})

    with monkeypatch.context() as patch:
        patch.setattr("ShuffleMixerSegLib.Worker.Packages.REQUIREMENTS", ("absent-package",))
        node.SetAndObserveTransformNodeID(None)
        assert "packages that Slicer lacks" in tab.measured().shown("measuring")
    tab.press("measureButton")
    assert (tab.measured().table(INTENSITY), tab.shown("measuring")) == ({"own": "1 ± 0"}, "")

    slicer.mrmlScene.RemoveNode(scan)
    settle()
    assert tab.shown("measuring").startswith('The scan of "mine" is not known')
    assert (tab.table(), tab.table(INTENSITY)) == ({"own": "12.0"}, {"own": ""})

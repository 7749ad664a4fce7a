"""What a card's subsets, totals and stages do to the panel."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
from Host.application import settle
from Host.user import (
    IJK_TO_RAS,
    addGridTransform,
    addLinearTransform,
    addScan,
    blocks,
    draw,
    inSight,
    maskOf,
    saveAndReopen,
    segmentations,
)
from ShuffleMixerSegLib.Scene.Scans import localIjkToRas

from ShuffleMixerCore.models.card import Label, Region, read_card, write_card
from ShuffleMixerCore.models.expectations import Expectations, Structure
from ShuffleMixerCore.models.stages import Mask, Register

RED = (255, 0, 0)
TURNED = [[0, -2, 0, 5], [2, 0, 0, -9], [0, 0, 2, 1], [0, 0, 0, 1]]


def saved(card, folder):
    write_card(card, folder)
    return str(folder)


@pytest.fixture
def glioma(catalog, tmp_path):
    card = read_card(catalog / "tumor")
    card = replace(
        card,
        preprocessing=(Register(), Mask(model="organs"), *card.preprocessing),
        labels=(
            Label(1, "core", RED),
            Label(4, "edema", RED),
            Label(2, "rim", RED, needs="t1ce", merges_into=1),
        ),
        totals=(Region("whole", (1, 2, 4)),),
        spares_a_channel=True,
        needs_one_of=("flair", "t1ce"),
    )
    return saved(card, tmp_path / "glioma")


@pytest.fixture
def pair(catalog, tmp_path):
    card = replace(
        read_card(catalog / "organs"),
        labels=(Label(1, "right", RED, partner=4), Label(4, "left", RED, partner=1)),
        regions=(Region("both", (1, 4)), Region("one", (1,))),
        expects=Expectations(
            structures=dict.fromkeys(("left", "right"), Structure((1, 14))), min_confidence=0.7
        ),
    )
    return saved(card, tmp_path / "pair")


def choose(panel, model):
    settle()
    panel.logic.getParameterNode().SetParameter("Format", "1")
    panel.logic.getParameterNode().SetParameter("Model", model)
    settle()


def exam():
    """The FLAIR has the T1's voxels, and lies 7 mm off."""
    t1, flair = addScan("anna_t1"), addScan("anna_flair")
    flair.SetOrigin(np.add(flair.GetOrigin(), (7, 0, 0)))
    return {"t1": t1, "flair": flair}


def nodeCount():
    return slicer.mrmlScene.GetNumberOfNodes()


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["FLAIR AX"], [None, None, "FLAIR AX"]),
        (["3: AX T1", "5: AX FLAIR", "6: DWI"], ["3: AX T1", None, "5: AX FLAIR"]),
        (["anna_t1", "bob_flair"], [None] * 3),
        (["anna_flair", "anna_t1ce", "bob_flair"], [None] * 3),
        (["anna_t1", "anna_t2"], ["anna_t1", None, None]),
    ],
)
def test_a_subset_of_one_exam_is_chosen_and_needs_one_of_two_sequences(panel, glioma, names, chosen):
    choose(panel, glioma)
    for name in names:
        addScan(name)
    assert panel.chosen("t1", "t1ce", "flair") == chosen
    problem = "" if chosen[2] else "Choose a volume for T1 with contrast or FLAIR. The others may stay empty."
    assert (panel.shown("missing"), panel.ui.segmentButton.enabled) == (problem, not problem)


def test_what_is_not_assessed_says_so_also_in_a_reopened_scene(panel, glioma):
    choose(panel, glioma)
    addScan("flair")
    panel.segment()
    saveAndReopen()
    assert panel.table() == {"core": "12.0", "edema": "3.0", "rim": "not assessed", "whole": "15.0"}


def test_the_confidence_is_kept_with_a_scene_and_goes_with_an_edit(panel, pair):
    choose(panel, pair)
    addScan("rated")
    panel.segment()
    saveAndReopen()
    assert panel.table(2) == {"right": "0.93", "left": "0.41 (low)", "both": "0.80", "asymmetry": ""}
    assert not panel.ui.volumeTable.isColumnHidden(2)
    assert "not a probability" in panel.ui.volumeTable.horizontalHeaderItem(2).toolTip()
    (node,) = segmentations()
    half = (blocks() == 4) & (np.indices(blocks().shape).sum(axis=0) % 2 == 0)
    draw(node, "left", half, slicer.util.getNode("rated"))
    assert panel.table(2) == {"right": "0.93", "left": "", "both": "", "asymmetry": ""}


def test_a_result_without_a_confidence_has_no_column_for_it(panel, pair):
    choose(panel, pair)
    addScan()
    panel.segment()
    assert panel.ui.volumeTable.isColumnHidden(2)


def test_a_total_and_its_asymmetry_follow_edits_and_count_an_overlap_once(panel, pair):
    choose(panel, pair)
    scan = addScan()
    node = panel.segment()
    assert panel.table() == {"right": "12.00", "left": "3.00", "both": "15.00", "asymmetry": "-120.0%"}
    assert "200 (left - right) / (left + right)" in panel.ui.volumeTable.item(3, 1).toolTip()
    segmentation = node.GetSegmentation()
    left = segmentation.GetSegmentIdBySegmentName("left")
    segmentation.SeparateSegmentLabelmap(left)
    draw(node, "left", blocks() > 0, scan)
    assert panel.table() == {
        "right": "12.00",
        "left": "15.00 (edited)",
        "both": "15.00 (edited)",
        "asymmetry": "+22.2% (edited)",
    }
    segmentation.RemoveSegment(left)
    assert panel.table() == {"right": "12.00", "left": "removed", "both": "12.00 (edited)"}


def test_a_script_gets_the_totals_and_what_was_not_assessed(logic, glioma, pair):
    result = logic.segment(exam(), glioma)
    assert (result.notAssessed, result.volumesMl["rim"], result.asymmetryPercent) == (["rim"], 0, {})
    assert (result.totalsMl, result.registered, result.mask) == ({"whole": pytest.approx(15)}, {}, None)
    assert logic.segment(addScan(), pair).asymmetryPercent == {"both": pytest.approx(-120)}


@pytest.mark.parametrize("transformed", [(), ("t1",), ("flair",), ("t1", "flair")])
def test_a_registered_copy_lies_on_the_first_volume_and_the_originals_stay(logic, glioma, transformed):
    volumes = exam()
    for name in transformed:
        volumes[name].SetAndObserveTransformNodeID(addLinearTransform(TURNED).GetID())
    before = [(localIjkToRas(each).tolist(), each.GetTransformNodeID()) for each in volumes.values()]
    result = logic.segment(volumes, glioma, stages=True)
    (copy,) = result.registered.values()
    assert np.allclose(localIjkToRas(copy), IJK_TO_RAS)
    assert copy.GetTransformNodeID() == result.mask.GetTransformNodeID() == volumes["t1"].GetTransformNodeID()
    assert np.array_equal(slicer.util.arrayFromVolume(copy), blocks())
    assert np.array_equal(maskOf(result.mask, "organs mask", volumes["t1"]), blocks() > 0)
    slicer.util.arrayFromVolume(copy)[:] = 0
    assert np.array_equal(slicer.util.arrayFromVolume(volumes["flair"]), blocks())
    assert [(localIjkToRas(each).tolist(), each.GetTransformNodeID()) for each in volumes.values()] == before


def test_a_copy_of_a_warped_volume_is_what_the_model_saw(logic, glioma):
    volumes = exam()
    volumes["flair"].SetAndObserveTransformNodeID(addGridTransform((-7, 0, 0)).GetID())
    copy = logic.segment(volumes, glioma, stages=True).registered["flair"]
    assert copy.GetParentTransformNode() is None
    assert np.allclose(slicer.util.arrayFromVolume(copy), blocks(), atol=0.01)


def test_the_option_is_offered_for_stages_is_stored_and_piles_up_nothing(panel, glioma):
    exam()
    panel.open("options")
    settle()
    assert not inSight(panel.ui.stagesBox)
    choose(panel, glioma)
    panel.press("stagesBox")
    assert panel.ui.optionsSection.text == "Options: registered sequences, organs mask"
    panel.segment()
    count = nodeCount()
    panel.segment()
    assert (nodeCount(), len(segmentations())) == (count, 2)
    slicer.mrmlScene.RemoveNode(panel.ui.outputSelector.currentNode())
    panel.segment()
    saveAndReopen()
    assert panel.ui.stagesBox.checked
    panel.segment()
    assert (len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")), len(segmentations())) == (3, 2)
    assert panel.chosen("t1", "flair") == ["anna_t1", "anna_flair"]
    panel.press("stagesBox")
    panel.segment()
    assert (len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")), len(segmentations())) == (2, 1)


def test_a_copy_or_mask_that_the_user_took_over_stays(logic, glioma):
    volumes = exam()
    first = logic.segment(volumes, glioma, stages=True)
    draw(first.mask, "organs mask", blocks() == 1, volumes["t1"])
    second = logic.segment(volumes | first.registered, glioma, first.segmentation, stages=True)
    second.registered["flair"].SetName("mine")
    third = logic.segment(volumes, glioma, second.mask, stages=True)
    logic.segment(volumes, glioma, first.segmentation)
    kept = [first.mask, first.registered["flair"], second.registered["flair"], third.segmentation]
    assert all(map(slicer.mrmlScene.IsNodePresent, kept))

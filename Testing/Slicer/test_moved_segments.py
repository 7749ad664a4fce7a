"""A segment that is moved without its scan counts as edited, and one that moves with it does not."""

import numpy as np
import pytest
import slicer
from Host.user import (
    addGridTransform,
    addLinearTransform,
    addScan,
    blocks,
    draw,
    saveAndReopen,
    segmentations,
)

ONE_SLICE = np.eye(4) + 4 * np.eye(4, k=1) * [0, 0, 0, 1]
TURNED = [[0, -1, 0, 40], [1, 0, 0, -7], [0, 0, 1, 12], [0, 0, 0, 1]]


def move(nodes, transform, harden=()):
    for node in nodes:
        node.SetAndObserveTransformNodeID(transform.GetID())
    for node in harden:
        node.HardenTransform()


def redraw(scan, node):
    for name, value in (("Liver", 1), ("Spleen", 4)):
        draw(node, name, np.roll(blocks() == value, 1, axis=2), scan)


ALONE = {
    "redrawn": redraw,
    "transformed": lambda _, node: move([node], addLinearTransform(ONE_SLICE)),
    "hardened": lambda _, node: move([node], addLinearTransform(ONE_SLICE), [node]),
    "warped": lambda _, node: move([node], addGridTransform((0, 0, 4))),
}
TOGETHER = {
    "not at all": lambda *_: None,
    "transformed": lambda *both: move(both, addLinearTransform(TURNED)),
    "hardened": lambda *both: move(both, addLinearTransform(TURNED), both),
    "scan hardened": lambda *both: move(both, addLinearTransform(TURNED), both[:1]),
    "warped": lambda *both: move(both, addGridTransform((0, 0, 4))),
}


def moved(panel, how):
    scan = addScan()
    how(scan, panel.segment(scan))
    before = panel.table()
    saveAndReopen()
    assert panel.table() == before
    return panel.logic.measure(segmentations()[0])


@pytest.mark.parametrize("how", ALONE.values(), ids=ALONE)
def test_a_segment_that_is_moved_alone_is_edited_and_outlasts_a_rerun(panel, how):
    assert [each.edited for each in moved(panel, how).structures] == [True, True]
    assert panel.table()["Liver"] == "12.0 (edited)"
    panel.segment()
    assert sum(node.GetSegmentation().GetNumberOfSegments() for node in segmentations()) == 4


@pytest.mark.parametrize("how", TOGETHER.values(), ids=TOGETHER)
def test_a_segment_that_moves_with_its_scan_is_still_the_models(panel, how):
    figures = moved(panel, how)
    assert [each.edited for each in figures.structures] == [False, False]
    assert "without the labels" not in " ".join(figures.warnings)


@pytest.mark.parametrize("harden", [False, True])
def test_a_scan_that_is_moved_alone_by_whole_voxels_is_warned_of(panel, harden):
    figures = moved(panel, lambda scan, _: move([scan], addLinearTransform(ONE_SLICE), [scan] * harden))
    assert "moved or resampled without the labels" in figures.warnings[0]
    node = panel.segment(slicer.util.getNode("scan"))
    assert (segmentations(), panel.logic.measure(node).warnings) == ([node], ())

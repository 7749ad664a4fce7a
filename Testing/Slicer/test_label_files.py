"""Label files name no scan, so the tabs Measure and Compare pair them by their grids."""

import numpy as np
import slicer
from Host.application import settle, waitUntil
from Host.user import IJK_TO_RAS, addSegmentation, blocks, draw

from ShuffleMixerCore.runtime.errors import InputError


def loadDate(name, millimeters):
    """A scan that lies so much higher, and its labels."""
    matrix = IJK_TO_RAS + millimeters * np.eye(4, k=1) * [0, 0, 0, 1]
    scan = slicer.util.addVolumeFromArray(blocks(), matrix, name)
    node = addSegmentation(scan)
    node.CreateDefaultDisplayNodes()
    draw(node, "tumor", blocks() == 1, scan)
    node.RemoveNodeReferenceIDs(node.GetReferenceImageGeometryReferenceRole())
    return scan, node


def choices(tab):
    settle()
    roles = [f"{date}{role}Selector" for date in ("prior", "current") for role in ("Scan", "Segmentation")]
    return tuple(getattr(tab.ui, role).currentNode() for role in roles)


def test_labels_find_the_only_scan_with_their_grid_and_never_one_of_two(panel):
    prior, current = loadDate("prior", 0), loadDate("current", 1.5)
    assert choices(panel.tab("Compare")) == (*prior, *current)
    assert panel.tab("Measure").ui.scanSelector.currentNode() is current[0]

    slicer.mrmlScene.Clear()
    prior, current = loadDate("prior", 0), loadDate("current", 0)
    assert choices(panel.tab("Compare")) == (prior[0], None, current[0], None)
    assert panel.tab("Measure").ui.scanSelector.currentNode() is None


def test_a_click_on_a_row_hides_the_outlines_of_the_other_date_only(panel):
    _, prior = loadDate("prior", 0)
    scan, current = loadDate("current", 1.5)
    second = addSegmentation(scan)
    second.CreateDefaultDisplayNodes()
    draw(second, "second reading", blocks() == 1, scan)
    panel.tab("Measure").measured().pick("second reading")
    assert [node.GetDisplayVisibility() for node in (prior, current, second)] == [0, 1, 1]


def test_a_date_that_has_labels_can_still_be_left_to_the_model(panel, monkeypatch):
    prior, current = loadDate("prior", 0), loadDate("current", 1.5)
    tab = panel.tab("Compare")
    tab.ui.priorSegmentationSelector.setCurrentNode(None)
    tab.press("swapButton")
    assert (choices(tab), tab.ui.modelRow.visible) == ((*current, prior[0], None), True)

    compared = []

    def startCompare(*dates, **_):
        compared.extend(dates)
        raise InputError("The echo worker does not compare.")

    monkeypatch.setattr(tab.logic, "startCompare", startCompare)
    tab.press("compareButton")
    waitUntil(lambda: compared)
    assert [node.GetName() for node, _ in compared] == ["mine", "prior - Organs"]

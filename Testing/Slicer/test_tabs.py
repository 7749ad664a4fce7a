"""A tab is one folder of the library and one entry of TABS."""

import sys
from pathlib import Path

import grimp
import pytest
import ShuffleMixerSegLib
import slicer
from Host import application
from Host.user import Panel, addScan, segmentNames

SHARED = ("Panels", "Worker", "Scene")  # each imports only those after it


@pytest.fixture
def widget(catalog, module, monkeypatch):
    """The module with the tab in `tabs/Example`."""
    folders = [*ShuffleMixerSegLib.__path__, str(Path(__file__).with_name("tabs"))]
    monkeypatch.setattr(ShuffleMixerSegLib, "__path__", folders)
    source = sys.modules["ShuffleMixerSeg"]
    monkeypatch.setattr(source, "TABS", (*source.TABS, "Example"))
    return application.openPanel(module)


def test_an_added_tab_follows_the_scene_runs_a_job_and_is_cleaned_up(widget):
    tab = Panel(widget)
    tab.ui = widget.panels["Example"].ui
    titles = [widget.tabs.tabText(index) for index in range(widget.tabs.count)]
    assert titles == ["Segment", "Measure", "Compare", "Hematoma growth", "Train", "Example"]
    widget.tabs.currentIndex = len(titles) - 1
    assert tab.shown("scan") == "No scan"

    first, second = addScan("first"), addScan("second")
    tab.ui.scanSelector.setCurrentNode(first)
    first.SetName("renamed")
    assert tab.shown("scan") == "renamed"
    slicer.mrmlScene.RemoveNode(first)
    assert tab.shown("scan") == "No scan"

    tab.press("askButton")
    application.waitUntil(lambda: tab.ui.askButton.enabled)
    assert tab.shown("status").startswith("process for auto")
    widget.tabs.currentIndex = 0
    assert segmentNames(Panel(widget).segment(second)) == ["Liver", "Spleen"]

    tab.ui.scanSelector.setCurrentNode(second)
    widget.cleanup()
    second.SetName("after cleanup")
    addScan()
    application.settle()
    assert tab.ui.scanLabel.text == "second"
    widget.parent.deleteLater()


def test_tabs_import_the_shared_folders_but_not_each_other():
    graph = grimp.build_graph("ShuffleMixerSegLib", cache_dir=None)
    tabs = set(sys.modules["ShuffleMixerSeg"].TABS)
    layers = ["Logic", tabs, *SHARED]
    assert graph.find_illegal_dependencies_for_layers(layers, containers={"ShuffleMixerSegLib"}) == set()

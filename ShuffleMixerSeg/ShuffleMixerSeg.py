"""The classes that Slicer looks for in a scripted module. The work is in ShuffleMixerSegLib."""

import importlib
from typing import Any

import qt
from ShuffleMixerSegLib import ExampleData
from ShuffleMixerSegLib.Logic import ShuffleMixerSegLogic
from ShuffleMixerSegLib.Panels.RunOnView import RunOnView
from ShuffleMixerSegLib.Scene import Terminology
from ShuffleMixerSegLib.SelfTest import ShuffleMixerSegTest
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

__all__ = ["ShuffleMixerSeg", "ShuffleMixerSegLogic", "ShuffleMixerSegTest", "ShuffleMixerSegWidget"]

# Folders of ShuffleMixerSegLib, from left to right. In the folder X, Panel.py defines XPanel, a BasePanel.
TABS = ("Segment", "Measure", "Compare", "Growth", "Train")


class ShuffleMixerSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Shuffle-Mixer Segmentation"
        parent.categories = ["Segmentation"]
        parent.dependencies = ["Segmentations", "Terminologies"]
        parent.contributors = ["The ShuffleMixer contributors"]
        parent.helpText = (
            "Segments organs and tumors with a 3D Shuffle-Mixer network. Choose a model "
            "and its scans, then click Segment. The tab Hematoma growth previews where a brain hematoma may "
            "spread. This is research software, not a medical device: check every result against the scan."
        )
        parent.acknowledgementText = (
            "An independent implementation of the paper <i>3D Shuffle-Mixer: An Efficient Context-Aware "
            "Vision Learner of Transformer-MLP Paradigm for Dense Prediction in Medical Volume</i>. Each "
            "model names its training data and terms under About this model."
        )
        ExampleData.registerWhenReady()
        Terminology.loadAfterStartup()


class ShuffleMixerSegWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        self.logic = ShuffleMixerSegLogic()
        self.panels = {name: _panelClass(name)(self.logic) for name in TABS}
        self.tabs = qt.QTabWidget()
        for panel in self.panels.values():
            self.tabs.addTab(panel.widget, panel.title)
        self.tabs.connect("currentChanged(int)", self.enter)
        self.runOn = RunOnView(self.logic)
        self.layout.addWidget(self.runOn.widget)  # first, since the tabs are as tall as the tallest
        self.layout.addWidget(self.tabs)

    def enter(self) -> None:
        """Only the tab in front is entered."""
        self.exit()
        list(self.panels.values())[self.tabs.currentIndex].enter()

    def exit(self) -> None:
        for panel in self.panels.values():
            panel.exit()

    def cleanup(self) -> None:
        """Slicer calls this when the module is reloaded and when the application quits."""
        self.tabs.disconnect("currentChanged(int)", self.enter)
        for panel in self.panels.values():
            panel.cleanup()
        self.runOn.cleanup()
        self.logic.close()


def _panelClass(folder: str) -> Any:
    return getattr(importlib.import_module(f"ShuffleMixerSegLib.{folder}.Panel"), f"{folder}Panel")

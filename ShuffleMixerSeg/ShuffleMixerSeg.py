"""The classes that Slicer looks for in a scripted module. The work is in ShuffleMixerSegLib."""

from typing import Any

from ShuffleMixerSegLib.Logic import ShuffleMixerSegLogic
from ShuffleMixerSegLib.SegmentPanel import SegmentPanel
from ShuffleMixerSegLib.SelfTest import ShuffleMixerSegTest
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

__all__ = ["ShuffleMixerSeg", "ShuffleMixerSegLogic", "ShuffleMixerSegTest", "ShuffleMixerSegWidget"]


class ShuffleMixerSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Shuffle-Mixer Segmentation"
        parent.categories = ["Segmentation"]
        parent.dependencies = ["Segmentations"]
        parent.contributors = ["The ShuffleMixer contributors"]
        parent.helpText = (
            "Segments organs and tumors with a 3D Shuffle-Mixer network, on this computer. Choose a model "
            "and its scans, then click Segment. This is research software, not a medical device: check every "
            "result against the scan."
        )
        parent.acknowledgementText = (
            "An independent implementation of the paper <i>3D Shuffle-Mixer: An Efficient Context-Aware "
            "Vision Learner of Transformer-MLP Paradigm for Dense Prediction in Medical Volume</i>. Each "
            "model names its training data and terms under About this model."
        )


class ShuffleMixerSegWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        self.logic = ShuffleMixerSegLogic()
        self.panel = SegmentPanel(self.logic, self.resourcePath("UI/ShuffleMixerSeg.ui"))
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        """Slicer calls this when the module is reloaded and when the application quits."""
        self.panel.cleanup()
        self.logic.close()

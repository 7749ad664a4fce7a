"""The test behind Slicer's Reload and Test button. It downloads nothing and leaves the user's nodes alone."""

# ruff: noqa: PT009 - Slicer runs this with unittest, where a bare assert would not show the values

from typing import Any

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from .Logic import ShuffleMixerSegLogic
from .Scene.Segments import SEGMENTATION_CLASS, makeSegments, measureSegments, replaceUntouched

_MODEL = "abdomen"
_IJK_TO_RAS = np.array([[-3.0, 0, 0, 120], [0, -3, 0, 90], [0, 0, 5, -60], [0, 0, 0, 1]])
_VOXEL_ML = 0.045


class ShuffleMixerSegTest(ScriptedLoadableModuleTest):
    """Shows that the installation works. A phantom says nothing about the model's accuracy."""

    def runTest(self) -> None:
        for test in (self.test_labelsLandOnTheirVoxels, self.test_theWorkerRunsTheModelAndKeepsIt):
            self.setUp()
            try:
                test()
            finally:
                self.doCleanups()
        self.delayDisplay("ShuffleMixer's self-test passed")

    def setUp(self) -> None:
        self.logic = ShuffleMixerSegLogic()
        self.addCleanup(self.logic.close)
        k, j, i = np.ogrid[:24, :60, :80]
        body = ((i - 40) / 38) ** 2 + ((j - 30) / 28) ** 2 + 0 * k < 1
        self.organ = ((i - 24) / 16) ** 2 + ((j - 28) / 18) ** 2 + ((k - 13) / 9) ** 2 < 1
        phantom = np.select([self.organ, body], [110, -80], -1000).astype(np.int16)
        self.volume = self._temporary(slicer.util.addVolumeFromArray(phantom, _IJK_TO_RAS, "Phantom"))
        self.output = self._temporary(slicer.mrmlScene.AddNewNodeByClass(SEGMENTATION_CLASS))

    def test_labelsLandOnTheirVoxels(self) -> None:
        card = self.logic.modelCard(_MODEL)
        label = card.labels[-1]
        segments = makeSegments(
            self.organ.astype(np.uint16) * label.value, card.labels, card.title, self.volume
        )
        segmentId = replaceUntouched(self.output, segments, self.volume)[label.value]
        shown = slicer.util.arrayFromSegmentBinaryLabelmap(self.output, segmentId, self.volume)
        np.testing.assert_array_equal(shown > 0, self.organ)
        self.assertEqual(self.output.GetSegmentation().GetSegment(segmentId).GetName(), label.name)
        self.assertAlmostEqual(
            measureSegments(self.output)[segmentId].milliliters, self.organ.sum() * _VOXEL_ML
        )

    def test_theWorkerRunsTheModelAndKeepsIt(self) -> None:
        if missing := self.logic.missingPackages():
            self.skipTest(f"Slicer lacks {', '.join(missing)}. Click Segment once to install them.")
        self.delayDisplay("Running the model on a phantom")
        first = self.logic.segment(self.volume, _MODEL, self.output)
        second = self.logic.segment(self.volume, _MODEL, self.output)
        self.assertEqual((first.modelLoaded, second.modelLoaded), (True, False))
        self.assertIs(second.segmentation, self.output)
        found = [name for name, milliliters in second.volumesMl.items() if milliliters > 0]
        self.assertEqual(self.output.GetSegmentation().GetNumberOfSegments(), len(found))
        for name, milliliters in first.volumesMl.items():
            self.assertAlmostEqual(second.volumesMl[name], milliliters, delta=1)

    def _temporary(self, node: Any) -> Any:
        self.addCleanup(slicer.mrmlScene.RemoveNode, node)
        return node

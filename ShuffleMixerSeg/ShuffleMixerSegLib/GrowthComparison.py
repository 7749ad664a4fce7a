"""A prediction's comparison with the real follow-up, in the scene."""

import dataclasses
from typing import Any

import numpy as np

from . import GrowthNodes as nodes
from .GrowthMasks import segmentOf
from .Scans import Scan, localIjkToRas
from .Segments import addSegments

COMPARISON = "comparison"
# By their values in the worker's map.
OUTCOMES = {
    1: ("baseline", (255, 255, 255)),
    2: ("hit", (60, 200, 90)),
    3: ("miss", (70, 130, 255)),
    4: ("false alarm", (255, 150, 40)),
}


@dataclasses.dataclass(frozen=True)
class ComparisonRecord:
    caveat: str
    scenario: str
    followUpTitle: str  # the scan and the segment
    baselineMl: float
    followUpMl: float
    agreement: float  # of the two heads once registered
    metrics: dict[str, dict[str, float | None]]  # by "model", "no growth" and "dilation", then by metric
    warnings: list[str]
    name: str = ""  # the segmentation's, until the user renames it


class Comparison:
    def __init__(self, segmentation: Any) -> None:
        self.segmentation = segmentation

    @property
    def record(self) -> ComparisonRecord:
        record = nodes.storedRecord(self.segmentation, ComparisonRecord)
        assert record is not None
        return record

    @property
    def followUpCt(self) -> Any:
        """Registered, on the baseline's grid."""
        return nodes.linked(self.segmentation, "FollowUpCt")

    def removeUnlessAdopted(self) -> None:
        if self.segmentation.GetName() == self.record.name and not nodes.holdsUsersWork(self.segmentation):
            nodes.removeNodes(self.followUpCt, self.segmentation)


def comparisonOf(prediction: Any) -> Comparison | None:
    """`prediction` is that result's segmentation node."""
    node = nodes.linked(prediction, "Comparison")
    return Comparison(node) if node and nodes.storedRecord(node, ComparisonRecord) else None


def addComparison(
    prediction: Any, outcomes: np.ndarray, followUp: np.ndarray, record: ComparisonRecord
) -> Comparison:
    """The arrays are (K, J, I) on the baseline's grid."""
    ct = nodes.scanUnder(prediction)
    ijkToRas = localIjkToRas(ct)
    segments = {
        value: segmentOf(Scan(outcomes == value, ijkToRas), *look) for value, look in OUTCOMES.items()
    }
    if (earlier := comparisonOf(prediction)) is not None:
        earlier.removeUnlessAdopted()
    name = f"{ct.GetName()} - {record.scenario} scenario against the follow-up ({record.caveat})"
    node = nodes.addSegmentation(COMPARISON, name, ct)
    node.GetDisplayNode().SetOpacity2DFill(0.4)
    addSegments(node.GetSegmentation(), segments)
    name = f"{ct.GetName()} - registered follow-up"
    nodes.link(
        node, "FollowUpCt", nodes.addVolume("registered follow-up", name, Scan(followUp, ijkToRas), ct)
    )
    nodes.storeRecord(node, dataclasses.replace(record, name=node.GetName()))
    nodes.link(prediction, "Comparison", node)
    return Comparison(node)

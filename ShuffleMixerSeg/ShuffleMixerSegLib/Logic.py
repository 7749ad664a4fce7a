"""The module's logic, as scripts get it from `slicer.util.getModuleLogic("ShuffleMixerSeg")`."""

from .Compare.Logic import CompareLogic
from .Growth.Logic import GrowthLogic
from .Segment.Logic import SegmentLogic
from .Train.Logic import TrainLogic


class ShuffleMixerSegLogic(SegmentLogic, CompareLogic):
    def __init__(self) -> None:
        super().__init__()
        self.growth = GrowthLogic(self.worker)
        self.training = TrainLogic(self)

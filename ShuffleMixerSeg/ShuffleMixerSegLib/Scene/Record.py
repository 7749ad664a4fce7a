"""What a run leaves on its segmentation node, so that its origin and warnings are saved with the scene."""

import dataclasses
import json
from typing import Any

import slicer

from ShuffleMixerCore.runtime.records import decode

from .Segments import SEGMENTATION_CLASS

_ATTRIBUTE = "ShuffleMixer.Record"
_VOLUME_ROLE = "ShuffleMixer.Volume"
_CHANNELS, _CHECKED = "ShuffleMixer.Channels1", "ShuffleMixer.Checked1"
_FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Structure:
    name: str
    segmentId: str | None  # None when the model did not find it
    decimals: int = 1


@dataclasses.dataclass(frozen=True)
class Total:
    name: str
    parts: list[str]  # the names of its structures
    isPair: bool  # the parts are a left and a right one, in that order
    decimals: int


@dataclasses.dataclass(frozen=True)
class Record:
    model: str  # a built-in name or a folder
    modelTitle: str
    finished: str  # ISO 8601, local time
    device: str
    warnings: list[str]
    structures: list[Structure]
    quality: str = "standard"
    roi: str | None = None  # the name of the ROI to which the result is confined
    frame: str | None = None  # as in "3 of 10"
    leastCertain: list[float] | None = None  # mm, in the space of the node's parent transform
    totals: list[Total] = dataclasses.field(default_factory=list)
    notAssessed: list[str] = dataclasses.field(default_factory=list)  # names of structures and totals
    confidence: dict[str, float] = dataclasses.field(default_factory=dict)  # by those names
    minConfidence: float = 0.0
    nodeNames: dict[str, str] = dataclasses.field(default_factory=dict)  # see `namesInWarnings`
    modelSha256: str | None = None  # of the model as it ran


def writeRecord(node: Any, record: Record) -> None:
    """Each frame of a sequence has its own record, and the browser copies it to the proxy."""
    node.SetAttribute(_ATTRIBUTE, json.dumps({"format": _FORMAT, **dataclasses.asdict(record)}))


def checkedNames(node: Any) -> list[str]:
    """The structures that the user has ticked as checked, since a model last ran into the node."""
    return _names(node, _CHECKED)


def setCheckedNames(node: Any, names: list[str]) -> None:
    node.SetAttribute(_CHECKED, json.dumps(names))


def segmentedChannels(node: Any) -> list[str]:
    """The channel of each of `segmentedVolumes`. Empty if the model has only one, or if that is not known."""
    return _names(node, _CHANNELS)


def _names(node: Any, attribute: str) -> list[str]:
    try:
        return list(decode(tuple[str, ...], json.loads(node.GetAttribute(attribute) or "[]")))
    except ValueError:
        return []


def setSegmentedVolumes(node: Any, volumes: list[Any], channels: list[str]) -> None:
    node.SetAttribute(_CHANNELS, json.dumps(channels))
    node.RemoveAttribute(_CHECKED)
    node.RemoveNodeReferenceIDs(_VOLUME_ROLE)
    for volume in volumes:
        node.AddNodeReferenceID(_VOLUME_ROLE, volume.GetID())


def readRecord(node: Any) -> Record | None:
    """None when the node holds no result, or one in a form that this version does not know."""
    try:
        fields = json.loads(node.GetAttribute(_ATTRIBUTE) or "{}")
        if fields.pop("format", None) != _FORMAT:
            return None
        fields["structures"] = [Structure(**entry) for entry in fields["structures"]]
        fields["totals"] = [Total(**entry) for entry in fields.get("totals", ())]
        return Record(**fields)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None


def segmentedVolumes(node: Any) -> list[Any]:
    """The volumes that the node's result came from, as far as they are still in the scene."""
    count = node.GetNumberOfNodeReferences(_VOLUME_ROLE)
    return list(filter(None, (node.GetNthNodeReference(_VOLUME_ROLE, index) for index in range(count))))


def namesInWarnings(scans: list[str], others: list[str]) -> dict[str, str]:
    """Each way in which warnings write these nodes' names, with what a report writes in its place."""
    ofScans = {written: "<scan>" for name in scans for written in (name, f'"{name}"')}
    return {f'"{name}"': "<name>" for name in others} | ofScans


def resultsInScene() -> dict[Any, Record]:
    """Records by segmentation node, oldest node first."""
    nodes = slicer.util.getNodesByClass(SEGMENTATION_CLASS)
    return {node: record for node in nodes if (record := readRecord(node))}

"""Sequences: the frames behind a proxy node, and new sequences in the same browser.

Frames are read where the sequence keeps them. Stepping the browser through them would add items to other
sequences, and undo unsaved changes to their proxies.
"""

from dataclasses import dataclass
from typing import Any

import slicer

from ShuffleMixerCore.runtime.errors import InputError

from .Scans import problemWithVoxels


@dataclass(frozen=True)
class Frames:
    browser: Any
    sequence: Any  # the first volume's
    contents: dict[str, dict[Any, Any]]  # by index value: the frame of each proxy


def browserOf(node: Any) -> Any:
    """The browser that replaces the node's content from frame to frame, or None."""
    for browser in slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode") if node else ():
        sequence = browser.GetSequenceNode(node)
        if sequence is not None and browser.GetPlayback(sequence):
            return browser
    return None


def framesOf(node: Any) -> list[Any]:
    """The frames behind a proxy, or an empty list for a node that is no proxy."""
    browser = browserOf(node)
    if browser is None:
        return []
    sequence = browser.GetSequenceNode(node)
    return [sequence.GetNthDataNode(number) for number in range(sequence.GetNumberOfDataNodes())]


def editedFrameOf(node: Any) -> Any:
    """The frame that a proxy shows and whose changes the browser keeps, or None."""
    browser = browserOf(node)
    if browser is None:
        return None
    sequence = browser.GetSequenceNode(node)
    number = max(
        browser.GetSelectedItemNumber(), 0
    )  # a new browser shows the first frame without selecting it
    value = browser.GetMasterSequenceNode().GetNthIndexValue(number)
    return sequence.GetDataNodeAtValue(value) if browser.GetSaveChanges(sequence) else None


def findFrames(volumes: list[Any], roi: Any) -> Frames:
    """Raises InputError unless the model can run on every frame of the first volume's sequence."""
    browser = browserOf(volumes[0])
    if browser is None or not framesOf(volumes[0]):
        raise InputError(
            f'"{volumes[0].GetName()}" is not a frame of a sequence. Choose the volume that a sequence '
            "browser shows, or segment this one alone."
        )
    if browser.GetRecordingActive():
        raise InputError(f'"{browser.GetName()}" is recording. Stop the recording first.')
    for volume in volumes:
        if browserOf(volume) is not browser:
            raise InputError(
                f'"{volume.GetName()}" does not follow the browser "{browser.GetName()}". Add its sequence '
                "to that browser in the Sequences module."
            )
        _requireStatic(volume.GetParentTransformNode(), browser)
    _requireStatic(roi, browser)
    sequence = browser.GetSequenceNode(volumes[0])
    values = map(sequence.GetNthIndexValue, range(sequence.GetNumberOfDataNodes()))
    contents = {value: {volume: _frame(browser, volume, value) for volume in volumes} for value in values}
    return Frames(browser, sequence, contents)


def _requireStatic(node: Any, browser: Any) -> None:
    while node is not None:
        if browser.GetSequenceNode(node) is not None:
            raise InputError(
                f'"{node.GetName()}" changes from frame to frame, and a run over every frame needs ROIs and '
                "transforms that stand still. Run without it; a transform can be put on the result afterward."
            )
        node = node.GetParentTransformNode()


def _frame(browser: Any, volume: Any, value: str) -> Any:
    sequence = browser.GetSequenceNode(volume)
    frame = sequence.GetDataNodeAtValue(value)
    name = f'"{sequence.GetName()}" at {sequence.GetIndexName()} {value}'
    if frame is None:
        raise InputError(f"{name} has no frame. Give all sequences the same index values.")
    if problem := problemWithVoxels(frame, name, volume):
        raise InputError(problem)
    return frame


def attachSequence(proxy: Any, items: dict[str, Any], frames: Frames) -> None:
    """Make `proxy` show `items`, by index value, in step with the frames. Its earlier sequence is removed."""
    browser, source = frames.browser, frames.sequence
    removeSequenceOf(proxy)
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", proxy.GetName())
    sequence.SetIndexName(source.GetIndexName())
    sequence.SetIndexUnit(source.GetIndexUnit())
    sequence.SetIndexType(source.GetIndexType())
    sequence.SetNumericIndexValueTolerance(source.GetNumericIndexValueTolerance())
    for value, item in items.items():
        sequence.SetDataNodeAtValue(item, value)
    # A frame that is added to the scan later gets nothing, rather than its neighbor's result.
    isMaster = browser.GetMasterSequenceNode() is source
    whenMissing = browser.MissingItemSetToDefault if isMaster else browser.GetMissingItemMode(source)
    with slicer.util.NodeModify(browser):
        browser.AddSynchronizedSequenceNodeID(sequence.GetID())
        browser.AddProxyNode(proxy, sequence, False)
        browser.SetMissingItemMode(sequence, whenMissing)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    if proxy.IsA("vtkMRMLSegmentationNode"):  # not earlier, or the empty proxy would overwrite a frame
        browser.SetSaveChanges(sequence, True)


def removeSequenceOf(proxy: Any) -> None:
    if (browser := browserOf(proxy)) is not None:
        sequence = browser.GetSequenceNode(proxy)
        browser.RemoveSynchronizedSequenceNode(sequence.GetID())
        slicer.mrmlScene.RemoveNode(sequence)

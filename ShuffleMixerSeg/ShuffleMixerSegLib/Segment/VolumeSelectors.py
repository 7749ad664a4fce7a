"""One volume selector for each channel of the chosen model."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import qt
import slicer

from ShuffleMixerCore.models.card import Channel, ModelCard
from ShuffleMixerCore.models.channels import channels_named, match_channels
from ShuffleMixerCore.models.sequence_names import are_of_one_exam

from ..Panels.NodeSelectors import NodeSelectors
from ..Panels.Widgets import showNode
from ..Scene.Scans import VOLUME_CLASS

_SERIES_NUMBER = re.compile(r"^\d+: ")  # the DICOM module puts it before the description


class VolumeSelectors:
    """Inserts its rows below the first row of a form layout. Rows are reused, and spare ones hidden."""

    def __init__(
        self, layout: Any, nodeSelectors: NodeSelectors, onChosen: Callable[[str, Any], None]
    ) -> None:
        self._layout = layout
        self._nodeSelectors = nodeSelectors
        self._onChosen = onChosen
        self._rows: list[tuple[Any, Any]] = []
        self._channels: Sequence[Channel] = ()

    def show(self, channels: Sequence[Channel], volumes: dict[str, Any]) -> None:
        self._channels = channels
        while len(self._rows) < len(channels):
            self._addRow()
        for index, (label, selector) in enumerate(self._rows):
            label.visible = selector.visible = index < len(channels)
            if index < len(channels):
                label.text = f"{channels[index].title}:"
                selector.objectName = f"volumeSelector_{channels[index].name}"
                showNode(selector, volumes[channels[index].name])
            else:
                selector.objectName = ""

    def _addRow(self) -> None:
        index = len(self._rows)
        label = qt.QLabel()
        label.setTextFormat(qt.Qt.PlainText)
        selector = slicer.qMRMLNodeComboBox()
        selector.nodeTypes = [VOLUME_CLASS]
        selector.showChildNodeTypes = False
        selector.noneEnabled = True
        selector.addEnabled = selector.removeEnabled = False

        def onChanged(volume: Any) -> None:
            if index < len(self._channels):
                self._onChosen(self._channels[index].name, volume)

        self._nodeSelectors.add(selector, onChanged)
        self._layout.insertRow(1 + index, label, selector)
        self._rows.append((label, selector))


def guessVolumes(card: ModelCard, volumes: list[Any]) -> dict[str, Any]:
    """Match volumes to channels by name. With one channel and one volume, the name does not matter."""
    channels, names = card.channels, [volume.GetName() for volume in volumes]
    if len(channels) == len(volumes) == 1:
        return {channels[0].name: volumes[0]}
    matches = match_channels(channels, names)
    if card.needs_one_of and len(matches) < len(channels) - 1:
        # A few matches are enough to run, so they must not be the remains of several exams.
        named = [name for name, found in zip(names, channels_named(channels, names), strict=True) if found]
        if len(named) > len(matches) or not are_of_one_exam(_SERIES_NUMBER.sub("", name) for name in named):
            return {}
    return {channel: volumes[index] for channel, index in matches.items()}

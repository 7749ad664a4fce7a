"""A structure's two diameters as Markups lines."""

from typing import Any

import slicer

from ShuffleMixerCore.reporting.measurements import Line, Measures
from ShuffleMixerSegLib.Scene.Transient import addTransientNode

from .Nodes import removeNodes

_COLORS = ((1.0, 0.9, 0.1), (0.3, 0.9, 1.0))
_GLYPH_SCALE = 1.5


class DiameterLines:
    """They only display figures, so they are locked, and are not saved with the scene."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []

    def show(self, measures: Measures) -> None:
        self.clear()
        lines = (measures.longest_diameter_ras_mm, measures.perpendicular_diameter_ras_mm)
        for name, ends, color in zip(
            ("Longest diameter", "Perpendicular diameter"), lines, _COLORS, strict=True
        ):
            if ends is not None:
                self._nodes.append(_addLine(name, ends, color))

    def clear(self) -> None:
        nodes, self._nodes = self._nodes, []
        removeNodes(*nodes)


def _addLine(name: str, ends: Line, color: tuple[float, float, float]) -> Any:
    line = slicer.vtkMRMLMarkupsLineNode()
    display = addTransientNode(line, name)
    display.SetSelectedColor(color)
    display.SetPropertiesLabelVisibility(False)  # the two labels would cover each other and the lesion
    display.SetGlyphScale(_GLYPH_SCALE)
    for point in ends:
        line.AddControlPointWorld(point)
    line.SetLocked(True)
    return line

"""Nodes that only illustrate a result."""

from typing import Any

import slicer


def addTransientNode(node: Any, name: str) -> Any:
    """Adds it to the scene and returns its display node. Neither is saved with the scene."""
    node.SetName(name)
    node.SetSaveWithScene(False)
    slicer.mrmlScene.AddNode(node)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetSaveWithScene(False)
    return display

"""The model folders that the user has added. They are in the application's settings, and outlast a scene."""

import json

import slicer

from ShuffleMixerCore.models.card import Task

# Each setting holds a JSON list. The number is the version of that format.
_KEYS = {"segmentation": "ShuffleMixer/ModelFolders1", "growth": "ShuffleMixer/GrowthModelFolders1"}


def addedFolders(task: Task) -> list[str]:
    return json.loads(slicer.app.userSettings().value(_KEYS[task], "[]"))


def setAdded(task: Task, folder: str, isAdded: bool) -> None:
    others = [other for other in addedFolders(task) if other != folder]
    slicer.app.userSettings().setValue(_KEYS[task], json.dumps(others + [folder] * isAdded))

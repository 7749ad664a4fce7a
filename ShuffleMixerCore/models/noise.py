"""A model's own noise: how far its volumes differ between two scans in which nothing has changed.

`Benchmarks/noise.py` measures it. The panel reads it too, so this needs the standard library alone.
"""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from ShuffleMixerCore.models.card import CARD_FILE, RESTORE_REMEDY
from ShuffleMixerCore.models.stage_models import model_files
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import file_sha256
from ShuffleMixerCore.runtime.records import decode, read_json, write_json

NOISE_FILE = "noise.json"
FORMAT_VERSION = 1
# The entries of a card, and of each of its labels, that bear on the volumes.
_CARD_ENTRIES = ("network", "preprocessing", "inference", "min_component_ml", "regions", "totals")
_LABEL_ENTRIES = ("value", "name", "single", "solid")
_SIZE_FACTOR = 2.0  # in percent, a small structure is noisier than a large one


@dataclass(frozen=True)
class StructureNoise:
    """`percent` is the larger of `resliced_percent`, the 95% limit over `pairs`, and a real rescan's change.

    `volume_ml` spans the volumes that it was measured on.
    """

    percent: float
    resliced_percent: float
    pairs: int
    volume_ml: tuple[float, float]
    rescan_percent: float | None = None

    def holds_for(self, volume_ml: float) -> bool:
        return self.volume_ml[0] / _SIZE_FACTOR <= volume_ml <= self.volume_ml[1] * _SIZE_FACTOR


@dataclass(frozen=True, kw_only=True)
class Noise:
    """`structures` are by the name of a label or a total. `measured_on` completes "measured on ..."."""

    format_version: int = FORMAT_VERSION
    model_sha256: str
    measured_on: str
    structures: dict[str, StructureNoise]


def model_sha256(folder: Path) -> str:
    """Of all that decides the model's volumes, its stages' models included, and not of the cards' wording."""
    parts: list[object] = []
    for file in model_files(folder):
        if file.name == CARD_FILE:
            card = read_json(file, RESTORE_REMEDY)
            parts.append([card.get(entry) for entry in _CARD_ENTRIES])
            parts.append([[label.get(entry) for entry in _LABEL_ENTRIES] for label in card["labels"]])
        else:
            parts.append(file_sha256(file))
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def read_noise(folder: Path) -> Noise | None:
    """None if it was never measured, or not for the model as it is now."""
    if not (path := folder / NOISE_FILE).is_file():
        return None
    remedy = "Delete it, or restore it from the model's source."
    if (data := read_json(path, remedy)).get("format_version") != FORMAT_VERSION:
        return None
    try:
        noise = decode(Noise, data)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. {remedy}") from error
    return noise if noise.model_sha256 == model_sha256(folder) else None


def write_noise(noise: Noise, folder: Path) -> None:
    write_json(folder / NOISE_FILE, asdict(noise))

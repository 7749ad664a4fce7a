"""Building a network from the name and the sizes that a model card holds."""

from dataclasses import asdict, dataclass
from typing import Any

from torch import nn

from ShuffleMixerCore.networks.config import PRESETS, ShuffleMixerConfig
from ShuffleMixerCore.networks.shuffle_mixer import ShuffleMixer
from ShuffleMixerCore.runtime.records import decode


def _config(architecture: str, sizes: dict[str, Any]) -> ShuffleMixerConfig:
    if architecture != "shuffle-mixer":
        raise ValueError(f"there is no network '{architecture}'")
    return decode(ShuffleMixerConfig, sizes)


def preset_sizes(architecture: str, preset: str) -> dict[str, Any]:
    return asdict(PRESETS[preset])


def build_network(
    architecture: str, sizes: dict[str, Any], inputs: int, outputs: int, window: int
) -> nn.Module:
    """Raises ValueError when the sizes do not describe a network for this window."""
    return ShuffleMixer(_config(architecture, sizes), inputs, outputs, window)

"""Organ and tumor segmentation with the 3D Shuffle-Mixer. Research software, not a medical device.

The names in `__all__` are the Python interface, which Docs/reference/python.md describes. Each loads on
first use, so importing this package loads neither torch nor numpy. The subpackages are internal.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.2.0"

__all__ = [
    "GrowthResult",
    "InputError",
    "MeasurementResult",
    "RunError",
    "SegmentationResult",
    "ShuffleMixer",
    "ShuffleMixerWarning",
    "UnsuitableError",
    "measure",
    "predict_growth",
    "segment",
]

if TYPE_CHECKING:
    from ShuffleMixerCore.api.growth import GrowthResult, predict_growth
    from ShuffleMixerCore.api.measurement import MeasurementResult, measure
    from ShuffleMixerCore.api.network import ShuffleMixer
    from ShuffleMixerCore.api.reporting import ShuffleMixerWarning
    from ShuffleMixerCore.api.segmentation import SegmentationResult, segment
    from ShuffleMixerCore.runtime.errors import InputError, RunError, UnsuitableError
else:  # a type checker that saw `__getattr__` would accept every misspelled name
    _MODULES = {
        "GrowthResult": "api.growth",
        "InputError": "runtime.errors",
        "MeasurementResult": "api.measurement",
        "RunError": "runtime.errors",
        "SegmentationResult": "api.segmentation",
        "ShuffleMixer": "api.network",
        "ShuffleMixerWarning": "api.reporting",
        "UnsuitableError": "runtime.errors",
        "measure": "api.measurement",
        "predict_growth": "api.growth",
        "segment": "api.segmentation",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, *(name for name in globals() if name.startswith("__"))]

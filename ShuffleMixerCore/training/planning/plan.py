"""The plan of a run: the model to make, and how to train it."""

from dataclasses import dataclass
from typing import Literal

from ShuffleMixerCore.models.card import ModelCard

_MAX_AMOUNT = 1000  # far beyond any use, and far below where numbers overflow


@dataclass(frozen=True)
class Optimization:
    """`warmup` and `frozen_norms` are shares of the run, at its start and at its end.

    `set_weights` says how often each data set gives a patch. Without them, every case does so alike.
    With a `class_balance` of 0 every voxel counts alike in the cross-entropy, and with 1 every class does.
    `distillation` weighs the loss that holds what the data does not label to the starting model's output.
    """

    batch: int = 2
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: float = 0.005
    weight_decay: float = 0.05
    warmup: float = 0.03
    frozen_norms: float = 0.15
    foreground_share: float = 0.6
    seed: int = 0
    set_weights: tuple[float, ...] = ()
    class_balance: float = 0.0
    distillation: float = 0.0

    def __post_init__(self) -> None:
        if self.batch < 1 or self.learning_rate <= 0 or min(self.weight_decay, self.seed) < 0:
            raise ValueError("batch and learning_rate must be positive, weight_decay and seed not negative")
        if not all(0 <= share <= 1 for share in (self.warmup, self.frozen_norms, self.foreground_share)):
            raise ValueError("warmup, frozen_norms and foreground_share must lie between 0 and 1")
        if not 0 <= self.class_balance <= 1:
            raise ValueError("class_balance must lie between 0 and 1")
        if max(self.learning_rate, self.weight_decay) > _MAX_AMOUNT:
            raise ValueError(f"the limit for learning_rate and weight_decay is {_MAX_AMOUNT:,}")
        if not all(0 < weight <= _MAX_AMOUNT for weight in self.set_weights):
            raise ValueError(f"set_weights must be positive, and at most {_MAX_AMOUNT:,}")
        if not 0 <= self.distillation <= _MAX_AMOUNT:
            raise ValueError(f"distillation must lie between 0 and {_MAX_AMOUNT:,}")
        if self.seed >= 2**64:
            raise ValueError(f"the limit for the seed is {2**64 - 1}")


@dataclass(frozen=True)
class Augmentation:
    """The largest change of each kind; 0 turns it off. Intensities are in normalized units.

    `missing_channel`, `lesions`, `slab` and `clipping` are shares of the patches.
    `fading` is for a model of lesions, and `lesions` for one of organs in CT.
    With `in_plane`, axial slices are deformed all alike and never blended, which suits thick ones.
    """

    rotation_degrees: float = 15.0
    scaling: float = 0.15
    elastic_voxels: float = 1.0
    mirror: bool = False
    continue_scan: bool = False
    thickest_slice_mm: float = 0.0
    contrast_agent: bool = False
    gain: float = 0.15
    shift: float = 0.1
    bias_field: float = 0.15
    label_shift: float = 0.0
    noise: float = 0.1
    gamma: float = 0.0
    fading: float = 0.0
    missing_channel: float = 0.0
    lesions: float = 0.0
    slab: float = 0.0
    clipping: float = 0.0
    in_plane: bool = False

    def __post_init__(self) -> None:
        if min(vars(self).values()) < 0:
            raise ValueError("no amount of augmentation may be negative")
        if max(vars(self).values()) > _MAX_AMOUNT:
            raise ValueError(f"the limit for any amount of augmentation is {_MAX_AMOUNT:,}")


NO_AUGMENTATION = Augmentation(
    rotation_degrees=0, scaling=0, elastic_voxels=0, gain=0, shift=0, bias_field=0, noise=0
)


@dataclass(frozen=True)
class Plan:
    model: ModelCard
    optimization: Optimization = Optimization()
    augmentation: Augmentation = Augmentation()

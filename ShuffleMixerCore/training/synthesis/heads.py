"""MR scans painted from label maps of whole heads, after SynthSeg (Billot et al., 2023).

The label maps have FreeSurfer's numbers, and 500 or more outside the brain. Arrays are (R, A, S).
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from ShuffleMixerCore.training.augmentation.intensity import blurred
from ShuffleMixerCore.training.augmentation.interpolation import upsampled

SEQUENCES = ("t1", "t1ce", "t2", "flair")
LEFT_HIPPOCAMPUS, RIGHT_HIPPOCAMPUS = 17, 53
_CSF, _OUTSIDE_BRAIN = 24, 500
TUMOR, _EDEMA, _FAT = 600, 601, 602

# By tissue: its labels, and its usual brightness in each of SEQUENCES, where white matter is 1.
_TISSUES: dict[str, tuple[tuple[int, ...], tuple[float, float, float, float]]] = {
    "white matter": ((2, 41, 7, 46, 25, 57, 30, 62), (1, 1, 1, 1)),
    "brain stem": ((16, 28, 60, 85, 512, 530), (0.94, 0.95, 1.08, 1.05)),
    "cortex": ((3, 42, 8, 47), (0.73, 0.8, 1.42, 1.22)),
    "mesial temporal": ((17, 53, 18, 54), (0.73, 0.8, 1.48, 1.32)),
    "striatum": ((11, 50, 12, 51, 26, 58), (0.83, 0.88, 1.22, 1.13)),
    "thalamus": ((10, 49), (0.89, 0.92, 1.15, 1.08)),
    "pallidum": ((13, 52), (0.96, 0.97, 0.88, 0.9)),
    "ventricles": ((4, 43, 5, 44, 14, 15, 72), (0.3, 0.35, 2.9, 0.25)),
    "choroid plexus": ((136, 163, 137, 164), (0.55, 1.25, 2.0, 1.05)),
    "outer fluid": ((_CSF,), (0.33, 0.45, 2.5, 0.32)),
    "arteries": ((502,), (0.6, 1.5, 0.4, 0.4)),
    "veins": ((514,), (0.6, 1.8, 0.5, 0.5)),
    "eyes": ((506,), (0.3, 0.35, 2.9, 0.3)),
    "muscle": ((507, 508), (0.7, 0.85, 0.65, 0.65)),
    "fat": ((_FAT,), (1.7, 1.6, 1.7, 1.4)),
    "mucosa": ((509,), (0.7, 1.5, 1.8, 1.3)),
    "skin": ((511,), (0.9, 1, 0.9, 0.9)),
    "bone": ((515,), (0.15, 0.2, 0.15, 0.12)),
    "marrow": ((516,), (0.9, 0.9, 0.9, 0.7)),
    "tumor": ((TUMOR,), (0.5, 0.9, 2.3, 1.5)),
    "edema": ((_EDEMA,), (0.75, 0.78, 1.9, 1.8)),
}


def brain_of(labels: np.ndarray) -> np.ndarray:
    """The brain with the fluid in and around it."""
    return ndimage.binary_fill_holes((labels > 0) & (labels < _OUTSIDE_BRAIN))


def with_fat(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The maps have one label for muscle and fat, which is here split at random."""
    fat = smooth_noise(labels.shape, rng.uniform(3, 8), rng) > rng.uniform(-0.8, 0.6)
    return np.where((labels == 507) & fat, _FAT, labels)


def with_tumor(labels: np.ndarray, brain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An irregular mass of up to 30 voxels in radius, with a rim of edema."""
    center, radius = rng.choice(np.argwhere(brain[::4, ::4, ::4])) * 4, rng.uniform(10, 30)
    offsets = np.ix_(*(np.arange(size) - at for size, at in zip(labels.shape, center, strict=True)))
    distance = np.sqrt(sum(offset**2 for offset in offsets)) / radius
    distance += 0.2 * smooth_noise(labels.shape, 10, rng)
    labels = np.where(brain & (distance < 1) & (labels != _CSF), _EDEMA, labels)
    return np.where(brain & (distance < rng.uniform(0.4, 1)), TUMOR, labels)


def painted(labels: np.ndarray, sequence: str | None, rng: np.random.Generator) -> np.ndarray:
    """A scan in one of SEQUENCES, or in a random contrast for None."""
    levels = np.zeros(max(int(labels.max()), _FAT) + 1, np.float32)
    contrast = rng.uniform(0.6, 1.25)
    for values, usual in _TISSUES.values():
        if sequence is None:
            level = rng.uniform(0.05, 0.4 if values == (515,) else 2)
        elif values[0] > _OUTSIDE_BRAIN and values[0] != 512:
            level = usual[SEQUENCES.index(sequence)] * rng.uniform(0.55, 1.35)
        else:
            level = usual[SEQUENCES.index(sequence)] ** (contrast * rng.uniform(0.85, 1.15))
        levels[list(values)] = level
    roughness = np.where(labels > _OUTSIDE_BRAIN, np.float32(0.2), np.float32(0.035))
    texture = 1 + roughness * rng.uniform(0.4, 1.3) * smooth_noise(labels.shape, 2.5, rng)
    bias_field = np.exp(rng.uniform(0, 0.12) * smooth_noise(labels.shape, 50, rng))
    scan = blurred(torch.from_numpy(levels[labels] * texture * bias_field)[None])[0].numpy()
    noise = rng.standard_normal((2, *labels.shape), np.float32) * rng.uniform(0.005, 0.05)
    return np.hypot(scan + noise[0], noise[1])  # a magnitude image's noise is Rician


def as_t2(t1: np.ndarray, brain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A real head whose brain has the inverse contrast, with bright fluid."""
    scaled = t1 / np.percentile(t1[brain], 75)
    inverse = np.interp(scaled, (0, 0.25, 0.45, 0.8, 1, 1.5), (1, 2.8, rng.uniform(2, 2.8), 1.35, 1, 0.8))
    return np.where(brain, inverse, scaled * rng.uniform(0.5, 1.3)).astype(np.float32)


def with_dark_tumor(t1: np.ndarray, tumor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As a strongly weighted T1 shows a cyst or a low-grade glioma: almost as dark as the air."""
    weight = blurred(torch.from_numpy(tumor.astype(np.float32))[None])[0].numpy()
    return t1.astype(np.float32) ** rng.uniform(1, 2) * (1 - rng.uniform(0.3, 0.9) * weight)


def phase_sensitive(t1: np.ndarray, brain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An inversion recovery with its sign kept: the air is gray, and fluid is darker than that."""
    scaled = t1 / np.percentile(t1[brain], 75)
    signed = np.where(brain, scaled - rng.uniform(0.5, 1), scaled * rng.uniform(0.1, 0.5))
    return (signed + rng.uniform(0.8, 2.5)).clip(0).astype(np.float32)


def smooth_noise(shape: Sequence[int], grain_voxels: float, rng: np.random.Generator) -> np.ndarray:
    """With a standard deviation near 1."""
    coarse = rng.standard_normal([1, *(int(size / grain_voxels) + 2 for size in shape)], np.float32)
    return 1.8 * upsampled(torch.from_numpy(coarse), shape, align_corners=True)[0].numpy()

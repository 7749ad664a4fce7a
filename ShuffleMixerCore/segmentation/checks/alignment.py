"""Whether two sequences on one grid show their edges in the same places, whatever their contrast."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, product

import numpy as np
from scipy import fft, ndimage

from ShuffleMixerCore.imaging.volume import Volume

_TOLERANCE_MM = 2.5
_MIN_PEAK_SIGMAS = (
    7.0  # standard deviations by which a best fit must stand out from those of all other shifts
)
_SHIFTED_OCTANTS, _UNMATCHED_OCTANTS = 3, 6
_MIN_VOXELS_TO_MATCH = 30_000  # voxels; in fewer, even aligned edges need not stand out


def misaligned(samples: list[Volume], share_edges: bool) -> list[Volume]:
    """The samples that fit the first clearly better when shifted. Shifting each octant also finds rotations.

    Where the channels `share_edges`, as MR sequences do, one that fits at no shift is misaligned as well.
    """
    first, *others = samples
    spectra, found = list(_edge_spectra(first)), []
    must_match = share_edges and np.count_nonzero(first.voxels) >= _MIN_VOXELS_TO_MATCH
    for other in others:
        shifts = [_shift_mm(a, b, first.spacing) for a, b in zip(spectra, _edge_spectra(other), strict=True)]
        shifted = sum(shift is not None and shift > _TOLERANCE_MM for shift in shifts)
        if shifted >= _SHIFTED_OCTANTS or (must_match and shifted + shifts.count(None) >= _UNMATCHED_OCTANTS):
            found.append(other)
    return found


def edge_field(sample: Volume) -> np.ndarray:
    """(6, i, j, k): the edges' directions without their signs (normalized gradient fields)."""
    gradient = np.stack(np.gradient(sample.voxels, *sample.spacing)).astype(np.float32)
    # A mask's outline is left out: one mask is often laid over all sequences, aligned or not.
    gradient *= ndimage.minimum_filter(sample.voxels != 0, 3)
    energy = (gradient**2).sum(axis=0)
    energy += np.median(energy[energy > 0]) if energy.any() else 1
    gradient /= np.sqrt(energy)
    isotropic = (gradient**2).mean(axis=0)
    pairs = combinations_with_replacement(range(3), 2)
    return np.stack([gradient[a] ** 2 - isotropic if a == b else gradient[a] * gradient[b] for a, b in pairs])


def _edge_spectra(sample: Volume) -> Iterator[np.ndarray]:
    """The Fourier transform of each octant of the edge field."""
    field = edge_field(sample)
    halves = [(slice(0, size // 2), slice(size // 2, None)) for size in sample.voxels.shape]
    shape = [2 * fft.next_fast_len(size // 4 + 2, real=True) for size in sample.voxels.shape]
    for octant in product(*halves):
        block = field[:, *octant]
        yield fft.rfftn(block - block.mean(axis=(1, 2, 3), keepdims=True), shape, axes=(1, 2, 3))


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return fft.irfftn((first * second.conj()).sum(axis=0))


def _shift_mm(first: np.ndarray, second: np.ndarray, spacing: np.ndarray) -> float | None:
    """The length of the shift at the peak of the cross-correlation. None if no peak stands out."""
    correlation = _correlation(first, second)
    if not correlation.max() > _MIN_PEAK_SIGMAS * correlation.std():
        return None
    return float(np.linalg.norm(_peak(correlation) * spacing))


def _peak(correlation: np.ndarray) -> np.ndarray:
    """The shift of the best fit in voxels, refined by a parabola along each axis."""
    index = np.array(np.unravel_index(correlation.argmax(), correlation.shape))
    before, after = (
        np.array([correlation[*(index + s) % correlation.shape] for s in n * np.eye(3, dtype=int)])
        for n in (-1, 1)
    )
    refined = index + (after - before) / (4 * correlation.max() - 2 * (after + before) + 1e-9)
    half = np.array(correlation.shape) / 2
    return (refined + half) % correlation.shape - half

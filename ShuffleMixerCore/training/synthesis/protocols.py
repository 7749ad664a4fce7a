"""The same patient in another contrast phase, after a contrast drink, or with arms and table in view."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

AIR_HU = -1000.0
_PLAIN_HU, _BONE_HU = 40.0, 275.0
PHASES = ("none", "arterial", "venous", "delayed")
# Rough textbook attenuations in HU for each of PHASES, by a word of the organ's name.
_ORGAN_HU = {
    "spleen": (47, 115, 115, 80),
    "kidney": (32, 140, 170, 125),
    "liver": (56, 70, 110, 85),
    "aorta": (42, 310, 155, 100),
    "cava": (40, 75, 130, 95),
    "veins": (40, 110, 165, 100),
    "pancreas": (40, 100, 85, 65),
    "adrenal": (20, 70, 65, 45),
}
_OTHER_ENHANCEMENT = (0.1, 0.8, 1.0, 0.6)


def in_phase(
    scan: np.ndarray, labels: np.ndarray, names: Mapping[int, str], phase: str, rng: np.random.Generator
) -> np.ndarray:
    """A contrast-enhanced `scan` in another phase.

    Organs keep their noise. Unlabeled bowel and vessels all change by one factor.
    """
    column, smooth = PHASES.index(phase), ndimage.gaussian_filter(scan, 0.7)
    near_bone = ndimage.binary_dilation(
        ndimage.binary_opening(scan >= _BONE_HU - 5) & (labels == 0), iterations=2
    )
    change = (_OTHER_ENHANCEMENT[column] - 1) * np.clip(smooth - _PLAIN_HU, 0, None) * ~near_bone
    for value, name in names.items():
        levels = next((hu for word, hu in _ORGAN_HU.items() if word in name), None)
        if levels and (own := labels == value).any():
            wanted, level = levels[column] * rng.uniform(0.85, 1.15), float(np.median(scan[own]))
            inside = np.clip((smooth[own] + 80) / (level + 80), 0, 1)  # less where fat shares the voxel
            pattern = np.clip(smooth[own] - level, -30, None) * (_OTHER_ENHANCEMENT[column] - 1)
            change[own] = (wanted - level + pattern) * inside
    return scan + ndimage.gaussian_filter(change, 0.4)


def with_oral_contrast(
    scan: np.ndarray, labels: np.ndarray, stomach: int, spacing: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Parts of the stomach and of the bowel filled with contrast agent, from faint to as bright as bone.

    The bowel has no label. It is taken to be the unlabeled tissue that lies deep and away from bone,
    which includes some muscle.
    """
    smooth = ndimage.gaussian_filter(scan, 0.7)
    depth = ndimage.distance_transform_edt(body_of(scan), sampling=(*spacing[:2], 1e3))
    bone = ndimage.binary_dilation(ndimage.binary_opening(scan >= _BONE_HU - 5), iterations=2)
    hollow = ((labels == 0) & ~ndimage.binary_dilation(labels > 0) & ~bone) | (labels == stomach)
    cells = np.ceil(np.array(scan.shape) * spacing / 45).astype(int) + 1
    where, level = (ndimage.zoom(rng.random(cells), np.array(scan.shape) / cells, order=1) for _ in range(2))
    filled = ndimage.binary_opening(hollow & (depth > 22) & (smooth > -30) & (where > 0.42))
    change = np.clip(30 + 380 * level - smooth, 0, None) * filled
    return scan + ndimage.gaussian_filter(change, 0.5)


def body_of(scan: np.ndarray) -> np.ndarray:
    """The body's mask. It also works on a scan whose air is clipped to a value just below fat."""
    tissue = ndimage.binary_closing(scan > max(scan.min() + 8, -500), np.ones((3, 3, 1)), border_value=0)
    return np.stack([ndimage.binary_fill_holes(plane) for plane in np.moveaxis(tissue, 2, 0)], axis=2)


def with_surroundings(
    scan: np.ndarray, labels: np.ndarray, spacing: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """On a wider grid, with air at -1000 HU, two arms at the sides and a table below."""
    margins = [(int(mm / step),) * 2 for mm, step in zip((80, 45, 0), spacing, strict=True)]
    body, labels = np.pad(body_of(scan), margins), np.pad(labels, margins)
    body |= labels > 0
    scan = np.where(body, np.pad(scan, margins), AIR_HU)
    right, front, up = np.ix_(*(np.arange(n) * step for n, step in zip(scan.shape, spacing, strict=True)))
    wide = body.mean(axis=2) > 0.3
    (left_edge, right_edge), (back, belly) = (
        np.flatnonzero(wide.any(axis=1 - axis))[[0, -1]] * spacing[axis] for axis in (0, 1)
    )
    added = np.full(scan.shape, AIR_HU, np.float32)
    sag = back - rng.uniform(8, 20) + (right - right.mean()) ** 2 / rng.uniform(900, 2500)
    for depth in (0, rng.uniform(15, 30)):
        added[np.broadcast_to(np.abs(front - sag + depth) < spacing[1], scan.shape)] = rng.uniform(60, 400)
    for edge, outward in ((left_edge, -1), (right_edge, 1)):
        radius = rng.uniform(32, 48)
        height = back + (belly - back) * rng.uniform(0.25, 0.6) + up * rng.uniform(-0.1, 0.2)
        across = right - edge - outward * radius * rng.uniform(0.7, 1)
        distance, off_bone = (np.hypot(across + mm, front - height) for mm in (0, rng.uniform(-8, 8)))
        added[distance < radius] = -95
        added[distance < radius * rng.uniform(0.7, 0.9)] = rng.uniform(40, 65)
        added[off_bone < 11], added[off_bone < 5] = 1000, 0
    added = ndimage.gaussian_filter(added, 1 / spacing) + rng.normal(0, 10, scan.shape)
    return np.where(body, scan, added), labels


def unclipped_head(scan: np.ndarray) -> np.ndarray:
    """A head that was stored in a brain window, with the values that air, fat and bone would have had."""
    darkest, brightest = scan <= scan.min() + 2, scan >= scan.max() - 5
    restored = np.where(brightest, 800, np.where(darkest, -80, scan))
    return np.where(ndimage.binary_dilation(body_of(scan), np.ones((3, 3, 1))), restored, AIR_HU)


def unclipped_trunk(scan: np.ndarray) -> np.ndarray:
    """A trunk that was stored in a liver window, with about the values that fat and bone would have had."""
    low, high = float(scan.min()), float(scan.max())
    return np.interp(scan, (low + 3, low + 18, high - 6, high), (-110, low + 18, high - 6, 240))

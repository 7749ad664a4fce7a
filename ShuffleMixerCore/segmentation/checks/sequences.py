"""How the channels of one case relate: whether they repeat each other or were exchanged."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy import ndimage

from ShuffleMixerCore.imaging.grids import cropped
from ShuffleMixerCore.imaging.resampling import bounding_box, onto_grid
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.segmentation.checks.body import subsampled

_COPY_CORRELATION = (
    0.999  # the correlation of a rescaled copy; real T1 before and after contrast stay under 0.98
)
_MIN_GRAY_LEVELS = 16  # drawn phantoms with fewer gray values may be in proportion by chance
_MIN_VOXELS = 1000
_RIM_MM = 4
_MIN_GAIN = 10.0  # in squared standard deviations, by which another order must fit better
_MIN_GAIN_OF_SUBSETS = 16.0  # with fewer channels there are fewer measures, and more false alarms


def without_blanks(volumes: Mapping[str, Volume]) -> Mapping[str, Volume]:
    """Drops the all-zero volumes, which data sets use in place of a missing sequence."""
    if len(volumes) < 2:
        return volumes
    return {name: volume for name, volume in volumes.items() if volume.voxels.any()} or volumes


def on_one_grid(volumes: Mapping[str, Volume]) -> dict[str, Volume]:
    """Subsampled float32 copies on the first one's grid, cropped to their content. Empty for one volume."""
    if len(volumes) < 2:
        return {}
    first = next(iter(volumes.values()))
    grid = subsampled(first)
    moved = {
        name: subsampled(volume).voxels if volume.shares_grid(first) else onto_grid(volume, grid, 0)[0]
        for name, volume in volumes.items()
    }
    box = bounding_box(np.any([voxels != 0 for voxels in moved.values()], axis=0))
    if min(part.stop - part.start for part in box) < 2:
        box = tuple(slice(0, size) for size in grid.voxels.shape)
    affine = cropped(grid, box).affine
    return {name: Volume(moved[name][box].astype(np.float32), affine, v.name) for name, v in volumes.items()}


def without_rim(samples: Mapping[str, Volume]) -> dict[str, Volume]:
    """Masked samples on one grid, with 0 in the mask's outer millimeters."""
    first = next(iter(samples.values()))
    depth = ndimage.distance_transform_edt(np.pad(first.voxels != 0, 1), sampling=first.spacing)
    inner = depth[1:-1, 1:-1, 1:-1] > _RIM_MM
    return {name: each.with_voxels(each.voxels * inner) for name, each in samples.items()}


def are_copies(first: Volume, second: Volume) -> bool:
    """Whether two samples on one grid differ only in scale and rounding."""
    common = (first.voxels > first.voxels.min()) & (second.voxels > second.voxels.min())
    pair = first.voxels[common], second.voxels[common]
    varies = all(len(np.unique(values[::7])) >= _MIN_GRAY_LEVELS for values in pair)
    return bool(varies and np.corrcoef(*pair)[0, 1] >= _COPY_CORRELATION)


class Contrast:
    """Measures of a case's channels that do not depend on their scale. `samples` come from `on_one_grid`."""

    def __init__(self, samples: Mapping[str, Volume]) -> None:
        self._names = list(samples)
        self._shapes: list[dict[str, float]] = []
        if not samples:
            return
        stack = np.stack([sample.voxels for sample in samples.values()])
        values = stack[:, (stack != 0).all(axis=0)]
        values = values[:, :: values.shape[1] // 50_000 + 1]
        if values.shape[1] < _MIN_VOXELS:
            return
        darkest, dark, lower, middle, upper, bright, brightest = np.percentile(
            values, (0.5, 5, 25, 50, 75, 95, 99.5), axis=1
        )
        if not (upper > lower).all():
            return
        for n, width in enumerate(upper - lower):
            self._shapes.append(
                {
                    "skew": float((bright[n] + dark[n] - 2 * middle[n]) / (bright[n] - dark[n])),
                    "bright tail": float(np.log((brightest[n] - lower[n]) / width)),
                    "dark tail": float(np.log((upper[n] - darkest[n]) / width)),
                }
            )
        self._correlations = np.corrcoef(values.clip(darkest[:, None], brightest[:, None]))

    def measures(self, roles: Sequence[str] | None = None) -> dict[str, float]:
        """By name, with the channels taken as `roles`. Empty when the case has too little to measure."""
        roles = roles or self._names
        found = {
            f"{role} {name}": value
            for role, shape in zip(roles, self._shapes, strict=False)
            for name, value in shape.items()
        }
        for a, b in combinations(range(len(self._shapes)), 2):
            found[" with ".join(sorted((roles[a], roles[b])))] = float(self._correlations[a, b])
        return found

    def likelier_roles(
        self, typical: Mapping[str, tuple[float, float]], absent: Sequence[str] = ()
    ) -> dict[str, str]:
        """Given channel -> the one that it looks like, if another order fits `typical` far better."""
        best, count = [*self._names, *absent], len(self._names)
        if not self._shapes or any(
            self.measures(roles).keys() - typical.keys() for roles in [best, *_swaps(best)]
        ):
            return {}

        def misfit(roles: Sequence[str]) -> float:
            return sum(
                ((value - typical[name][0]) / typical[name][1]) ** 2
                for name, value in self.measures(roles).items()
            )

        while misfit(swapped := min(_swaps(best), key=misfit)) < misfit(best):
            best = swapped
        min_gain = _MIN_GAIN_OF_SUBSETS if absent else _MIN_GAIN
        if misfit(self._names) - misfit(best) < max(min_gain, misfit(self._names) / 4):
            return {}
        return {given: role for given, role in zip(self._names, best[:count], strict=True) if given != role}


def _swaps(roles: list[str]) -> list[list[str]]:
    return [[{a: b, b: a}.get(role, role) for role in roles] for a, b in combinations(roles, 2)]

"""The stage `register`: undoing the patient's motion between the channels of one exam."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ShuffleMixerCore.imaging.grids import affine_at, box_around, cropped, shape_at
from ShuffleMixerCore.imaging.itk_images import matrix_of, ras_image
from ShuffleMixerCore.imaging.resampling import resize
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.preprocessing.steps import Registered
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.parallel import parallel_map
from ShuffleMixerCore.runtime.progress import Progress


class _Level(NamedTuple):
    spacing_mm: float
    sigma_mm: float
    samples: int
    first_step_mm: float
    last_step_mm: float


_LEVELS = (_Level(6, 8, 2_000, 8, 0.5), _Level(4, 3, 4_000, 2, 0.2), _Level(2, 1, 20_000, 0.7, 0.05))
_MAX_ITERATIONS = 100
_BINS = 32
# ITK's optimizer takes steps of one length in radians and in its unit of distance. So that unit is about
# a head's radius, at which both move the anatomy alike.
_UNIT_MM = 60.0
_TO_UNITS = np.diag([1 / _UNIT_MM] * 3 + [1])
_MARGIN_MM = 10  # of air around the tissue, so that its outline counts
_ALIGNED_MM, _ALIGNED_VOXELS = 1.0, 0.25  # the larger of these is the least motion that is undone


def register(volumes: Mapping[str, Volume], progress: Progress) -> tuple[dict[str, Volume], Registered]:
    """Only the affines change, so the voxels are interpolated once, when the channels are resampled.

    A channel that is aligned already, or blank, is returned as it is.
    """
    transforms = {name: np.eye(4) for name in volumes}
    names = [name for name, each in volumes.items() if _shows_something(each)]
    if len(names) > 1:
        progress.update(0)
        fixed, others = _Pyramid.of(volumes[names[0]]), names[1:]

        def transform_of(name: str) -> np.ndarray:
            moving = _Pyramid.of(volumes[name])
            found = _to_fixed(fixed, moving)
            return np.eye(4) if _is_negligible(found, fixed, moving) else found

        with parallel_map(transform_of, others, parallel=True) as results:
            for done, (name, transform) in enumerate(zip(others, results, strict=True), 1):
                transforms[name] = transform
                progress.update(done / len(others))
    step = Registered(transforms)
    return step.moved(volumes), step


def rigid_fits(fixed: Volume, moving: Volume) -> Iterator[np.ndarray]:
    """Candidates for the transform from `moving` to `fixed`, two heads that were scanned on different days.

    They start from the heads' centers, from their tops, since one scan may end higher, and from the headers.
    """
    if not (_shows_something(fixed) and _shows_something(moving)):
        return
    pyramid = _Pyramid.of(fixed)
    here, there = pyramid.points[:3], _Pyramid.of(moving).points[:3]
    centers = here.mean(axis=1) - there.mean(axis=1)
    for shift in (centers, (*centers[:2], here[2].max() - there[2].max()), (0, 0, 0)):
        start = np.eye(4)
        start[:3, 3] = shift
        with suppress(InputError):  # from this start they hardly overlap
            yield _to_fixed(pyramid, _Pyramid.of(Volume(moving.voxels, start @ moving.affine))) @ start


def _shows_something(volume: Volume) -> bool:
    """A blank volume stands for a missing channel. One with NaN is refused when it is resampled."""
    return bool(-np.inf < volume.voxels.min() < volume.voxels.max() < np.inf)


class _Pyramid(NamedTuple):
    """`images` show `volume` at each of `_LEVELS`. `points` (4, N) lie in its tissue, in RAS."""

    volume: Volume
    images: list[sitk.Image]
    points: np.ndarray

    @classmethod
    def of(cls, volume: Volume) -> "_Pyramid":
        fine = _isotropic(volume, _LEVELS[-1].spacing_mm)
        # A few bright vessels would otherwise squeeze all tissue into a few bins of the histogram.
        low = fine.voxels.min()
        high = np.percentile(fine.voxels[fine.voxels >= min(fine.voxels.mean(), fine.voxels.max())], 99.5)
        tissue = fine.voxels >= low + 0.1 * (high - low)
        indices = np.argwhere(tissue)[::67]
        points = fine.affine @ np.c_[indices, np.ones(len(indices))].T
        fine = fine.with_voxels(np.minimum(fine.voxels, np.float32(high)))
        fine = cropped(fine, box_around(tissue, fine.spacing, _MARGIN_MM))
        images = []
        for level in _LEVELS:
            each = _isotropic(fine, level.spacing_mm)
            smooth = ndimage.gaussian_filter(each.voxels, level.sigma_mm / each.spacing, mode="nearest")
            images.append(ras_image(Volume(smooth, _TO_UNITS @ each.affine)))
        return cls(volume, images, points)


def _isotropic(volume: Volume, spacing_mm: float) -> Volume:
    """Thick slices are refined too. On their own grid, mutual information jumps at each whole slice."""
    shape = shape_at(volume, spacing_mm, refine=True)
    return Volume(resize(volume.voxels, shape), affine_at(volume, shape))


def _to_fixed(fixed: _Pyramid, moving: _Pyramid) -> np.ndarray:
    """The rigid transform from `moving` to `fixed`, starting from the alignment in the headers."""
    motion = sitk.Euler3DTransform((fixed.points[:3].mean(axis=1) / _UNIT_MM).tolist())
    try:
        for level, fixed_image, moving_image in zip(_LEVELS, fixed.images, moving.images, strict=True):
            _optimize(motion, fixed_image, moving_image, level)
    except RuntimeError as error:
        raise InputError(
            f"{moving.volume.name} cannot be registered to {fixed.volume.name}, since they hardly overlap. "
            "Check that both are whole scans of one examination, and convert them again from their source."
        ) from error
    return np.linalg.inv(matrix_of(motion) @ _TO_UNITS) @ _TO_UNITS


def _optimize(motion: sitk.Euler3DTransform, fixed: sitk.Image, moving: sitk.Image, level: _Level) -> None:
    """Changes `motion`. It uses mutual information, since the channels' contrasts differ."""
    method = sitk.ImageRegistrationMethod()
    # Several threads would add up the histogram in another order on each machine.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(_BINS)
    method.SetMetricSamplingStrategy(method.RANDOM)  # between the voxels, so that no grid is favored
    method.SetMetricSamplingPercentage(min(level.samples / fixed.GetNumberOfPixels(), 1.0), seed=1)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        level.first_step_mm / _UNIT_MM,
        level.last_step_mm / _UNIT_MM,
        _MAX_ITERATIONS,
        relaxationFactor=0.6,
        gradientMagnitudeTolerance=1e-9,
    )
    method.SetInitialTransform(motion, inPlace=True)
    method.Execute(fixed, moving)


def _is_negligible(transform: np.ndarray, fixed: _Pyramid, moving: _Pyramid) -> bool:
    """Whether the tissue moves, on average, by less than one of the two grids can tell."""
    shifts = (transform @ fixed.points - fixed.points)[:3]

    def in_tolerances(grid: Volume) -> float:
        voxels = np.linalg.solve(grid.affine[:3, :3], shifts).T
        tolerance = np.maximum(_ALIGNED_MM / grid.spacing, _ALIGNED_VOXELS)
        return float(np.linalg.norm(voxels / tolerance, axis=1).mean())

    return min(in_tolerances(fixed.volume), in_tolerances(moving.volume)) < 1

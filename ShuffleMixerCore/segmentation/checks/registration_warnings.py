"""Whether the stage `register` succeeded. It fits a wrong channel too, as well as it can."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import ndimage

from ShuffleMixerCore.imaging.grids import affine_at, box_around, cropped, shape_at
from ShuffleMixerCore.imaging.resampling import onto_grid, resize
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.preprocessing.steps import Registered
from ShuffleMixerCore.segmentation.checks.alignment import misaligned
from ShuffleMixerCore.segmentation.checks.body import subsampled, tissue_of
from ShuffleMixerCore.segmentation.checks.findings import Finding, Kind
from ShuffleMixerCore.segmentation.checks.mirroring import EdgeFit, edge_fits

TESTED_DEGREES, TESTED_MM = 30, 30
_SPACING_MM = 2.0
_MIN_SHARE_IN_FIRST = 0.5  # of another channel's tissue, which may go on into the neck
# Any two heads are alike, so the edges inside them correlate by up to about 0.2.
_MIN_FIT, _CHANCE_FIT, _SURE_FIT = 0.1, 0.2, 0.3
_MIRRORED_GAIN, _UNRELATED_GAIN = 1.2, 0.75
_SURE_RESCAN_FIT = 0.5  # in one and the same sequence, two people's heads reach 0.3
_REMEDY = "Check that all are of one examination, and convert them again from their source."


def registration_warnings(
    volumes: Mapping[str, Volume], step: Registered, card: ModelCard
) -> Iterator[Finding]:
    """`volumes` are as `step` left them, without the blank ones."""
    if len(volumes) < 2:
        return
    first, *others = map(_coarse, volumes.values())
    yield from _first_is_partial(first, others)
    first, *samples = _on_first_grid(first, others)
    tissue = tissue_of(first)
    center = first.affine @ (*ndimage.center_of_mass(tissue if tissue.any() else ~tissue), 1)
    share_edges = card.modality == "MR"
    for name, sample, fit in zip(list(volumes)[1:], samples, edge_fits(first, samples), strict=True):
        degrees, mm = _motion(step.transforms[name], center)
        if fit and _is_mirrored(fit):
            yield Finding(
                Kind.MIRRORED,
                f"The anatomy in {sample.name} seems to be mirrored left to right against {first.name}, "
                f"which registration cannot undo. {_REMEDY}",
            )
        elif (share_edges and fit and _is_unrelated(fit)) or misaligned(_overlap(first, sample), share_edges):
            yield Finding(
                Kind.MISALIGNED,
                f"The anatomy in {sample.name} seems not to be aligned with {first.name}, even after "
                "registration. It may be another patient's, or the patient moved too far or during the scan. "
                "Do not trust the mask; check that both are of one examination, or leave the sequence out.",
            )
        elif round(degrees) > TESTED_DEGREES or round(mm) > TESTED_MM:
            yield Finding(
                Kind.LARGE_MOTION,
                f"{sample.name} was turned by {degrees:.0f} degrees and shifted by {mm:.0f} mm to fit "
                f"{first.name}. Registration is tested up to {TESTED_DEGREES} degrees and {TESTED_MM} mm. "
                "Check that both are of one examination, and that the mask fits the anatomy.",
            )


def rescan_fault(first: Volume, other: Volume) -> Kind | None:
    """What is wrong, if anything, with two registered scans of one head from different days."""
    first, sample = _on_first_grid(_coarse(first), [_coarse(other)])
    (fit,) = edge_fits(first, [sample])
    if fit and _is_mirrored(fit):
        return Kind.MIRRORED
    if fit is None or fit.plain < _SURE_FIT or misaligned(_overlap(first, sample), share_edges=True):
        return Kind.MISALIGNED
    is_sure = fit.plain >= _SURE_RESCAN_FIT or fit.mirrored < _UNRELATED_GAIN * fit.plain
    return None if is_sure else Kind.MISALIGNED


def _is_mirrored(fit: EdgeFit) -> bool:
    return fit.mirrored > max(_MIRRORED_GAIN * fit.plain, _CHANCE_FIT)


def _is_unrelated(fit: EdgeFit) -> bool:
    """Another patient's scan fits badly, and about as well when mirrored."""
    return fit.plain < _MIN_FIT or (fit.plain < _SURE_FIT and fit.mirrored > _UNRELATED_GAIN * fit.plain)


def _coarse(volume: Volume) -> Volume:
    """Averaged, not subsampled: noise hides the edges that thick slices share."""
    shape = shape_at(volume, _SPACING_MM)
    return subsampled(Volume(resize(volume.voxels, shape), affine_at(volume, shape), volume.name))


def _on_first_grid(first: Volume, others: list[Volume]) -> list[Volume]:
    if (tissue := tissue_of(first)).any():
        first = cropped(first, box_around(tissue, first.spacing, first.spacing.max()))
    return [first, *(Volume(onto_grid(each, first, 0)[0], first.affine, each.name) for each in others)]


def _overlap(first: Volume, other: Volume) -> list[Volume]:
    """Both, cropped to where both show something, since a blank part's edges fit at no shift."""
    common = (first.voxels != 0) & (other.voxels != 0)
    if not common.any():
        return [first, other]
    box = box_around(common, first.spacing, first.spacing.max())
    return [cropped(each.with_voxels(each.voxels * common), box) for each in (first, other)]


def _motion(transform: np.ndarray, center: np.ndarray) -> tuple[float, float]:
    """The angle in degrees, and how far the anatomy at `center` was shifted."""
    degrees = np.degrees(np.arccos(np.clip((np.trace(transform[:3, :3]) - 1) / 2, -1, 1)))
    return float(degrees), float(np.linalg.norm(np.linalg.solve(transform, center) - center))


def _first_is_partial(first: Volume, others: list[Volume]) -> Iterator[Finding]:
    """The other checks of coverage look only at the first channel's grid."""
    for other in others:
        indices = np.argwhere(tissue_of(other))[::17]
        inside = np.linalg.solve(first.affine, other.affine)[:3] @ np.c_[indices, np.ones(len(indices))].T
        covered = ((inside.T > -0.5) & (np.array(first.voxels.shape) - 0.5 > inside.T)).all(axis=1)
        if covered.size and covered.mean() < _MIN_SHARE_IN_FIRST:
            yield Finding(
                Kind.PARTIAL,
                f"{first.name} covers only a part of {other.name}, {covered.mean():.0%}. The result lies on "
                "its grid, so volumes count only that part; give the whole sequence.",
            )
            return

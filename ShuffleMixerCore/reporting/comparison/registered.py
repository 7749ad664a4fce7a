"""What can be told of two scans once they are registered: lesion by lesion, and voxel by voxel."""

from dataclasses import dataclass

import numpy as np

from ShuffleMixerCore.imaging.masks import Mask, reaches_edge, union
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.reporting.comparison.changes import (
    DATES,
    Date,
    LesionChange,
    UnseenLesion,
    percent_change,
)
from ShuffleMixerCore.reporting.comparison.field_of_view import FieldOfView, points_of, values_at
from ShuffleMixerCore.reporting.comparison.matching import Group, match_lesions
from ShuffleMixerCore.reporting.comparison.pairing import Pair
from ShuffleMixerCore.reporting.wording import SPECK_ML

_MAX_OFF_GRID = 0.02  # of a structure or lesion, beyond which the other scan counts as cutting it
_MAX_IN_PADDING = 0.25  # more is allowed, since stripping never draws the brain's edge twice alike


@dataclass(frozen=True, eq=False)
class ChangeMasks:
    """On the current scan's grid. What only one scan shows is in none of them."""

    grew: Mask
    shrank: Mask
    unchanged: Mask


class RegisteredScans:
    """`prior` is the prior scan where registration has put it, in the current one's patient space."""

    def __init__(self, prior: Volume, current: Volume, to_current: np.ndarray) -> None:
        self.prior, self.current = Volume(prior.voxels, to_current @ prior.affine, prior.name), current
        self._to_current = to_current
        self._views = {"prior": FieldOfView(self.prior), "current": FieldOfView(current)}

    def masks(self, pair: Pair) -> tuple[Mask, Mask]:
        """The prior and the current one, in the current scan's space. A missing one is empty."""
        empty = Mask(np.zeros((0, 0, 0), bool), self.current.affine)
        prior = pair.prior and Mask(pair.prior.mask.voxels, self._to_current @ pair.prior.mask.affine)
        return prior or empty, pair.current.mask if pair.current else empty

    def cutting(self, pair: Pair) -> list[Date]:
        """The scans that miss a part of what the other one shows of the structure."""
        prior, current = self.masks(pair)
        return [date for date, mask in zip(DATES, (current, prior), strict=True) if self._misses(date, mask)]

    def lesions(self, pair: Pair) -> tuple[tuple[LesionChange, ...], tuple[UnseenLesion, ...]]:
        """The largest first, without specks."""
        prior, current = (mask.components() for mask in self.masks(pair))
        groups = [group for group in match_lesions(prior, current) if any(_counts(group))]
        changes: list[LesionChange] = []
        unseen = []
        for group in sorted(groups, key=lambda group: -max(_volumes_ml(group))):
            if not group.current and self._misses("current", group.prior[0]):
                unseen.append(_unseen("prior", group.prior[0]))
            elif not group.prior and self._misses("prior", group.current[0]):
                unseen.append(_unseen("current", group.current[0]))
            else:
                noun = "lesion" if pair.kind == "lesion" else "piece"
                changes.append(self._change(f"{noun} {len(changes) + 1}", group))
        return tuple(changes), tuple(unseen)

    def change_masks(self, pair: Pair) -> ChangeMasks:
        prior, current = (mask.on(self.current.affine) for mask in self.masks(pair))
        either = union([prior, current])
        points, where = points_of(either, None), np.nonzero(either.voxels.T)[::-1]
        before, after = (_holds(mask, points) for mask in (prior, current))

        def mask_of(chosen: np.ndarray) -> Mask:
            voxels = np.zeros(either.voxels.shape, bool)
            voxels[where] = chosen
            return Mask.of(voxels, either.affine)

        return ChangeMasks(
            grew=mask_of(after & ~before & self._views["prior"].shows(points)),
            shrank=mask_of(before & ~after & self._views["current"].shows(points)),
            unchanged=mask_of(before & after),
        )

    def _change(self, name: str, group: Group) -> LesionChange:
        (prior_ml, current_ml), (prior_count, current_count) = _volumes_ml(group), _counts(group)
        sides = (("current", self.prior, group.prior), ("prior", self.current, group.current))
        return LesionChange(
            name=name,
            status="new" if not group.prior else "matched" if group.current else "gone",
            prior_ml=prior_ml,
            current_ml=current_ml,
            change_ml=current_ml - prior_ml,
            change_percent=percent_change(prior_ml, current_ml),
            prior_count=max(prior_count, int(bool(group.prior))),
            current_count=max(current_count, int(bool(group.current))),
            cut=any(
                self._misses(other, each) or reaches_edge(each.within(scan)[0], scan)
                for other, scan, lesions in sides
                for each in lesions
            ),
            center_ras_mm=(group.current or group.prior)[0].center_ras_mm(),
        )

    def _misses(self, date: str, mask: Mask) -> bool:
        if not mask.count:
            return False
        view, points = self._views[date], points_of(mask)
        return bool(
            np.mean(~view.holds(points)) > _MAX_OFF_GRID or np.mean(~view.shows(points)) > _MAX_IN_PADDING
        )


def _volumes_ml(group: Group) -> list[float]:
    return [float(sum(each.volume_ml for each in side)) for side in (group.prior, group.current)]


def _counts(group: Group) -> list[int]:
    """Without specks, so that one beside a lesion does not make it a merger."""
    return [sum(each.volume_ml >= SPECK_ML for each in side) for side in (group.prior, group.current)]


def _unseen(date: Date, lesion: Mask) -> UnseenLesion:
    return UnseenLesion(seen_in=date, volume_ml=lesion.volume_ml, center_ras_mm=lesion.center_ras_mm())


def _holds(mask: Mask, points: np.ndarray) -> np.ndarray:
    if not mask.count:
        return np.zeros(len(points), bool)
    return np.logical_and(*values_at(mask.voxels, mask.affine, points))

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from Support.shapes import ellipsoid, grid, segments_on

from ShuffleMixerCore.imaging.grids import cropped
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.reporting.comparison.pairing import Pair
from ShuffleMixerCore.reporting.comparison.registered import RegisteredScans
from ShuffleMixerCore.reporting.comparison.wording import status_text
from ShuffleMixerCore.reporting.structures import structures_of


def tissue(spacing=(1, 1, 1), degrees=(0, 0, 0), extent_mm=70):
    scan = grid(spacing, degrees, extent_mm)
    return scan.with_voxels(np.random.default_rng(0).uniform(50, 60, scan.voxels.shape))


def registered(before, after, prior=None, current=None, motion=None):
    """The lesions are balls of (diameter, center) in the current scan's space. `motion` is undone again."""
    prior, current, motion = prior or tissue(), current or tissue(), np.eye(4) if motion is None else motion
    moved = Volume(prior.voxels, np.linalg.solve(motion, prior.affine))
    structures = []
    for balls, drawn_on, scan in ((before, prior, moved), (after, current, current)):
        mask = np.zeros(scan.voxels.shape, bool)
        for diameter, center in balls:
            mask |= ellipsoid(drawn_on, diameter, center)
        structures += structures_of(segments_on(scan, {"metastasis": mask}), scan)
    return RegisteredScans(moved, current, motion), Pair(*structures)


def statuses(*arguments, **options):
    scans, pair = registered(*arguments, **options)
    lesions, unseen = scans.lesions(pair)
    return [*map(status_text, lesions), *(f"only in {each.seen_in}" for each in unseen)]


@pytest.mark.parametrize("seed", range(6))
def test_lesions_keep_their_status_under_any_motion_and_on_any_grids(seed):
    rng, motion = np.random.default_rng(seed), np.eye(4)
    motion[:3, :3], motion[:3, 3] = Rotation.random(random_state=seed).as_matrix(), rng.normal(0, 200, 3)
    prior, current = (
        tissue(rng.permutation([1, -1.3, 3]), rng.uniform(-40, 40, 3), extent_mm=80) for _ in range(2)
    )
    before, after = [(14, (15, 0, 0)), (8, (-15, 12, 0))], [(20, (15, 0, 0)), (11, (-12, -14, 6))]
    scans, pair = registered(before, after, prior, current, motion)
    (grown, new, gone), unseen = scans.lesions(pair)
    assert (grown.status, new.status, gone.status, unseen) == ("matched", "new", "gone", ())
    assert grown.change_percent == pytest.approx(100 * (20 / 14) ** 3 - 100, abs=25)
    assert (new.prior_ml, new.change_percent, gone.change_percent) == (0, None, -100)
    assert grown.prior_ml + gone.prior_ml == pytest.approx(pair.prior.mask.volume_ml)
    assert np.linalg.norm(np.subtract(gone.center_ras_mm, (-15, 12, 0))) < 3
    masks = scans.change_masks(pair)
    assert masks.grew.volume_ml + masks.unchanged.volume_ml == pytest.approx(pair.current.mask.volume_ml)
    assert masks.shrank.volume_ml == pytest.approx(gone.prior_ml, rel=0.35)
    assert masks.unchanged.volume_ml == pytest.approx(grown.prior_ml, rel=0.15)


TWO, ONE = [(10, (-8, 0, 0)), (10, (8, 0, 0))], [(22, (0, 0, 0))]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (TWO, ONE, ["merged from 2"]),
        (ONE, TWO, ["split into 2"]),
        (TWO, TWO, ["matched", "matched"]),
        (ONE, [*ONE, (5, (15, 0, 0))], ["matched", "new"]),  # 1.5 mm from the known one
        ([(4, (0, 0, 0))], [(4, (5, 0, 0))], ["matched"]),
        ([(4, (0, 0, 0))], [(4, (9, 0, 0))], ["gone", "new"]),
        ([(4, (0, 0, 0))], [(4, (-6, 0, 0)), (5, (5, 0, 0))], ["matched", "new"]),
        (ONE, [*ONE, (2, (25, 0, 0))], ["matched"]),  # a speck
        ([], ONE, ["new"]),
        (ONE, [], ["gone"]),
    ],
)
def test_merging_splitting_and_neighbors(before, after, expected):
    assert statuses(before, after) == expected


def test_thick_slices_widen_the_tolerance_only_across_them():
    thick = {"prior": tissue((1, 1, 6)), "current": tissue((1, 1, 6))}
    assert statuses([(4, (0, 0, 3))], [(4, (0, 0, 9))], **thick) == ["matched"]
    assert statuses([(4, (0, 0, 3))], [(4, (9, 0, 3))], **thick) == ["gone", "new"]


@pytest.mark.parametrize("padding", [None, 0, -1000])
@pytest.mark.parametrize("height", [22, 10])
def test_a_lesion_that_the_other_scan_does_not_show_whole_is_neither_new_nor_gone(padding, height):
    short = cropped(tissue(), np.s_[0:70, 0:70, 0:45])  # it ends at S = 10
    if padding is not None:
        short = replace(
            tissue(), voxels=np.pad(short.voxels, ((0, 0), (0, 0), (0, 25)), constant_values=padding)
        )
    low, high = (10, (0, 0, -10)), (8, (0, 0, height))
    assert statuses([low, high], [low], current=short) == ["matched", "only in prior"]
    assert statuses([low], [low, high], prior=short) == ["matched", "only in current"]


def test_what_one_scan_cuts_off_is_not_drawn_as_shrinking():
    scans, pair = registered(
        [(20, (0, 0, 5))], [(20, (0, 0, 5))], current=cropped(tissue(), np.s_[0:70, 0:70, 0:45])
    )
    (lesion,), _ = scans.lesions(pair)
    assert (lesion.cut, scans.cutting(pair)) == (True, ["current"])
    assert lesion.change_percent < -10
    assert scans.change_masks(pair).shrank.count == 0

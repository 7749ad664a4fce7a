from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.distance import pdist
from Support.shapes import ellipsoid, grid, positions, segments_on

from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.imaging.masks import Mask
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.lesions import kind_of
from ShuffleMixerCore.models.library import CATALOG
from ShuffleMixerCore.reporting.measuring import measure
from ShuffleMixerCore.runtime.errors import InputError

TUMOR, HIPPOCAMPI = read_card(CATALOG / "brain-tumor"), read_card(CATALOG / "hippocampi")


def measured(scan, voxels, name="tumor"):
    return measure(scan, segments_on(scan, {name: voxels})).structures[0]


def random_grid(rng):
    spacing = rng.permutation([rng.uniform(0.6, 1.2), rng.uniform(0.6, 1.2), rng.uniform(1, 3)])
    return grid(spacing * rng.choice([-1, 1], 3), rng.uniform(-180, 180, 3))


def blobs(rng, shape):
    return ndimage.gaussian_filter(rng.normal(size=shape), 2) > 0.04


@pytest.mark.parametrize("seed", range(25))
def test_an_ellipsoid_has_its_measures_on_any_oblique_and_anisotropic_grid(seed):
    rng = np.random.default_rng(seed)
    scan, center, turn = random_grid(rng), rng.uniform(-3, 3, 3), rng.uniform(0, 180)
    long, short, height = rng.uniform(36, 46), rng.uniform(16, 26), rng.uniform(20, 56)
    found = measured(scan, ellipsoid(scan, (long, short, height), center, turn))
    voxel = np.linalg.norm(scan.spacing)
    assert found.volume_ml == pytest.approx(np.pi / 6000 * long * short * height, rel=0.02)
    assert found.longest_diameter_mm == pytest.approx(long, abs=voxel)
    assert found.perpendicular_diameter_mm == pytest.approx(short, abs=voxel)
    longest, across = np.array(found.longest_diameter_ras_mm), np.array(found.perpendicular_diameter_ras_mm)
    assert np.ptp([*longest[:, 2], *across[:, 2]]) < 1e-6
    assert (longest[1] - longest[0]) @ (across[1] - across[0]) == pytest.approx(0, abs=1e-6)
    assert np.linalg.norm(longest[:, :2].mean(axis=0) - center[:2]) < 2 * voxel
    direction = (np.cos(np.radians(turn)), np.sin(np.radians(turn)), 0)
    assert abs((longest[1] - longest[0]) @ direction) > 0.97 * found.longest_diameter_mm
    assert not found.cut


@pytest.mark.parametrize("seed", range(6))
def test_volume_intensity_pieces_and_cuts_equal_simpleitks(seed):
    rng = np.random.default_rng(seed)
    scan = Volume(rng.normal(50, 200, (30, 26, 22)).astype(np.float32), random_grid(rng).affine)
    voxels = blobs(rng, scan.voxels.shape)
    image, labels = (sitk.GetImageFromArray(each.T) for each in (scan.voxels, voxels.astype(np.uint8)))
    for each in (image, labels):
        each.SetSpacing(scan.spacing.tolist())
    statistics = sitk.LabelIntensityStatisticsImageFilter()

    def expected(label):
        mean, deviation = statistics.GetMean(label), statistics.GetStandardDeviation(label)
        cut = statistics.GetNumberOfPixelsOnBorder(label) > 0
        return statistics.GetPhysicalSize(label) / 1000, mean, deviation, cut

    def figures(each):
        return each.volume_ml, each.mean_intensity, each.sd_intensity or 0, each.cut

    found = measured(scan, voxels)
    statistics.Execute(labels, image)
    assert figures(found) == pytest.approx(expected(1), rel=1e-5)
    statistics.Execute(sitk.ConnectedComponent(labels, True), image)
    assert len(found.lesions) > 1
    assert np.allclose(sorted(map(figures, found.lesions)), sorted(map(expected, statistics.GetLabels())))
    volumes = [lesion.volume_ml for lesion in found.lesions]
    assert volumes == sorted(volumes, reverse=True)


@pytest.mark.parametrize("seed", range(6))
def test_the_longest_diameter_equals_a_search_of_every_piece_of_every_slice(seed):
    rng = np.random.default_rng(seed)
    scan = grid((0.7, 1.1, 3), (0, 0, 25), 30)
    voxels = blobs(rng, scan.voxels.shape)
    longest = 0
    for plane in voxels.T:
        numbers, count = ndimage.label(plane.T, np.ones((3, 3)))
        for number in range(1, count + 1):
            points = np.argwhere(numbers == number)[:, None] + [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]
            longest = max(longest, pdist(points.reshape(-1, 2) * (0.7, 1.1)).max())
    assert measured(scan, voxels).longest_diameter_mm == pytest.approx(longest, abs=2e-3)


@pytest.mark.parametrize("axes", list(permutations(range(3))))
def test_the_order_in_which_voxels_are_stored_changes_nothing(axes):
    rng = np.random.default_rng(1)
    scan = Volume(rng.integers(0, 99, (20, 24, 16)), grid((0.8, 1, 2), (12, -7, 30)).affine)
    voxels = blobs(rng, scan.voxels.shape)
    affine = scan.affine[:, [*axes, 3]]
    affine[:, 3] += affine[:, 0] * (scan.voxels.shape[axes[0]] - 1)
    affine[:, 0] *= -1
    turned = Volume(scan.voxels.transpose(axes)[::-1], affine)
    expected = measured(scan, voxels)
    for labels in (
        segments_on(turned, {"tumor": voxels.transpose(axes)[::-1]}),
        segments_on(scan, {"tumor": voxels}),
    ):
        result = measure(turned, labels)
        assert not any("another grid" in warning for warning in result.warnings)
        for name in ("volume_ml", "mean_intensity", "longest_diameter_mm", "perpendicular_diameter_mm"):
            assert getattr(result.structures[0], name) == pytest.approx(getattr(expected, name))


def test_one_voxel_and_a_row_of_voxels_have_their_own_size():
    scan = grid((0.5, 0.8, 5))
    voxels = np.zeros(scan.voxels.shape, bool)
    voxels[10:30, 10, 3] = voxels[50, 50, 8] = True
    row, dot = measured(scan, voxels).lesions
    assert (row.longest_diameter_mm, row.perpendicular_diameter_mm) == pytest.approx((10, 0.8))
    assert (dot.longest_diameter_mm, dot.perpendicular_diameter_mm) == pytest.approx((0.8, 0.5))
    assert dot.center_ras_mm == pytest.approx(positions(scan)[50, 50, 8])
    assert dot.sd_intensity is None


def test_a_crescent_is_as_wide_as_it_is_thick_and_a_ring_as_its_outside():
    scan = grid((0.5, 0.5, 5))
    disk = ellipsoid(scan, (60, 60, 900))
    crescent = disk & ~ellipsoid(scan, (90, 90, 900), (-23, 0, 0))
    assert measured(scan, crescent).perpendicular_diameter_mm == pytest.approx(8, abs=0.7)
    ring = measured(scan, disk & ~ellipsoid(scan, (50, 50, 900)))
    assert ring.perpendicular_diameter_mm == pytest.approx(60, abs=0.7)
    assert 25 <= np.linalg.norm(ring.center_ras_mm[:2]) <= 30


def test_no_diameter_spans_both_hippocampi_which_are_no_lesions():
    scan = grid()
    labels = ellipsoid(scan, (10, 30, 10), (-20, 0, 0)) + 2 * ellipsoid(scan, (10, 20, 10), (20, 0, 0))
    left, right, both = measure(
        scan, SegmentSet.of_label_map(scan.with_voxels(labels), HIPPOCAMPI)
    ).structures
    assert (both.name, both.parts) == ("both hippocampi", (left.name, right.name))
    assert both.longest_diameter_mm == left.longest_diameter_mm == pytest.approx(30, abs=1)
    assert both.asymmetry_percent == pytest.approx(40, abs=4)
    assert not left.lesions + both.lesions


def tumor(scan, **known):
    labels = 2 * ellipsoid(scan, (40, 30, 30))
    labels[ellipsoid(scan, (20, 20, 20))] = 4
    labels[ellipsoid(scan, (10, 10, 10))] = 1
    labels[ellipsoid(scan, (8, 8, 8), (0, 25, 0))] = 4
    return replace(SegmentSet.of_label_map(scan.with_voxels(labels), TUMOR, edited=False), **known)


def by_name(scan, segments):
    return {each.name: each for each in measure(scan, segments).structures}


def test_a_total_of_lesions_is_listed_by_lesion_and_counts_an_overlap_once():
    scan = grid()
    segments = tumor(scan)
    core, edema, enhancing = segments.segments
    filled = replace(edema, mask=Mask.of(ellipsoid(scan, (40, 30, 30)), scan.affine))
    whole = by_name(scan, replace(segments, segments=(core, filled, enhancing)))["whole tumor"]
    assert [each.volume_ml for each in whole.lesions] == pytest.approx([18.85, 0.268], rel=0.05)
    assert whole.volume_ml == pytest.approx(by_name(scan, segments)["whole tumor"].volume_ml)


def test_an_edit_or_a_deletion_takes_the_confidence_from_the_segment_and_its_totals():
    scan = grid()
    segments = tumor(scan, confidence=dict.fromkeys(by_name(scan, tumor(scan)), 0.9))
    core, edema, enhancing = segments.segments
    for changed in ((core, replace(edema, edited=True), enhancing), (core, enhancing)):
        found = by_name(scan, replace(segments, segments=changed))
        sure = {name for name, each in found.items() if each.confidence == 0.9 and each.edited is False}
        assert sure == {core.name, enhancing.name, "tumor core"}
        assert found["whole tumor"].edited


def test_a_total_that_was_not_assessed_has_no_figures():
    scan = grid()
    assert "tumor core" not in by_name(scan, tumor(scan, not_assessed=("tumor core",)))


def test_labels_on_a_finer_grid_keep_their_volume_and_take_the_scans_intensities():
    scan, fine = grid((2, 2, 6)), grid((0.7, 0.7, 0.7), (10, 20, 30), 40)
    scan = scan.with_voxels(positions(scan)[..., 0])
    voxels = ellipsoid(fine, (24, 16, 12), (5, 0, 0))
    result = measure(scan, segments_on(fine, {"tumor": voxels}))
    assert result.structures[0].volume_ml == pytest.approx(voxels.sum() * 0.7**3 / 1000)
    assert result.structures[0].mean_intensity == pytest.approx(5, abs=0.5)
    assert "another grid" in result.warnings[0]


@pytest.mark.parametrize("degrees", [0, 20])
def test_what_lies_outside_the_scan_is_not_counted_and_is_warned_of(degrees):
    scan, larger = grid(extent_mm=40), grid(degrees=(degrees, 0, 0))
    result = measure(scan, segments_on(larger, {"liver": ellipsoid(larger, (20, 20, 20), (0, 0, 15))}))
    assert result.structures[0].volume_ml == pytest.approx(4.189 - 0.654, rel=0.02)
    assert result.structures[0].cut
    assert "liver (16%)" in result.warnings[1]
    with pytest.raises(InputError, match="miss the volume: 100%"):
        measure(scan, segments_on(larger, {"liver": ellipsoid(larger, (8, 8, 8), (0, 0, 28))}))


def test_an_empty_segment_has_no_figures_and_nan_voxels_are_left_out():
    scan = grid(extent_mm=10)
    scan = scan.with_voxels(np.where(positions(scan)[..., 0] > 0, np.nan, 7.0))
    ball = ellipsoid(scan, (6, 6, 6))
    empty, full = measure(scan, segments_on(scan, {"new": ball & False, "ball": ball})).structures
    assert (empty.volume_ml, empty.longest_diameter_mm, empty.lesions, empty.cut) == (0, None, (), False)
    assert full.mean_intensity == 7


def test_a_volume_is_the_very_same_however_the_grid_is_turned():
    voxels, turns = np.ones((10, 10, 12), bool), np.random.default_rng(0).uniform(-90, 90, (20, 3))
    assert {Mask(voxels, grid((1, 1, 5), degrees, 20).affine).volume_ml for degrees in turns} == {6.0}


@pytest.mark.parametrize(
    ("modality", "air", "unit"), [(None, -1000, "HU"), (None, 0, None), ("MR", -1000, None)]
)
def test_intensities_are_in_hounsfield_units_only_for_ct(modality, air, unit):
    scan = grid(extent_mm=20)
    ball = ellipsoid(scan, (12, 12, 12))
    scan = scan.with_voxels(np.where(ball, 40, air))
    assert measure(scan, segments_on(scan, {"ball": ball}), modality).intensity_unit == unit


@pytest.mark.parametrize(
    ("name", "kind"),
    [("Liver_Tumour", "lesion"), ("met2", "lesion"), ("glioblastoma", "lesion"), ("masseter", "unknown")],
)
def test_a_name_can_say_that_a_segment_is_a_lesion(name, kind):
    assert kind_of(name, None) == kind

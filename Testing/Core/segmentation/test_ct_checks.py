from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, signal
from scipy.spatial.transform import Rotation
from Support.cards import changed
from Support.phantoms import AXIS_ORDERS, CARD, phantom, reoriented

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.expectations import Expectations, Structure
from ShuffleMixerCore.preprocessing.steps import StagedScan
from ShuffleMixerCore.runtime.errors import UnsuitableError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.checks.calibration import prominent_peaks
from ShuffleMixerCore.segmentation.checks.findings import Kind
from ShuffleMixerCore.segmentation.checks.inspection import check_scan

SCAN, TRUTH = phantom(0, (40, 40, 20))  # the bright ball lies to the right, and the dim one to the left
HU = SCAN.voxels.astype(float)
NOISE = np.random.default_rng(0).normal(size=HU.shape)
BRIGHT_ML = (TRUTH.voxels == 1).sum() * 0.008
BALLS = Expectations(
    thickest_slice_mm=2,
    section_cm2=(12, 22),
    structures={"bright ball": Structure((1, 4), True, "right"), "dim ball": Structure((1, 4), True, "left")},
)


def with_values(voxels):
    return replace(SCAN, voxels=voxels, name="scan.nii")


def test_an_ordinary_scan_has_no_warning_in_any_axis_order(thresholded):
    for order in AXIS_ORDERS[::5]:
        assert thresholded(reoriented(SCAN, *order), BALLS).warnings == ()


@pytest.mark.parametrize(
    "voxels",
    [
        pytest.param(HU + 1024, id="without the intercept"),
        pytest.param(np.where(np.indices(HU.shape)[0] < 4, -1000, HU + 1024), id="the same, padded"),
        pytest.param((HU.clip(-125, 275) + 125) / 400, id="0 to 1"),
        pytest.param(((HU.clip(-160, 240) + 160) * 255 / 400).astype(np.uint8), id="8 bits"),
        pytest.param((HU - HU.mean()) / HU.std(), id="standardized"),
        pytest.param(np.abs((HU > -500) * (HU + 600) + 10 * NOISE), id="MR"),
        pytest.param((HU > -500) * (HU + 600) + 20 * NOISE, id="MR with noise below 0"),
        pytest.param((HU > -500) * (HU / 3 + 50 + 3 * NOISE), id="dim MR"),
    ],
)
def test_values_that_are_not_hu_are_refused_unless_forced(thresholded, voxels):
    with pytest.raises(UnsuitableError, match=r"scan\.nii shows no .* Hounsfield units") as refusal:
        thresholded(with_values(voxels))
    assert thresholded(with_values(voxels), force=True).warnings[0] == str(refusal.value)


@pytest.mark.parametrize(
    "voxels",
    [
        pytest.param(HU.clip(-125, 275), id="clipped as the model does"),
        pytest.param(np.where(np.indices(HU.shape)[0] < 4, -3024, HU), id="padded"),
        pytest.param(np.where(TRUTH.voxels, HU, 35 + 15 * NOISE), id="cropped to the inside"),
    ],
)
def test_a_ct_that_shows_all_that_the_model_reads_gives_the_true_mask(thresholded, voxels):
    result = thresholded(with_values(voxels))
    assert result.warnings == ()
    assert np.array_equal(result.labels.voxels == 1, TRUTH.voxels == 1)


@pytest.mark.parametrize(
    ("low", "high", "told"),
    [(-20, 100, "below -20 and above 100"), (0, 80, "below 0 and above 80"), (-60, 500, "below -60")],
)
def test_a_clipped_ct_is_segmented_with_a_warning(thresholded, low, high, told):
    voxels = np.where(TRUTH.voxels, 100 + 40 * NOISE, HU + 30).clip(low, high)
    result = thresholded(with_values(voxels))
    assert f"scan.nii is clipped {told} HU, and the model balls reads -125 to 275" in result.warnings[0]
    assert result.volumes_ml[4] > 1


@pytest.mark.parametrize("matter", [-1000, 0, 40, 120, 1000])
def test_a_uniform_phantom_is_a_ct(thresholded, matter):
    result = thresholded(with_values(np.where(HU > -500, matter, -1000)))
    assert [("found nothing" in warning) for warning in result.warnings] == [True] * (matter < 55)


def test_a_hollow_phantom_in_8_bits_is_segmented_with_a_warning(thresholded):
    radius = np.hypot(*(np.indices(HU.shape)[:2] - 19.5))
    voxels = np.select([radius < 4, radius < 16, radius < 18], [150, 0, 200 + 15 * NOISE])
    (warning,) = thresholded(with_values(voxels.clip(0, 255).astype(np.uint8))).warnings
    assert "scan.nii seems to show a phantom, and not in Hounsfield units" in warning


def test_a_ct_is_refused_by_an_mr_model(thresholded):
    with pytest.raises(UnsuitableError, match="looks like a CT"):
        thresholded(SCAN, card=replace(CARD, modality="MR"))


@pytest.mark.parametrize(("thickness", "warned"), [(3, False), (5, True)])
def test_much_thicker_slices_are_named_along_any_axis(thresholded, thickness, warned):
    scan = reoriented(phantom(0, (30, 30, 12), (2, 2, thickness))[0], *AXIS_ORDERS[40])
    warnings = thresholded(scan, Expectations(thickest_slice_mm=2)).warnings
    assert ["5 mm thick, and the model balls was trained on up to 2 mm" in w for w in warnings] == [
        True
    ] * warned


def test_a_body_of_another_size_is_another_region_whatever_lies_beside_it(thresholded):
    on_a_table = HU.copy()
    on_a_table[:, :3] = 30
    (warning,) = thresholded(with_values(on_a_table), Expectations(section_cm2=(30, 60))).warnings
    assert "another body region" in warning
    assert f"is {(HU[:, :, 0] > -500).sum() * 0.04:.0f} cm2, not 30 to 60" in warning


def test_a_result_that_lacks_most_structures_is_another_region(thresholded):
    card = replace(CARD, labels=(*CARD.labels, replace(CARD.labels[0], value=5, name="third")))
    expects = replace(BALLS, structures={**BALLS.structures, "third": Structure((1, 4))})
    (warning,) = thresholded(SCAN, expects, card).warnings
    assert warning.startswith("Not found: third.")
    (warning,) = thresholded(with_values(np.where(TRUTH.voxels == 4, 0, HU)), expects, card).warnings
    assert warning.startswith("Only 1 of the 3 usual structures")


def test_a_missing_lesion_is_no_warning(thresholded):
    expects = Expectations(structures={"dim ball": Structure((0, 4))})
    assert thresholded(with_values(np.where(TRUTH.voxels == 4, 0, HU)), expects).warnings == ()


def test_a_cut_organ_is_named_and_may_be_small(thresholded):
    result = thresholded(Volume(SCAN.voxels[:25], SCAN.affine), BALLS)
    assert result.volumes_ml[1] == pytest.approx((TRUTH.voxels[:25] == 1).sum() * 0.008)
    assert result.volumes_ml[1] < 1
    assert [warning.split(".")[0] for warning in result.warnings] == ["Cut by the scan's edge: bright ball"]


def test_a_structure_that_always_leaves_the_scan_may_be_cut(thresholded):
    expects = Expectations(structures={"bright ball": Structure((1, 4))})
    assert thresholded(Volume(SCAN.voxels[:25], SCAN.affine), expects).warnings == ()


@pytest.mark.parametrize("limits", [(5, 9), (0, 1)])
def test_an_implausible_volume_is_told_as_it_happens_and_kept_with_the_result(thresholded, limits):
    told, expects = [], Expectations(structures={"Bright Ball": Structure(limits)})
    assert thresholded(SCAN, expects, progress=Progress(warn=told.append)).warnings == tuple(told)
    (warning,) = told
    assert f"bright ball {BRIGHT_ML:.2f} mL (expected {limits[0]} to {limits[1]})." in warning


@pytest.mark.parametrize("order", AXIS_ORDERS[::13])
def test_sides_are_told_from_the_bodys_midline_and_not_from_the_origin(thresholded, order):
    wide, expects = np.diag([4.0, 2, 2, 1]), replace(BALLS, thickest_slice_mm=None, section_cm2=None)
    expects = replace(expects, structures={n: Structure(side=s.side) for n, s in BALLS.structures.items()})
    card, voxels = changed(CARD, spacing_mm=(4, 2, 2)), np.pad(SCAN.voxels, ((0, 30), (0, 0), (0, 0)), "edge")
    assert thresholded(reoriented(Volume(voxels, wide), *order), expects, card).warnings == ()
    (warning,) = thresholded(reoriented(Volume(voxels[::-1], wide), *order), expects, card).warnings
    assert warning.startswith("On the wrong side of the body: bright ball, dim ball.")


def fat_and_muscle():
    """The balls in muscle, with fat around it and noisy air outside."""
    radius = np.hypot(*(np.indices(HU.shape)[:2] - 19.5))
    tissues = np.interp(radius, (10, 13, 16, 16.5), (30, -100, -100, -1000))
    return np.where(TRUTH.voxels, HU, tissues + 6 * NOISE)


@pytest.mark.parametrize("limits", [(-np.inf, np.inf), (-125, 275)], ids=["whole", "clipped"])
@pytest.mark.parametrize(("slope", "offset"), [(1, 100), (1, -100), (1, 60), (2, 0), (0.5, 0)])
def test_a_wrong_rescale_is_the_only_warning(thresholded, slope, offset, limits):
    true, expects = fat_and_muscle().clip(*limits), replace(BALLS, section_cm2=None)
    assert thresholded(with_values(true), expects).warnings == ()
    (warning,) = thresholded(with_values(true * slope + offset), expects, force=True).warnings
    assert "scan.nii" in warning
    assert "Hounsfield" in warning or (slope < 1 and "is clipped" in warning)


def test_an_offset_is_told_with_the_values_that_were_found(thresholded):
    (warning,) = thresholded(with_values(fat_and_muscle() + 100), BALLS).warnings
    assert warning.startswith("Air, fat and water seem to be off their Hounsfield values in scan.nii")
    assert "air at -900 (usually -1000), fat at 0 (usually -100), soft tissue at 130" in warning


@pytest.mark.parametrize("offset", [-20, 20])
def test_a_scanners_usual_drift_is_no_warning(thresholded, offset):
    assert thresholded(with_values(fat_and_muscle() + offset)).warnings == ()


def test_a_second_channel_may_be_constant_but_must_cover_the_ct(thresholded):
    card = replace(CARD, channels=(*CARD.channels, replace(CARD.channels[0], name="prior")))
    prior = replace(SCAN, voxels=np.where(TRUTH.voxels, 200, -1000) + (HU > -500) * 900, name="prior.nii")
    assert thresholded({"ct": SCAN, "prior": prior}, card=card).warnings == ()
    half = replace(prior, voxels=prior.voxels[:, :, :10])
    assert "prior.nii covers only 50%" in thresholded({"ct": SCAN, "prior": half}, card=card).warnings[0]


@pytest.mark.parametrize("limits", [(-np.inf, np.inf), (-125, 275)], ids=["whole", "clipped"])
@pytest.mark.parametrize(("offset", "told"), [(1024, 1024), (1000, 1024), (32768, 32768)])
def test_a_lost_intercept_is_named(thresholded, offset, told, limits):
    with pytest.raises(UnsuitableError, match=f"about {told} too high, .* rescale intercept"):
        thresholded(with_values(fat_and_muscle().clip(*limits) + offset))


def test_mr_that_is_as_bright_as_a_ct_without_its_intercept_is_not_taken_for_one(thresholded):
    with pytest.raises(UnsuitableError, match="Choose a CT"):
        thresholded(with_values(np.abs((HU > -500) * (1060 + 90 * NOISE) + 10 * NOISE)))


def tilted_kinds(axis, degrees, order=AXIS_ORDERS[0], spacing=8.0, modality="CT"):
    """At 8 mm the phantom is as wide as a trunk, and at 5 mm as a head. The card knows neither size."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler(axis, degrees, degrees=True).as_matrix() * spacing
    voxels = HU + 1000 * (modality != "CT")
    scan = reoriented(Volume(voxels.repeat(2, 0).repeat(2, 1), affine * (0.75, 0.75, 1, 1)), *order)
    card = replace(CARD, modality=modality, expects=Expectations(section_cm2=(12, 22)))
    return [each.kind for each in check_scan(StagedScan({"ct": scan}), card, force=False).warnings]


@pytest.mark.parametrize("order", AXIS_ORDERS[::13])
@pytest.mark.parametrize("axis", "xyz")
def test_a_trunk_on_a_tilted_grid_is_told_of_the_tilt_and_not_of_what_follows(axis, order):
    assert tilted_kinds(axis, 25, order) == tilted_kinds(axis, -40, order) == [Kind.TILTED]
    assert tilted_kinds(axis, 15, order) == [Kind.BODY_SIZE]


def test_mr_and_heads_may_be_oblique():
    assert Kind.TILTED not in tilted_kinds("x", 30, modality="MR") + tilted_kinds("x", 30, spacing=5.0)


@pytest.mark.parametrize("seed", range(20))
def test_histogram_peaks_are_those_that_scipy_finds(seed):
    rng = np.random.default_rng(seed)
    curve = ndimage.gaussian_filter1d(rng.exponential(size=300) * (rng.random(300) < 0.2), 2)
    least = 0.05 * curve.max()
    assert prominent_peaks(curve, least) == signal.find_peaks(curve, prominence=least)[0].tolist()

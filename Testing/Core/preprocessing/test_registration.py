"""The stage `register` and the warnings after it, on made-up heads."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from Support.cards import changed
from Support.phantoms import AXIS_ORDERS, CARD, reoriented

from ShuffleMixerCore.imaging.grids import affine_at, cropped
from ShuffleMixerCore.imaging.resampling import onto_grid, resize
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Channel
from ShuffleMixerCore.models.stages import Normalization, Register
from ShuffleMixerCore.preprocessing.pipeline import preprocess
from ShuffleMixerCore.preprocessing.registration import register
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.segmentation.checks.findings import Kind
from ShuffleMixerCore.segmentation.checks.inspection import check_scan

TWO = changed(
    CARD,
    modality="MR",
    channels=(Channel("a", "A"), Channel("b", "B")),
    normalization=Normalization("z-score"),
)
REGISTERING = replace(TWO, preprocessing=(Register(), *TWO.preprocessing))
POINTS = np.array([(40, 40, 30, 1), (-40, 40, -30, 1), (40, -40, -30, 1), (-40, -40, 30, 1)]).T


@cache
def head(patient=0):
    """Two contrasts at 2.5 mm. All patients share the scalp and the skull, and each is nearly symmetric."""
    rng, shape = np.random.default_rng(patient), (60, 72, 56)
    affine = np.diag([2.5, 2.5, 2.5, 1])
    affine[:3, 3] = -1.25 * (np.array(shape) - 1)
    places = np.moveaxis(np.indices(shape), 0, -1) * 2.5 + affine[:3, 3]
    radius = np.linalg.norm(places / (60, 76, 50), axis=-1)
    half, own = (ndimage.gaussian_filter(rng.normal(size=shape), 2) for _ in range(2))
    brain = np.digitize(half + half[::-1] + own, (-0.04, 0.04))
    tissue = np.select([radius < 0.8, radius < 0.9, radius < 1], [brain, 3, 4], 5)
    return [
        Volume(np.abs(np.take(values, tissue) + rng.normal(0, 3, shape)), affine, name)
        for name, values in (("a.nii", (30, 70, 100, 15, 140, 0)), ("b.nii", (250, 130, 80, 20, 110, 0)))
    ]


def motion(rng, degrees, mm):
    axis, direction = (each / np.linalg.norm(each) for each in rng.normal(size=(2, 3)))
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    matrix[:3, 3] = mm * direction
    return matrix


def in_header(volume, matrix):
    return replace(volume, affine=matrix @ volume.affine)


def thick(volume, axis):
    shape = list(volume.voxels.shape)
    shape[axis] = round(shape[axis] * volume.spacing[axis] / 7)
    return Volume(resize(volume.voxels, shape), affine_at(volume, shape), volume.name)


def warnings(a, b):
    return check_scan(preprocess({"a": a, "b": b}, REGISTERING, None).scan, REGISTERING, force=False).warnings


@pytest.mark.parametrize("seed", range(6))
def test_motion_is_undone_in_any_axis_order_and_with_thick_slices_in_any_plane(seed):
    rng, (fixed, moving) = np.random.default_rng(seed), head()[:: 1 if seed % 2 else -1]
    matrix = motion(rng, 15, 15)
    moved = in_header(moving, matrix)
    if seed < 3:  # the head moves, and the grid stays
        moved = replace(moving, voxels=onto_grid(moved, moving, 0)[0])
    volumes = {
        name: reoriented(each, *AXIS_ORDERS[rng.integers(len(AXIS_ORDERS))])
        for name, each in (("a", thick(fixed, 2)), ("b", thick(moved, seed % 3)))
    }
    after, step = register(volumes, SILENT)
    assert np.linalg.norm(step.transforms["b"] @ matrix @ POINTS - POINTS, axis=0).max() < 1.2
    assert np.allclose(after["b"].affine, step.transforms["b"] @ volumes["b"].affine)
    assert after["b"].voxels is volumes["b"].voxels
    assert after["a"] is volumes["a"]


@pytest.mark.parametrize("axes", [(), (2, 2), (2, 0)])
def test_aligned_channels_are_left_as_they_are(axes):
    volumes = dict(zip("ab", map(thick, head(), axes) if axes else head(), strict=True))
    after, step = register(volumes, SILENT)
    assert after["b"] is volumes["b"]
    assert np.array_equal(step.transforms["b"], np.eye(4))


def test_a_shift_of_two_millimeters_is_not_taken_for_aligned():
    (a, b), shift = head(), motion(np.random.default_rng(0), 0, 2)
    found = register({"a": a, "b": in_header(b, shift)}, SILENT)[1].transforms["b"]
    assert np.abs(found @ shift @ POINTS - POINTS).max() < 0.4


def test_the_result_is_the_same_with_any_number_of_threads():
    rng, (a, b) = np.random.default_rng(0), head()
    volumes = {"a": a, "b": in_header(b, motion(rng, 9, 9)), "c": in_header(b, motion(rng, 5, 12))}
    before, found = (torch.get_num_threads(), sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()), []
    try:
        for threads in (1, 4):
            torch.set_num_threads(threads)
            sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
            found.append(list(register(volumes, SILENT)[1].transforms.values()))
    finally:
        torch.set_num_threads(before[0])
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(before[1])
    assert np.array_equal(*found)


def test_a_blank_channel_is_passed_over_even_if_it_is_the_first():
    (a, b), matrix = head(), motion(np.random.default_rng(0), 8, 8)
    blank = a.with_voxels(np.zeros_like(a.voxels))
    after, step = register({"blank": blank, "a": a, "b": in_header(b, matrix)}, SILENT)
    assert (after["blank"], after["a"]) == (blank, a)
    assert np.abs(step.transforms["b"] @ matrix @ POINTS - POINTS).max() < 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda b: in_header(b, motion(np.random.default_rng(0), 0, 400)), "cannot be registered to a.nii"),
        (lambda b: replace(b, voxels=np.where(b.voxels > 255, np.nan, b.voxels)), "has voxels that are NaN"),
    ],
)
def test_what_cannot_be_registered_is_refused_by_name(fault, cause):
    with pytest.raises(InputError, match=f"b.nii {cause}"):
        warnings(head()[0], fault(head()[1]))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("fault", [None, Kind.MIRRORED, Kind.MISALIGNED])
def test_a_mirror_image_and_another_patient_are_told_though_their_skulls_fit(seed, fault):
    rng, (a, b) = np.random.default_rng(seed), head()
    b = {None: b, Kind.MIRRORED: replace(b, voxels=b.voxels[::-1]), Kind.MISALIGNED: head(1)[1]}[fault]
    a = replace(reoriented(thick(a, 2), *AXIS_ORDERS[29 * seed]), name=a.name)
    found = warnings(a, in_header(thick(b, 2 - seed), motion(rng, 10, 6)))
    assert [each.kind for each in found] == ([fault] if fault else [])
    assert all("b.nii" in each.message and "register them" not in each.message for each in found)


@pytest.mark.parametrize(("degrees", "mm"), [(40, 0), (0, 40), (90, 20), (180, 0)])
def test_motion_beyond_the_tested_range_is_told_whether_or_not_it_is_undone(degrees, mm):
    a, b = head()
    found = warnings(a, in_header(b, motion(np.random.default_rng(1), degrees, mm)))
    assert {each.kind for each in found} & {Kind.LARGE_MOTION, Kind.MISALIGNED, Kind.MIRRORED}


def test_a_slab_is_told_as_the_first_channel_and_refused_as_another():
    (a, b), box = head(), (slice(0, 60), slice(0, 72), slice(24, 32))
    assert any("a.nii covers only a part of b.nii" in each.message for each in warnings(cropped(a, box), b))
    with pytest.raises(InputError, match=r"b\.nii covers only \d+% of a\.nii"):
        warnings(a, cropped(b, box))

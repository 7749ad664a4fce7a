from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from Support.phantoms import AXIS_ORDERS, CARD, phantom, reoriented

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.expectations import Expectations, Structure
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.errors import InputError, UnsuitableError
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.pipeline import segment

SCAN, TRUTH = phantom(0, (40, 40, 20))


def box(center, half, degrees=(0, 0, 0)):
    region = np.eye(4)
    region[:3, :3], region[:3, 3] = (
        Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * half,
        center,
    )
    return region


def inside(region, scan):
    to_cube = np.linalg.inv(region) @ scan.affine
    places = np.moveaxis(np.indices(scan.voxels.shape), 0, -1) @ to_cube[:3, :3].T + to_cube[:3, 3]
    return (np.abs(places) <= 1).all(axis=-1)


@pytest.mark.parametrize(("seed", "quality"), list(enumerate(["standard", "standard", "fast", "best"])))
def test_a_turned_region_equals_the_full_run_inside_and_is_empty_outside(ball_model, seed, quality):
    rng, model, device = np.random.default_rng(seed), load_model(ball_model), choose_device("cpu")
    scan = reoriented(phantom(seed, (70, 40, 30), (1.2, 1.3, 2.5))[0], *AXIS_ORDERS[rng.integers(48)])
    region = box(rng.uniform((7, -3, -3), (13, 3, 3)), rng.uniform(5, 9, 3), rng.uniform(-40, 40, 3))
    full, part = (
        segment(
            {"ct": scan},
            model,
            device,
            options=SegmentOptions(quality=quality, region=each, uncertainty=True),
        )
        for each in (None, region)
    )
    within = inside(region, scan)
    assert (part.labels.voxels != full.labels.voxels * within).sum() <= 1
    assert np.abs(part.uncertainty.voxels - full.uncertainty.voxels.astype(int) * within).max() <= 3
    assert part.volumes_ml[1] == pytest.approx((part.labels.voxels == 1).sum() * scan.voxel_ml)
    assert 0.3 < part.volumes_ml[1] < full.volumes_ml[1]


def test_a_small_region_takes_fewer_patches(ball_model):
    model, device, counts = load_model(ball_model), choose_device("cpu"), []
    model.network.register_forward_hook(lambda _, patches, __: counts.append(len(patches[0])))
    scan = replace(SCAN, voxels=np.tile(SCAN.voxels, (1, 1, 5)))
    segment({"ct": scan}, model, device)
    full = sum(counts)
    segment({"ct": scan}, model, device, options=SegmentOptions(region=box((10, 0, 0), 5)))
    assert sum(counts) - full < 0.7 * full


def test_a_small_component_in_the_region_does_not_become_the_organ(thresholded):
    card, voxels = (
        replace(CARD, labels=tuple(replace(x, single=True) for x in CARD.labels)),
        SCAN.voxels.copy(),
    )
    voxels[18:21, 18:21, :2] = 250
    voxels = np.concatenate([voxels[:, :, :2], np.repeat(SCAN.voxels[:, :, :1], 30, axis=2), SCAN.voxels], 2)
    scan, region = Volume(voxels, SCAN.affine), box((0, 0, -19), 8)
    assert thresholded(scan, region=region).volumes_ml[1] == pytest.approx(18 * 0.008)
    assert thresholded(scan, card=card, region=region).volumes_ml[1] == 0


def test_only_structures_in_the_region_are_warned_of_and_as_a_whole(thresholded):
    expects = Expectations(structures={"bright ball": Structure((1, 4), True), "dim ball": Structure((8, 9))})
    sliver = thresholded(SCAN, expects, region=box((10, 0, 0), 3.5))
    assert (sliver.warnings, sliver.volumes_ml) == ((), {1: pytest.approx(64 * 0.008, rel=0.3), 4: 0})
    assert (
        "Implausible volume: dim ball" in thresholded(SCAN, expects, region=box((-10, 0, 0), 3)).warnings[0]
    )
    assert "found nothing" in thresholded(SCAN, expects, region=box((0, 18, 0), 3)).warnings[0]


def test_a_model_for_crops_takes_a_region_of_a_larger_scan(thresholded):
    card, scan = replace(CARD, largest_extent_mm=50), reoriented(SCAN, *AXIS_ORDERS[29])
    with pytest.raises(UnsuitableError, match="is 80 mm long"):
        thresholded(scan, card=card)
    with pytest.raises(UnsuitableError, match="the region of the volume is 60 mm long"):
        thresholded(scan, card=card, region=box((0, 0, 0), 30))
    region = box((20, 0, 0), 20)
    result = thresholded(scan, card=card, region=region, uncertainty=True)
    assert all(volume.shares_grid(scan) for volume in (result.labels, result.uncertainty))
    assert np.array_equal(
        result.labels.voxels, reoriented(TRUTH, *AXIS_ORDERS[29]).voxels * inside(region, scan)
    )


@pytest.mark.parametrize(
    ("region", "told"),
    [
        (box((500, 0, 0), 10), "holds no voxel"),
        (box((0, 0, 0), 0.1), "holds no voxel"),
        (box((0, 0, 0), (5, 5, 0)), "not a box"),
        (box((np.nan, 0, 0), 5), "not a box"),
        (np.eye(3), "not a box"),
    ],
)
def test_a_region_without_voxels_is_refused(thresholded, region, told):
    with pytest.raises(InputError, match=told):
        thresholded(SCAN, region=region, force=True)

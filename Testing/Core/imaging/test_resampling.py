import numpy as np
import pytest
import torch
import torch.nn.functional as F
from Support.phantoms import AXIS_ORDERS, phantom, reoriented

from ShuffleMixerCore.imaging import resampling
from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.volume import Volume


@pytest.fixture(autouse=True)
def _many_slabs(monkeypatch):
    monkeypatch.setattr(resampling, "SLAB_VOXELS", 500)


def test_all_48_axis_orders_turn_to_the_same_array_and_back():
    scan, _ = phantom(spacing=(1, 2, 3))
    for order in AXIS_ORDERS:
        stored = reoriented(scan, *order)
        orientation = Orientation.of(stored.affine)
        assert np.array_equal(orientation.to_ras(stored.voxels), scan.voxels)
        assert np.array_equal(orientation.from_ras(scan.voxels[None])[0], stored.voxels)


@pytest.mark.parametrize("seed", range(5))
def test_resizing_agrees_with_torchs_antialiased_interpolation(seed):
    rng = np.random.default_rng(seed)
    voxels, shape = rng.random(rng.integers(3, 30, 3), np.float32), tuple(map(int, rng.integers(3, 30, 3)))
    expected = F.interpolate(torch.from_numpy(voxels)[None], shape[1:], mode="bilinear", antialias=True)
    expected = F.interpolate(expected.transpose(1, 2), shape[::2], mode="bilinear", antialias=True).transpose(
        1, 2
    )
    assert np.allclose(resampling.resize(voxels, shape), expected[0], atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_volume_moves_onto_another_grid_by_its_place_in_the_patient(seed):
    scan, _ = phantom(seed)
    shifted = scan.affine.copy()
    shifted[:3, 3] += scan.spacing * (3, 0, 0)
    part = reoriented(Volume(scan.voxels[3:], shifted), *AXIS_ORDERS[9 * seed])
    moved, covered = resampling.onto_grid(part, scan, outside=-7)
    assert np.allclose(moved[3:], scan.voxels[3:], atol=1e-3)
    assert (moved[:3] == -7).all()
    assert covered.sum() == covered[3:].size

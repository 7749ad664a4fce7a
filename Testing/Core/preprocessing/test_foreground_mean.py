"""The normalization for MR with the skull on."""

import numpy as np
import pytest
import torch
from Support.phantoms import phantom

from ShuffleMixerCore.models.stages import Normalization
from ShuffleMixerCore.preprocessing.normalization import normalize

HEAD = (phantom()[0].voxels + 300.0).clip(0)


def normalized(voxels):
    return normalize(Normalization("foreground_mean"), torch.tensor(voxels, dtype=torch.float32)).numpy()


@pytest.mark.parametrize(
    "change",
    [
        lambda head: head * 1e-3,
        lambda head: (head - head.mean()) / head.std(),
        lambda head: head + (head == 0) * np.random.default_rng(0).uniform(0, 15, head.shape),
        lambda head: np.pad(head, ((0, 40), (0, 0), (0, 0))),
    ],
)
def test_the_unit_the_air_and_the_field_of_view_do_not_change_the_tissue(change):
    tissue = HEAD > 0
    np.testing.assert_allclose(
        normalized(change(HEAD))[: len(HEAD)][tissue], normalized(HEAD)[tissue], rtol=0.01
    )


def test_a_constant_scan_is_air():
    assert not normalized(np.full((4, 4, 4), 7)).any()

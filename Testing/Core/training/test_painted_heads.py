"""Scans painted from a label map."""

import numpy as np
import pytest
from Support.phantoms import save

from ShuffleMixerCore.commands.synthesize_heads import synthesize_heads
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.synthesis import heads

RADIUS = np.linalg.norm(np.indices((48, 48, 48)) - 23.5, axis=0)
# From the middle: a ventricle, white matter, cortex, fluid, bone, skin and air.
HEAD = np.array([4, 2, 3, 24, 515, 511, 0], np.uint16)[np.digitize(RADIUS, (5, 11, 16, 18, 20, 22))]


@pytest.mark.parametrize(
    ("sequence", "darkest_first"), [("t1", [4, 3, 2]), ("t2", [2, 3, 4]), ("flair", [4, 2, 3])]
)
@pytest.mark.parametrize("seed", range(3))
def test_the_tissues_have_the_order_of_their_sequence(sequence, darkest_first, seed):
    scan = heads.painted(HEAD, sequence, np.random.default_rng(seed))
    assert sorted(darkest_first, key=lambda value: np.median(scan[value == HEAD])) == darkest_first


def test_a_painted_tumor_stays_in_the_brain():
    brain = heads.brain_of(HEAD)
    changed = heads.with_tumor(HEAD, brain, np.random.default_rng(0)) != HEAD
    assert np.array_equal(brain, RADIUS < 18)
    assert changed.any()
    assert not changed[~brain].any()


def test_the_last_label_maps_give_no_training_scan(tmp_path):
    for index in range(5):
        save(Volume(HEAD, np.diag([1.5, 1.5, 1.5, 1])), tmp_path / "head-label-maps" / f"head{index}.nii")
    synthesize_heads("healthy", tmp_path, None, tmp_path / "set")
    dataset = find_dataset(tmp_path / "set")
    assert [case.name for case in dataset.cases if case.split == "training"] == ["head0"]
    assert (len(dataset.cases), len(dataset.channels)) == (5, 4)

"""Abdominal scans made from label maps."""

import numpy as np
import pytest
from Support.phantoms import dice, phantom, save, save_json

from ShuffleMixerCore.commands.synthesize import synthesize
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.synthesis.anatomy import warped_to_labels
from ShuffleMixerCore.training.synthesis.protocols import in_phase, with_oral_contrast, with_surroundings


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_bent_scan_shows_each_organ_where_the_new_label_map_has_it(seed):
    scan, own = phantom(0, (40, 40, 32), (1.3, 1.3, 1.3))
    wanted = np.pad(phantom(seed, (40, 40, 32), (1.3, 1.3, 1.1))[1].voxels, ((9, 0), (0, 0), (0, 0)))
    bent, labels = warped_to_labels(scan.voxels.astype(np.float32), own.voxels, wanted, [1, 4])
    assert np.array_equal(np.bincount(labels.ravel())[1:], np.bincount(wanted.ravel())[1:])
    assert dice(bent > 150, labels == 1) > 0.9
    assert bent[labels == 4].mean() == pytest.approx(110, abs=20)


def test_a_phase_repaints_organs_and_the_surroundings_leave_the_patient_alone():
    scan, truth = phantom(0, (40, 40, 32), (1.3, 1.3, 1.3))
    ct, rng = scan.voxels.astype(np.float32), np.random.default_rng(0)
    plain = in_phase(ct, truth.voxels, {1: "aorta", 4: "liver"}, "none", rng)
    assert np.median(plain[truth.voxels == 4]) == pytest.approx(56, abs=15)
    wider, labels = with_surroundings(ct, truth.voxels, scan.spacing, rng)
    assert np.array_equal(wider[labels > 0], ct[truth.voxels > 0])
    assert (wider > 500).any()


@pytest.mark.parametrize("seed", range(3))
def test_oral_contrast_fills_the_stomach_and_the_bowel_but_no_other_organ_nor_the_wall(seed):
    ct, labels = np.full((70, 70, 30), -1000, np.float32), np.zeros((70, 70, 30), np.uint8)
    ct[4:-4, 4:-4], labels[16:32, 16:54], labels[46:54, 16:54] = 40, 7, 6
    gain = with_oral_contrast(ct, labels, 7, np.full(3, 3.0), np.random.default_rng(seed)) - ct
    assert min(gain[labels == 7].max(), gain[35:43].max()) > 100
    assert max(gain[labels == 6].max(), gain[:8].max(), -gain.min()) < 5  # the tail of the blur


def test_synthetic_data_takes_nothing_from_a_validation_case(tmp_path):
    entries = [{"image": f"ct{n}.nii", "label": f"label{n}.nii"} for n in range(2)]
    for n, entry in enumerate(entries):
        for volume, name in zip(phantom(n), entry.values(), strict=True):
            save(volume, tmp_path / name)
    described = {"modality": {"0": "CT"}, "labels": {"1": "liver", "4": "spleen"}}
    save_json(described | {"training": entries[:1], "validation": entries[1:]}, tmp_path / "dataset.json")
    maps = [save(phantom(n)[1], tmp_path / "maps" / f"label{n}.nii") for n in range(3)]
    head = save(Volume(phantom(5)[0].voxels.clip(-20, 100), np.diag([2, 2, 2, 1])), tmp_path / "head.nii")
    synthesize(tmp_path, maps, [head], tmp_path / "out")
    cases = {case.name: case for case in find_dataset(tmp_path / "out").cases}
    assert [name for name, case in cases.items() if "1" in name or case.split == "validation"] == ["ct1"]
    assert read_volume(cases["painted-label2-venous"].label).voxels.any()
    assert not read_volume(cases["head-unclipped"].label).voxels.any()

"""`brain`, `brain-tumor` and `hippocampi` on real scans, as users have them."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from Support.phantoms import AXIS_ORDERS, dice, reoriented

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.grids import cropped
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.segmentation.pipeline import segment
from ShuffleMixerCore.training.synthesis.head_sets import painted_exam, read_head


def run(model, **volumes):
    return segment(volumes, load_model(find_model(model)), choose_device())


@pytest.fixture(scope="module")
def oasis(real_data):
    return [
        read_volume(real_data / "brains" / kind / "oasis1113.nii.gz") for kind in ("imagesTr", "labelsTr")
    ]


def test_the_model_for_crops_points_a_whole_head_to_hippocampi(oasis):
    with pytest.raises(InputError, match="choose the model hippocampi"):
        run("hippocampus", t1=oasis[0])


@pytest.mark.parametrize("order", [AXIS_ORDERS[29], pytest.param(AXIS_ORDERS[4], marks=pytest.mark.scores)])
def test_each_hippocampus_keeps_its_side_in_any_axis_order(oasis, order):
    scan, truth = (reoriented(each, *order) for each in oasis)
    result = run("hippocampi", t1=scan)
    assert result.warnings == ()
    assert min(dice(result.labels.voxels == side, truth.voxels == side) for side in (1, 2)) > 0.82


@pytest.mark.scores
def test_the_top_of_a_brain_gets_no_hippocampi(oasis):
    scan, truth = oasis
    above = np.flatnonzero(truth.voxels.any(axis=(0, 1)))[-1] + 15
    with pytest.raises(InputError, match="shows no such place"):
        run("hippocampi", t1=cropped(scan, np.s_[0:, 0:, above:]))


@pytest.mark.scores
@pytest.mark.parametrize("sequence", ["t2", "flair"])
def test_another_sequence_gives_no_hippocampi_in_silence(real_data, sequence):
    case = real_data / "brain-tumor" / "validation" / "Brats18_CBICA_AOZ_1"
    try:
        told = " ".join(run("hippocampi", t1=read_volume(case / f"{case.name}_{sequence}.nii.gz")).warnings)
    except InputError as error:
        told = str(error)
    assert re.search("found nothing|Implausible volume|shows no such place", told)


@pytest.mark.scores
def test_the_exam_as_scanned_has_one_right_frontal_tumor(cli, real_data, tmp_path):
    mask, exam = tmp_path / "tumor.nii.gz", real_data / "glioma-as-scanned"
    result = cli("segment", exam, "--model", "brain-tumor", "--output", mask)
    assert (result.code, "Warning" in result.err) == (0, False)
    tumor, brain = read_volume(mask), run("brain", mr=read_volume(exam / "T1 AX.nii.gz")).labels
    assert 20 < np.count_nonzero(tumor.voxels) * tumor.voxel_ml < 45
    assert brain.voxels[tumor.voxels > 0].mean() > 0.97
    centers = [each.affine[:3] @ (*ndimage.center_of_mass(each.voxels > 0), 1) for each in (tumor, brain)]
    assert (centers[0] - centers[1])[:2].min() > 10


@pytest.mark.scores
def test_flair_alone_gives_the_whole_tumor_and_no_enhancing_volume(cli, real_data, tmp_path):
    case, mask = real_data / "glioma-with-skull" / "validation" / "DU_8166", tmp_path / "tumor.nii.gz"
    options = ("--model", "brain-tumor", "--output", mask, "--report", tmp_path / "report.json")
    assert "not assessed" in cli("segment", case / "DU_8166_flair.nii.gz", *options).err
    drawn = read_volume(mask).voxels
    assert 4 not in drawn
    assert dice(drawn > 0, read_volume(case / "DU_8166_seg.nii.gz").voxels > 0) > 0.7
    assert json.loads((tmp_path / "report.json").read_text())["not_assessed"] == ["enhancing tumor"]


@pytest.mark.scores
def test_a_painted_head_without_a_tumor_has_nothing_found(real_data):
    head = read_head(real_data / "head-label-maps" / "head20.nii.gz")
    result = run("brain-tumor", **painted_exam(head, (3,), np.random.default_rng(0)))
    assert not result.labels.voxels.any()
    assert any("found nothing" in warning for warning in result.warnings)


def test_the_brain_of_a_stripped_scan_is_kept_also_when_it_is_standardized(oasis):
    scan, inside = oasis[0], oasis[0].voxels > 0
    standardized = (scan.voxels - scan.voxels[inside].mean()) / scan.voxels[inside].std() * inside
    for voxels in (scan.voxels, standardized):
        assert dice(run("brain", mr=replace(scan, voxels=voxels)).labels.voxels > 0, inside) > 0.95


@pytest.mark.scores
def test_a_tumor_that_is_dark_in_flair_is_not_missed_in_silence(real_data):
    case = real_data / "glioma-with-skull" / "validation" / "DU_8167"
    result = run("brain-tumor", flair=read_volume(case / "DU_8167_flair.nii.gz"))
    is_right = dice(result.labels.voxels > 0, read_volume(case / "DU_8167_seg.nii.gz").voxels > 0) > 0.7
    assert is_right or any(
        each.startswith("Low confidence") and "whole tumor" in each for each in result.warnings
    )

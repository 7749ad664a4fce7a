"""Voxels that lie against their header, in each way that flips and exchanged axes allow."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from Support.cards import changed
from Support.phantoms import AXIS_ORDERS, CARD, reoriented, save

from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Channel, Label, Normalization
from ShuffleMixerCore.models.expectations import Expectations, Structure
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.preprocessing.steps import StagedScan
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.segmentation.checks.inspection import check_scan
from ShuffleMixerCore.segmentation.checks.orientations import ORIENTATIONS, correction
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.pipeline import segment
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.survey import survey
from ShuffleMixerCore.training.planning.expectations import derive_expectations

CPU = Device(torch.device("cpu"), torch.float32, "for a test")
SIZE = 32
PLACES = np.moveaxis(np.indices((SIZE,) * 3), 0, -1) - (SIZE - 1) / 2
ORGAN_HU = (80, 110, 140, 170, 200)
TRUNK_CARD = changed(
    CARD,
    patch_size=SIZE,
    labels=tuple(Label(n, f"organ {n}", (n, 0, 0)) for n in range(1, 6)),
    expects=Expectations(structures={f"organ {n}": Structure((0.3, 2)) for n in range(1, 6)}),
)


def inside(center, radii):
    return np.linalg.norm((PLACES - center) / radii, axis=-1) < 1


def flipped(volume, axis):
    return replace(volume, voxels=np.flip(volume.voxels, axis))


def with_wrong_header(volume, orientation):
    return replace(volume, affine=correction(orientation).T @ volume.affine)


def trunk():
    """Five organs, and a bone toward the right, the front and the head."""
    voxels = np.where(inside(0, (15, 11, np.inf)), 30, -1000)
    for n, hu in enumerate(ORGAN_HU):
        voxels[inside((-4, -2, 5 * n - 10), 2.6)] = hu
    voxels[inside((9, 5, 2), 2)] = 900
    return Volume(voxels.astype(np.int16), np.diag([2.0, 2, 2, 1]), "trunk.nii")


class OrientedNetwork(torch.nn.Module):
    """Like a trained one, it finds most organs only in anatomy that lies as it expects."""

    def __init__(self):
        super().__init__()
        self.levels = torch.nn.Parameter((torch.tensor((30, *ORGAN_HU)) + 125.0) / 400)

    def forward(self, patches):
        logits = -400 * (patches - self.levels[:, None, None, None]).abs()
        for patch, own in zip(patches[:, 0], logits, strict=True):
            bone, body = (torch.nonzero(patch > level).float().mean(dim=0) for level in (0.99, 0.1))
            own[0][patch > 0.99] = 99
            if not (bone - body - torch.tensor((9, 5, 2))).norm() < 2:
                own[2:] = -999
                own[0][patch > self.levels[1] + 0.01] = 99
        return logits


def trunk_warnings(scan, progress=SILENT, **options):
    return segment(
        {"ct": scan}, Model(TRUNK_CARD, OrientedNetwork()), CPU, progress, SegmentOptions(**options)
    ).warnings


@pytest.mark.parametrize(
    ("axis", "told"),
    [
        (0, "right lies where it says left. Or the patient has situs inversus."),
        (1, "front lies where it says back."),
        (2, "head lies where it says feet."),
    ],
)
def test_a_flipped_trunk_has_one_warning_which_names_the_direction(axis, told):
    (warning,) = trunk_warnings(flipped(trunk(), axis))
    assert warning.startswith(
        f"The orientation in the header of trunk.nii seems to be wrong: the patient's {told}"
    )


@pytest.mark.parametrize("orientation", ORIENTATIONS[4::4], ids=str)
def test_any_other_orientation_of_a_trunk_is_named(orientation):
    (warning,) = trunk_warnings(with_wrong_header(trunk(), orientation))
    assert warning.startswith("The orientation")
    assert warning.count("lies where") == (np.diag(correction(orientation)) != 1).sum()


def test_a_true_header_costs_no_second_run_in_any_axis_order():
    for order in AXIS_ORDERS[::7]:
        stages = set()
        progress = replace(SILENT, on_update=lambda _, stage, stages=stages: stages.add(stage))
        assert trunk_warnings(reoriented(trunk(), *order), progress=progress) == ()
        assert "Segmenting" in stages
        assert "Checking the orientation" not in stages


def test_organs_that_are_missing_in_every_orientation_are_not_blamed_on_it():
    scan = trunk()
    scan.voxels[np.isin(scan.voxels, ORGAN_HU[1:])] = 30
    (warning,) = trunk_warnings(scan)
    assert warning.startswith("Only 1 of the 5 usual structures")


def stripped_head(seed):
    """Longer than wide and flatter still, with a smaller part low at the back."""
    rng = np.random.default_rng(seed)
    brain = inside((0, 0, 3), rng.uniform(0.95, 1.05, 3) * (11, 14, 8)) | inside((0, -6, -6), (8, 6, 6))
    return Volume(brain * rng.normal(100, 8, brain.shape), np.diag([4.0, 4, 4, 1]), "head.nii")


def learned_card(folder, scans):
    for n, scan in enumerate(scans):
        save(scan, folder / "imagesTr" / f"case{n}.nii")
        save(replace(scan, voxels=(scan.voxels > 110).astype(np.uint8)), folder / "labelsTr" / f"case{n}.nii")
    facts = list(survey([find_dataset(folder)], SILENT).values())
    return changed(
        CARD,
        modality="MR",
        channels=(Channel("t1", "T1"),),
        normalization=Normalization("z-score"),
        expects=derive_expectations(facts, CARD.labels[:1], is_ct=False),
    )


@pytest.fixture(scope="module")
def head_card(tmp_path_factory):
    return learned_card(tmp_path_factory.mktemp("heads"), map(stripped_head, range(10)))


def head_warnings(scan, card):
    return [each.message for each in check_scan(StagedScan({"t1": scan}), card, force=False).warnings]


def test_every_orientation_of_a_head_but_its_mirror_image_is_named_before_the_network_runs(head_card):
    mirror = Orientation((0, 1, 2), (True, False, False))
    for orientation in ORIENTATIONS:
        told = head_warnings(with_wrong_header(stripped_head(20), orientation), head_card)
        assert [each.startswith("The orientation") for each in told] == (
            [] if orientation in (ORIENTATIONS[0], mirror) else [True]
        )
    (warning,) = head_warnings(flipped(stripped_head(20), 2), head_card)
    assert "wrong: the patient's head lies where it says feet. Left and right cannot be told." in warning


def test_a_head_with_a_true_header_has_no_warning_in_any_axis_order(head_card):
    for order in AXIS_ORDERS[::5]:
        assert head_warnings(reoriented(stripped_head(21), *order), head_card) == []


def test_cases_that_lie_in_different_ways_teach_no_layout(tmp_path):
    scans = [
        with_wrong_header(stripped_head(n), orientation) for n, orientation in enumerate(ORIENTATIONS[::5])
    ]
    assert learned_card(tmp_path, scans).expects.layout == ()


def upper_half(scan):
    return replace(scan, voxels=scan.voxels * (PLACES[..., 2] > 2))


def test_half_a_head_is_partial_and_not_turned(head_card):
    (warning,) = head_warnings(upper_half(stripped_head(20)), head_card)
    assert "head.nii covers only a part of the anatomy" in warning


def test_a_model_that_learned_from_halves_accepts_one(tmp_path):
    card = learned_card(tmp_path, [upper_half(stripped_head(seed)) for seed in range(10)])
    assert head_warnings(upper_half(stripped_head(20)), card) == []

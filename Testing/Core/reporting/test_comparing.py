from dataclasses import replace

import numpy as np
import pytest
from Support.heads import made_up_head
from Support.phantoms import reoriented
from Support.shapes import grid, segments_on

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.imaging.grids import cropped
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.noise import Noise, StructureNoise
from ShuffleMixerCore.reporting.comparison import wording
from ShuffleMixerCore.reporting.comparison.alignment import align
from ShuffleMixerCore.reporting.comparison.comparing import compare
from ShuffleMixerCore.reporting.comparison.identity import Identity, check_same_patient, interval_days
from ShuffleMixerCore.reporting.measuring import measure
from ShuffleMixerCore.reporting.report import Report
from ShuffleMixerCore.runtime.errors import InputError

GRID = grid((5, 5, 4), extent_mm=60)  # a voxel is 0.1 mL, and it is too small for a head
TUMOR = read_card(find_model("brain-tumor"))


def block(ml, row=1):
    mask, voxels = np.zeros(GRID.voxels.shape, bool), np.zeros(10 * 2 * 13, bool)
    voxels[: round(10 * ml)] = True
    mask[1:11, row : row + 2, 1:14] = voxels.reshape(10, 2, 13)
    return mask


def compared(*sets, **options):
    """Each is a SegmentSet, or the volumes by name."""
    reports = []
    for seed, each in enumerate(sets):
        scan = GRID.with_voxels(np.random.default_rng(seed).uniform(50, 60, GRID.voxels.shape))
        if isinstance(each, dict):
            each = segments_on(
                scan, {name: block(ml, 1 + 3 * n) for n, (name, ml) in enumerate(each.items())}
            )
        reports.append(Report(scan, each, measure(scan, each)))
    changes = compare(*reports, **options).changes
    return {each.name: each for each in changes.structures}, " ".join(changes.warnings)


def tumor(*ml, **known):
    """By a model: necrosis, edema and enhancing tumor."""
    labels = sum(
        block(each, 1 + 3 * n) * np.uint8(value)
        for n, (value, each) in enumerate(zip((1, 2, 4), ml, strict=True))
    )
    return replace(SegmentSet.of_label_map(GRID.with_voxels(labels), TUMOR, edited=False), **known)


def test_totals_are_compared_and_a_label_that_the_model_did_not_find_is_zero():
    found, warnings = compared(tumor(2, 10, 0), tumor(1, 10, 4))
    figures = {name: (each.prior_ml, each.current_ml, each.change_percent) for name, each in found.items()}
    assert figures["whole tumor"] == pytest.approx((12, 15, 25))
    assert figures["tumor core"] == pytest.approx((2, 5, 150))
    assert figures["enhancing tumor"] == pytest.approx((0, 4, None))
    assert "Not in the prior segmentation: enhancing tumor" in warnings


def test_what_one_date_could_not_assess_is_not_compared():
    found, warnings = compared(tumor(6, 10, 0, not_assessed=("enhancing tumor",)), tumor(2, 10, 4))
    assert (found["enhancing tumor"].prior_ml, found["enhancing tumor"].change_ml) == (None, None)
    assert found["whole tumor"].change_percent == pytest.approx(0)
    assert "could not assess it: enhancing tumor" in warnings


def test_structures_are_paired_by_name_and_never_by_their_order():
    found, _ = compared({"Kidney_L": 10, "right kidney": 20}, {"Right Kidney": 22, "left kidney": 5})
    assert {name: round(each.change_percent) for name, each in found.items()} == {
        "left kidney": -50,
        "Right Kidney": 10,
    }


def test_differently_named_structures_are_not_called_new_and_gone():
    found, warnings = compared({"cyst": 3, "tumor": 10}, {"cyst": 3, "glioma": 12})
    assert [(each.prior_ml, each.current_ml, each.change_ml) for each in found.values()][1:] == [
        (pytest.approx(10), None, None),
        (None, pytest.approx(12), None),
    ]
    assert "give both the same name" in warnings
    with pytest.raises(InputError, match="no structure in common"):
        compared({"edema": 3}, {"hematoma": 3})


def test_a_lone_unnamed_segment_is_paired_with_a_warning():
    found, warnings = compared({"hematoma": 10}, {"Segment_1": 20})
    assert found["hematoma"].expansion.passes_6_ml
    assert "taken for the same structure" in warnings


def test_binary_masks_of_1_and_of_255_are_one_structure_and_other_values_are_not():
    (one,) = compared({"label 255": 10}, {"label 1": 11})[0].values()
    assert one.change_percent == pytest.approx(10)
    assert len(compared({"label 2": 10}, {"label 1": 11})[0]) == 2


def test_a_new_focus_within_the_edema_is_listed_under_the_core():
    def report(*foci):
        labels = np.zeros(GRID.voxels.shape, np.uint8)
        labels[1:11, 1:11, 1:11] = 2
        labels[np.ix_(foci, [5], [5])] = 4
        scan, segments = GRID.with_voxels(noise), SegmentSet.of_label_map(GRID.with_voxels(labels), TUMOR)
        return Report(scan, segments, measure(scan, segments))

    noise = np.random.default_rng(0).uniform(200, 400, GRID.voxels.shape)
    same, more = (compare(report(2), report(*foci)).changes for foci in ((2, 3), (2, 8)))
    assert [text for _, text in wording.findings(same)] == ["whole tumor: 1 matched."]
    assert wording.findings(more)[1:] == [("Lesions", "tumor core: 1 matched, 1 new.")]
    assert wording.table_rows(more)[-1].cells[-1] == "new"


@pytest.mark.parametrize("name", ["SDH", "IVH_2", "acute bleeding", "Haemorrhage"])
def test_whatever_is_named_as_a_bleed_is_a_lesion(name):
    bleed = compared({name: 3}, {name: 4})[0][name]
    assert (bleed.kind, bleed.expansion.by_density) == ("lesion", False)


def test_one_empty_segmentation_is_warned_of_and_two_are_refused():
    found, warnings = compared({"tumor": 10}, {})
    assert found["tumor"].change_percent == -100
    assert "current segmentation is empty" in warnings
    with pytest.raises(InputError, match="both empty"):
        compared({"tumor": 0}, {})


@pytest.mark.parametrize(
    ("before", "after", "passes"),
    [
        (19, 25.1, (True, False)),
        (19, 24.9, (False, False)),
        (3, 4.1, (False, True)),
        (3, 3.9, (False, False)),
        (20, 5, (False, False)),
        (0, 7, (True, None)),
    ],
)
def test_a_bleed_passes_by_its_own_growth_and_not_by_its_edema(before, after, passes):
    names = ("Haematoma", "perihematomal edema", "hematoma with oedema")
    found, _ = compared(
        *(dict(zip(names, (ml, edema, edema), strict=True)) for ml, edema in ((before, 2), (after, 20)))
    )
    bleed, *others = (each.expansion for each in found.values())
    assert (bleed.passes_6_ml, bleed.passes_33_percent, bleed.by_density) == (*passes, False)
    assert others == [None, None]


def test_a_change_within_the_noise_is_marked_unless_the_figure_does_not_apply():
    figure = StructureNoise(6.0, 6.0, 10, (8.0, 12.0))
    noise = Noise(model_sha256="", measured_on="", structures={label.name: figure for label in TUMOR.labels})
    prior, current = tumor(2, 10, 10), tumor(2, 9.5, 11)
    found, _ = compared(prior, current, noise=noise)
    assert [each.within_noise for each in found.values()][:3] == [None, True, False]  # the first is too small
    edited = replace(current, segments=tuple(replace(each, edited=True) for each in current.segments))
    assert compared(prior, edited, noise=noise)[0]["edema"].noise_percent is None


def head(**options):
    made = made_up_head(spacing=(2, 2, 4), **options)
    segments = SegmentSet.of_label_map(made.mask)
    return Report(made.ct, segments, measure(made.ct, segments))


def test_an_unnamed_label_in_a_head_ct_is_a_bleed_only_if_it_is_dense():
    later = head(radii=(17, 22, 15), degrees=(6, -4, 9), shift=(4, -3, 2), seed=1)
    changes = compare(head(), later).changes
    (bleed,) = changes.structures
    assert (bleed.expansion.passes_6_ml, bleed.expansion.by_density) == (True, True)
    assert [each.status for each in bleed.lesions] == ["matched"]
    assert np.array(changes.prior_to_current)[:3, 3] == pytest.approx((4, -3, 2), abs=1)
    assert "taken for blood by its density" in wording.findings(changes)[0][1]
    assert compare(head(blood_hu=22), later).changes.structures[0].expansion is None


def test_the_real_rescan_registers_from_any_origin_and_no_other_head_does(real_data):
    first, again, other = (
        read_volume(real_data / "brains" / "imagesTr" / f"oasis{number}.nii.gz")
        for number in (1003, 1023, 1000)
    )
    table = np.eye(4)
    table[:3, 3] = (40, -90, 600)
    far = reoriented(Volume(again.voxels, table @ again.affine), (2, 0, 1), (True, False, False))
    truths = [read_volume(real_data / "brains" / "labelsTr" / f"oasis{n}.nii.gz") for n in (1003, 1023)]
    before, after = (each.affine @ (*np.argwhere(each.voxels == 1).mean(axis=0), 1) for each in truths)
    assert align(first, far).to_current @ before == pytest.approx(table @ after, abs=1.5)
    assert "do not fit" in align(first, other).reason


def test_a_mirrored_head_ct_is_not_registered(real_data):
    ct = read_volume(real_data / "bleeds" / "imagesTr" / "bleed0002.nii.gz")
    assert "mirrored" in align(ct, ct.with_voxels(ct.voxels[::-1])).reason


def test_a_trunk_is_not_registered_unless_it_is_the_same_image(real_data):
    ct = read_volume(real_data / "btcv" / "imagesTr" / "btcv0004.nii.gz")
    assert "Only whole heads" in align(ct, cropped(ct, np.s_[0:999, 0:999, 3:999])).reason
    assert np.array_equal(align(ct, ct).to_current, np.eye(4))


def identity(**attributes):
    return Identity.of(
        ({"PatientID": "7", "PatientName": "Doe^Jane", "PatientBirthDate": "19600101"} | attributes).get
    )


@pytest.mark.parametrize(
    "other", [{"PatientID": "8"}, {"PatientName": "Doe^John"}, {"PatientBirthDate": "19610101"}]
)
def test_any_contradiction_makes_two_patients(other):
    with pytest.raises(InputError, match="different patients"):
        check_same_patient(identity(), identity(**other), ("a", "b"), False, "")


@pytest.mark.parametrize(
    "other",
    [
        {"PatientID": ""},
        {"PatientName": "DOE^JANE^ANN"},
        {"PatientName": None},
        {"PatientBirthDate": "00000000"},
    ],
)
def test_what_is_left_out_contradicts_nothing(other):
    assert check_same_patient(identity(), identity(**other), ("a", "b"), False, "") == []


def test_the_interval_uses_what_both_headers_tell():
    morning = identity(StudyDate="20240301", StudyTime="0800", SeriesDate="20240301", SeriesTime="081500.25")
    assert interval_days(morning, identity(StudyDate="20240301", StudyTime="14:15:00")) == 0.25
    assert interval_days(morning, identity(StudyDate="20240301")) == 0
    assert interval_days(morning, identity(StudyDate="20240228", StudyTime="hidden")) == -2
    assert interval_days(morning, identity(StudyDate="00000000")) is None

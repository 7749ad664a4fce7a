from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage
from Support.cards import changed
from Support.phantoms import AXIS_ORDERS, CARD, reoriented, save

from ShuffleMixerCore.files.inputs import bind_inputs
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Provenance
from ShuffleMixerCore.models.channels import MR_SEQUENCES
from ShuffleMixerCore.models.stages import Normalization
from ShuffleMixerCore.preprocessing.network_input import network_input
from ShuffleMixerCore.preprocessing.pipeline import preprocess
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.errors import InputError, UnsuitableError
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.survey import survey
from ShuffleMixerCore.training.planning.automatic import derive_plan

MR_CARD = changed(
    CARD,
    modality="MR",
    channels=MR_SEQUENCES,
    normalization=Normalization("z-score"),
    spacing_mm=(2.5, 2.5, 2.5),
    patch_size=56,
)


def learned_from(folder, cases):
    for seed, (volumes, lesion) in enumerate(cases):
        for name, volume in {**volumes, "seg": lesion}.items():
            save(volume, folder / f"case{seed}" / f"case{seed}_{name}.nii")
    dataset = find_dataset(folder)
    facts = list(survey([dataset], SILENT).values())
    return derive_plan(dataset, facts, choose_device("cpu"), "shuffle-mixer").model.expects


@pytest.fixture(scope="module")
def learned(brain, tmp_path_factory):
    """What training would expect after six cases."""
    return learned_from(tmp_path_factory.mktemp("brains"), map(brain, range(1, 7)))


@pytest.fixture
def case(brain):
    return brain()[0]


@pytest.fixture
def warnings(thresholded, learned, case):
    return lambda **changed: thresholded(case | changed, learned, MR_CARD).warnings


def test_aligned_sequences_on_other_grids_and_scales_have_no_warning(case, warnings):
    assert warnings() == ()
    flair = reoriented(replace(case["flair"], voxels=case["flair"].voxels * 9), *AXIS_ORDERS[29])
    assert warnings(flair=flair) == ()


@pytest.mark.parametrize("copy", ["same", "scaled", "reordered"])
def test_one_volume_given_twice_is_refused_unless_forced(thresholded, case, copy):
    case["t1ce"] = {
        "same": case["t1"],
        "scaled": replace(case["t1"], voxels=np.rint(case["t1"].voxels * 3.3).astype(np.int16)),
        "reordered": reoriented(case["t1"], *AXIS_ORDERS[29]),
    }[copy]
    with pytest.raises(UnsuitableError, match=r"T1 is given as t1, but has the same voxels.* given as t1ce"):
        thresholded(case, card=MR_CARD)
    assert "the same voxels" in thresholded(case, card=MR_CARD, force=True).warnings[0]


@pytest.mark.parametrize(("a", "b"), list(combinations(["t1", "t1ce", "t2", "flair"], 2)))
def test_two_exchanged_sequences_are_named(case, warnings, a, b):
    (warning,) = warnings(**{a: case[b], b: case[a]})
    assert f"{b.upper()} is given as {a} but looks like {b}" in warning
    assert warning.count("looks like") == 2


@pytest.mark.parametrize(("shift_mm", "warned"), [(1, False), (5, True), (15, True), (40, True)])
def test_a_sequence_with_a_shifted_header_is_named(case, warnings, shift_mm, warned):
    affine = case["t2"].affine.copy()
    affine[1, 3] += shift_mm
    told = warnings(t2=replace(case["t2"], affine=affine))
    assert any("in T2 seems not to be aligned with T1" in warning for warning in told) == warned


@pytest.mark.parametrize("fault", ["turned", "mirrored", "another patient"])
def test_other_anatomy_under_the_same_mask_is_not_aligned(brain, case, warnings, fault):
    voxels = {
        "turned": ndimage.rotate(case["flair"].voxels, 12, reshape=False, order=1),
        "mirrored": case["flair"].voxels[::-1],
        "another patient": brain(9)[0]["flair"].voxels,
    }[fault]
    (warning,) = warnings(flair=replace(case["flair"], voxels=voxels * (case["t1"].voxels != 0)))
    assert "in FLAIR seems not to be aligned" in warning


@pytest.mark.parametrize("air", [0, 3])
def test_a_skull_is_found_even_where_the_air_was_set_to_0(case, warnings, air):
    depth = ndimage.distance_transform_edt(case["t2"].voxels == 0, 2.5)
    head = np.select([depth == 0, depth <= 5, depth <= 10], [case["t2"].voxels, 15, 140], air)
    (warning,) = warnings(t2=replace(case["t2"], voxels=head))
    assert "a skull or other surroundings in T2, and" in warning


def test_far_more_than_an_organ_is_not_masked(case, warnings):
    larger = {name: Volume(v.voxels, v.affine * (1.25, 1.25, 1.25, 1), v.name) for name, v in case.items()}
    (warning,) = warnings(**larger)
    assert "surroundings in T1, T1CE, T2, FLAIR" in warning


NAMES = [channel.name for channel in MR_SEQUENCES]
SPARING = replace(
    MR_CARD,
    spares_a_channel=True,
    provenance=Provenance(dice={"lesion": 0.9}, dice_without={name: {"lesion": 0.7} for name in NAMES}),
)


@pytest.mark.parametrize("absent", MR_SEQUENCES, ids=NAMES)
def test_a_missing_or_blank_sequence_is_warned_of_and_the_others_keep_their_places(
    thresholded, learned, case, absent
):
    rest = {name: volume for name, volume in case.items() if name != absent.name}
    blank = rest | {absent.name: replace(case[absent.name], voxels=0 * case[absent.name].voxels)}
    expected = network_input(case, SPARING)[0]
    expected[NAMES.index(absent.name)] = 0
    for volumes in (rest, blank):
        assert np.array_equal(network_input(volumes, SPARING)[0], expected)
        warning = thresholded(volumes, learned, SPARING).warnings[0]
        assert f"ran without {absent.title}, " in warning
        assert "lesion 0.70, against lesion 0.90" in warning
        with pytest.raises(InputError, match=f"also needs {absent.name}"):
            thresholded(volumes, learned, MR_CARD)


def test_two_missing_sequences_are_refused_even_with_force(thresholded, case):
    with pytest.raises(InputError, match="also needs t1ce, t2, or all but one"):
        thresholded({name: case[name] for name in ("t1", "flair")}, card=SPARING, force=True)


def test_a_sequence_given_in_place_of_the_missing_one_is_named(thresholded, learned, case):
    volumes = {"t1": case["t1"], "t1ce": case["t1ce"], "t2": case["flair"]}
    assert "FLAIR is given as t2 but looks like flair" in thresholded(volumes, learned, SPARING).warnings[1]


@pytest.mark.parametrize("absent", NAMES)
def test_a_file_with_an_unclear_name_is_never_taken_for_a_missing_sequence(case, tmp_path, absent):
    others = [name for name in NAMES if name != absent]
    files = {name: save(case[name], tmp_path / f"anna_{name}.nii") for name in others}
    pairs = [f"{name}={path}" for name, path in files.items()]
    for inputs in ([str(tmp_path)], pairs):
        assert {name: source.path for name, source in bind_inputs(inputs, SPARING).items()} == files
    save(case[absent], tmp_path / "anna_series7.nii")
    with pytest.raises(InputError, match=f"Found no {absent} in"):
        bind_inputs([str(tmp_path)], SPARING)


@pytest.mark.parametrize(("noise", "bias"), [(3, 0), (6, 0.1), (10, 0.25)])
def test_a_second_plain_t1_shows_no_contrast_agent(case, warnings, noise, bias):
    t1, rng = case["t1"].voxels, np.random.default_rng(noise)
    bias_field = 1 + bias * np.linspace(-1, 1, len(t1))[:, None, None]
    second = 3 * (t1 * bias_field + rng.normal(0, noise, t1.shape)) * (t1 != 0)
    (warning,) = warnings(t1ce=replace(case["t1ce"], voxels=second))
    assert warning.startswith("T1CE is given as t1ce but shows no contrast agent, compared with T1.")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("part", "fill"), [(np.s_[:, :, 28:], 0), (np.s_[:18], 0), (np.s_[:, 24:32], 0), (np.s_[:, :, :24], 80)]
)
def test_a_sequence_that_is_partly_blank_on_the_same_grid_covers_only_a_part(
    case, warnings, name, part, fill
):
    voxels = case[name].voxels.copy()
    voxels[part] = fill
    (warning,) = warnings(**{name: replace(case[name], voxels=voxels)})
    assert warning.startswith(f"{name.upper()} covers only a part of")


def test_a_sequence_on_a_shorter_grid_is_told_once(case, warnings):
    (warning,) = warnings(t2=replace(case["t2"], voxels=case["t2"].voxels[:, :, :30]))
    assert warning.startswith("T2 covers only a part of")


def z_score(voxels):
    return (voxels - voxels[voxels != 0].mean()) / voxels[voxels != 0].std()


@pytest.mark.parametrize(
    "normalize",
    [
        pytest.param(lambda voxels: z_score(voxels) * (voxels != 0), id="z-score, background 0"),
        pytest.param(z_score, id="z-score, background with it"),
        pytest.param(lambda voxels: np.where(voxels != 0, z_score(voxels), -10), id="background -10"),
        pytest.param(lambda voxels: 2 * voxels / voxels.max() - 1, id="-1 to 1"),
        pytest.param(lambda voxels: voxels * 3 - 1000, id="background at a CT's air"),
        pytest.param(lambda voxels: voxels + 500, id="raised"),
        pytest.param(lambda voxels: (voxels + 1000) * (voxels != 0), id="only the tissue raised"),
    ],
)
@pytest.mark.parametrize("method", ["z-score", "quartiles"])
def test_another_tools_normalization_changes_neither_the_input_nor_the_warnings(
    case, learned, warnings, normalize, method
):
    card = changed(MR_CARD, expects=learned, spacing_mm=(3, 3, 3), normalization=Normalization(method))
    for each in case.values():  # a real brain has vessels and fluid that are nearly black
        each.voxels[24:28, 24:28, 12:16] = 1
    normalized = {name: replace(each, voxels=normalize(each.voxels)) for name, each in case.items()}
    plain, other = (preprocess(volumes, card, None).image for volumes in (case, normalized))
    assert np.array_equal(plain == 0, other == 0)
    assert (plain - other)[plain != 0].abs().mean() < 0.05
    assert warnings(**normalized) == ()


def test_a_plain_scan_reaches_the_network_untouched(case, learned):
    assert learned.masked
    assert np.array_equal(
        preprocess(case, replace(MR_CARD, expects=learned), None).image, network_input(case, MR_CARD)[0]
    )


def test_a_model_that_learned_from_standardized_scans_accepts_them_and_plain_ones(
    brain, tmp_path, thresholded
):
    def standardized(volumes):
        return {name: replace(v, voxels=z_score(v.voxels) * (v.voxels != 0)) for name, v in volumes.items()}

    expects = learned_from(tmp_path, [(standardized(brain(seed)[0]), brain(seed)[1]) for seed in range(1, 7)])
    for volumes in (brain()[0], standardized(brain()[0])):
        assert thresholded(volumes, expects, MR_CARD).warnings == ()
    as_release_1_measured = replace(expects, section_cm2=(150, 300))
    assert thresholded(standardized(brain()[0]), as_release_1_measured, MR_CARD).warnings == ()

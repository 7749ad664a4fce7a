"""Labels that are not assessed, totals and specks, from the pipeline to each place that reports them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from Support.batches import table
from Support.cards import changed
from Support.phantoms import CARD, phantom, save

import ShuffleMixerCore
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Code, Label, Region, Terminology
from ShuffleMixerCore.models.channels import MR_SEQUENCES
from ShuffleMixerCore.models.expectations import Expectations, Structure
from ShuffleMixerCore.models.stages import Normalization
from ShuffleMixerCore.models.volumetry import merges, not_assessed, totals_of
from ShuffleMixerCore.models.weights import Model, new_network, save_model
from ShuffleMixerCore.runtime.device import cpu_device
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.pipeline import segment

CPU, RED = cpu_device("for a test"), (255, 0, 0)
TUMOR = changed(
    CARD,
    modality="other",
    normalization=Normalization("z-score"),
    channels=MR_SEQUENCES,
    spares_a_channel=True,
    needs_one_of=("flair", "t1ce"),
    labels=(Label(1, "core", RED), Label(2, "edema", RED), Label(4, "rim", RED, needs="t1ce", merges_into=1)),
    totals=(Region("whole tumor", (1, 2, 4)), Region("tumor core", (1, 4))),
)
SMALL = Expectations(structures=dict.fromkeys(("a", "b"), Structure((0.5, 8))))


def sided(value, name, side, partner):
    structure = Code("1", "structure")
    return Label(value, name, RED, Terminology(structure, structure, Code(side, "")), partner)


PAIR = replace(
    CARD,
    labels=(sided(1, "a", "24028007", 4), sided(4, "b", "7771000", 1)),
    totals=(Region("both", (1, 4)),),
    expects=SMALL,
)


def noise(seed):
    return Volume(np.random.default_rng(seed).uniform(1, 99, (16, 16, 16)), np.diag([2.0, 2, 2, 1]))


def constant(card):
    """Edema leads everywhere, unless the core and the rim count together."""
    network = new_network(card).eval()
    network.project.weight.data.zero_()
    bias = network.project.bias.data
    bias[:] = torch.tensor([0.1, 0.25, 0.35, 0.3]).log().repeat_interleave(len(bias) // 4)
    return Model(card, network)


def thresholding(card):
    """Draws label 4 from 55 HU and label 1 from 175 HU."""
    network = torch.nn.Conv3d(1, 3, 1)
    network.weight.data[:, 0, 0, 0, 0] = torch.tensor([0, 80, 40])
    network.bias.data[:] = torch.tensor([0.0, -48, -18])
    return Model(card, network)


@pytest.fixture(scope="module")
def tumor_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tumor")
    save_model(constant(TUMOR), folder)
    return folder


@pytest.mark.parametrize("t1ce", ["absent", "zeros", "given"])
def test_without_its_channel_a_labels_probability_is_merged_before_the_argmax(t1ce):
    extra = {
        "absent": {},
        "zeros": {"t1ce": noise(1).with_voxels(np.zeros((16,) * 3))},
        "given": {"t1ce": noise(1)},
    }
    usual = Expectations(structures={"core": Structure((1, 20)), "rim": Structure((1, 20))})
    result = segment({"flair": noise(0), **extra[t1ce]}, constant(replace(TUMOR, expects=usual)), CPU)
    is_given = t1ce == "given"
    assert np.unique(result.labels.voxels).tolist() == [2 if is_given else 1]
    assert result.not_assessed == (() if is_given else ("rim",))
    if is_given:
        assert "ran without T1 and T2, " in result.warnings[0]
        assert "assessed" not in " ".join(result.warnings)
    else:
        (warning,) = result.warnings  # the rim is not missed, and the core is not too large
        assert "ran without T1, T1 with contrast and T2, " in warning
        assert "rim is not assessed" in warning
        assert '"core" then holds the whole tumor core' in warning


def test_a_total_is_not_assessed_if_it_loses_voxels():
    card = replace(TUMOR, labels=(*TUMOR.labels[:2], replace(TUMOR.labels[2], merges_into=None)))
    assert not_assessed(card, merges(card, ["flair"])) == ("rim", "whole tumor", "tumor core")


def test_the_terminal_the_report_and_the_table_say_not_assessed_and_keep_0(cli, tumor_model, tmp_path):
    scan, report = save(noise(0), tmp_path / "in" / "anna_flair.nii"), tmp_path / "report.json"
    out = cli("segment", scan, "--model", tumor_model, "--output", tmp_path / "a.nii", "--report", report).out
    lines = [" ".join(line.split()).partition(" confidence")[0] for line in out.splitlines()]
    assert {"4 rim not assessed", "2 edema not found", "whole tumor 32.8 mL"} <= set(lines)
    written = json.loads(report.read_text())
    assert (written["labels"][2]["volume_ml"], written["not_assessed"]) == (0, ["rim"])
    assert [total["volume_ml"] for total in written["totals"]] == [32.768] * 2

    def row():
        assert cli("batch", scan.parent, "--model", tumor_model, "--output", tmp_path / "out").code == 0
        (only,) = table(tmp_path / "out")
        return only

    done = row()
    assert [name for name in done if "confidence" not in name][-4:] == [
        "note",
        "whole tumor (mL)",
        "tumor core (mL)",
        "not assessed",
    ]
    assert (done["rim (mL)"], done["tumor core (mL)"], done["not assessed"]) == ("0", "32.768", "rim")
    stored = tmp_path / "out" / "reports" / "anna.nii.gz.json"
    stored.write_text(json.dumps({k: v for k, v in json.loads(stored.read_text()).items() if k != "totals"}))
    assert row() == done | {"status": "skipped"}


@pytest.mark.filterwarnings("ignore::ShuffleMixerCore.ShuffleMixerWarning")
def test_python_takes_a_subset_of_paths_and_images(tumor_model, tmp_path):
    t1, flair = (save(noise(seed), tmp_path / f"{seed}.nii") for seed in range(2))
    result = ShuffleMixerCore.segment({"t1": t1, "flair": sitk.ReadImage(flair)}, tumor_model)
    assert (result.not_assessed, result.volumes_ml["rim"], result.asymmetry_percent) == (("rim",), 0, {})
    assert result.totals_ml == pytest.approx({"whole tumor": 32.768, "tumor core": 32.768})
    with pytest.raises(ShuffleMixerCore.InputError, match="needs flair or t1ce"):
        ShuffleMixerCore.segment({"t1": t1, "t2": flair}, tumor_model)


def test_asymmetry_goes_by_the_sides_and_needs_both():
    (total,) = totals_of(PAIR, {1: 3.0, 4: 2.0})
    assert (total.volume_ml, total.asymmetry_percent) == (5, -40)
    assert totals_of(PAIR, {1: 3.0, 4: 0.0})[0].asymmetry_percent is None
    regions = replace(CARD, regions=(Region("balls", (1, 4)), Region("one", (1,))))
    assert [(each.name, each.asymmetry_percent) for each in totals_of(regions, {1: 3, 4: 2})] == [
        ("balls", None)
    ]


def test_a_small_pair_is_printed_to_a_hundredth_with_its_asymmetry(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("ShuffleMixerCore.models.weights.load_model", lambda _: thresholding(PAIR))
    scan, truth = phantom(7)
    right, left = (np.count_nonzero(truth.voxels == value) * 0.008 for value in (1, 4))
    out = cli(
        "segment", save(scan, tmp_path / "a.nii"), "--model", "abdomen", "--output", tmp_path / "b.nii"
    ).out
    assert all(f" {volume:.2f} mL" in out for volume in (left, right, left + right))
    assert f"Asymmetry of both: {200 * (left - right) / (left + right):+.1f}%" in out


@pytest.mark.parametrize(
    ("min_ml", "kept", "warned"),
    [(0.1, 128, ""), (0.25, 128, "2 specks of up to 0.22 mL"), (2, 0, "3 specks of up to 1 mL")],
)
def test_specks_of_all_labels_together_are_removed_and_never_in_silence(min_ml, kept, warned):
    scan = phantom(0)[0]
    voxels = np.where(scan.voxels > -500, 0, -1000)
    voxels[8:12, 8:12, 2:6], voxels[12:16, 8:12, 2:6] = 250, 110  # each half is 0.51 mL
    voxels[8:11, 8:11, 12:15], voxels[15:17, 14:16, 12:14] = 250, 110  # 0.216 and 0.064 mL
    model = thresholding(replace(CARD, min_component_ml=min_ml))
    result = segment({"ct": scan.with_voxels(voxels)}, model, CPU, options=SegmentOptions(uncertainty=True))
    assert np.count_nonzero(result.labels.voxels) == kept + 27 * (min_ml < 0.216)
    assert result.uncertainty.voxels[15, 14, 12] == 100
    specks = [warning for warning in result.warnings if "left out" in warning]
    assert [warning[: len(warned)] for warning in specks] == [warned] * bool(warned)
    assert any("found nothing" in warning for warning in result.warnings) == (not kept)


def test_with_several_sequences_missing_the_warning_gives_the_costliest_ones_score():
    without = {"t1": {"whole tumor": 0.8}, "t2": {"whole tumor": 0.8}, "flair": {"whole tumor": 0.6}}
    scored = replace(TUMOR.provenance, dice={"whole tumor": 0.85}, dice_without=without)
    result = segment({"t1ce": noise(0)}, constant(replace(TUMOR, provenance=scored)), CPU)
    assert "Lacking only FLAIR, its Dice is whole tumor 0.60, against whole tumor 0.85" in result.warnings[0]


def test_a_sequence_that_does_not_suffice_is_named_and_no_other_name_is_suggested(cli, tumor_model, tmp_path):
    scan = save(noise(0), tmp_path / "in" / "anna_t2.nii")
    refused = cli("segment", scan, "--model", tumor_model, "--output", tmp_path / "a.nii")
    assert (refused.code, "only t2" in refused.err, "=PATH" in refused.err) == (2, True, False)

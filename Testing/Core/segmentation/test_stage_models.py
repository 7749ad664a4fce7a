"""What a user sees of the stages: their warnings, their progress and their files."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from Support.batches import contents, table
from Support.cards import changed
from Support.phantoms import phantom, save

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models import library
from ShuffleMixerCore.models.card import Channel, read_card, write_card
from ShuffleMixerCore.models.expectations import Expectations, Structure
from ShuffleMixerCore.models.stages import Crop, Mask, Register
from ShuffleMixerCore.models.weights import Model, load_model, new_network, save_model
from ShuffleMixerCore.runtime.device import cpu_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation import stage_results
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.pipeline import segment
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.arrays import save_array
from ShuffleMixerCore.worker.jobs import run_job

CPU = cpu_device("for a test")
THIN = Expectations(thickest_slice_mm=2)


def staged(model, *stages, **changes):
    card = replace(model.card, preprocessing=(*stages, *model.card.preprocessing), **changes)
    return replace(model, card=card)


def expecting(expects, ball_model, folder):
    write_card(replace(read_card(shutil.copytree(ball_model, folder)), expects=expects), folder)
    return str(folder)


@pytest.mark.parametrize(
    ("outer", "start"), [(THIN, "The slices"), (Expectations(), "From balls, run first")]
)
def test_a_fault_of_the_scan_is_told_once(ball_model, tmp_path, outer, start):
    first = expecting(THIN, ball_model, tmp_path / "first")
    second = shutil.copytree(first, tmp_path / "second")
    write_card(replace(read_card(second), name="other"), second)
    stages = Mask(model=first, margin_mm=30), Crop(model=str(second), margin_mm=30)
    scan = phantom(7, (26, 24, 10), (2, 2, 4))[0]
    warnings = segment({"ct": scan}, staged(load_model(ball_model), *stages, expects=outer), CPU).warnings
    (warning,) = (each for each in warnings if "mm thick" in each)
    assert warning.startswith(start)


@pytest.mark.parametrize("used", ["bright ball", "dim ball"])
def test_a_stages_model_warns_only_of_the_labels_that_the_stage_uses(ball_model, tmp_path, used):
    first = expecting(
        Expectations(structures={"dim ball": Structure((50, 99))}), ball_model, tmp_path / "first"
    )
    model = staged(load_model(ball_model), Crop(model=first, labels=(used,), margin_mm=40))
    warnings = segment({"ct": phantom(7)[0]}, model, CPU).warnings
    assert ["run first: Implausible volume: dim" in each for each in warnings] == [True] * (
        used == "dim ball"
    )


def test_progress_only_grows_and_names_each_stage_once(ball_model):
    stages = Mask(model=str(ball_model), margin_mm=30), Crop(model=str(ball_model), labels=("dim ball",))
    updates, model = [], staged(load_model(ball_model), *stages)
    segment({"ct": phantom(7)[0]}, model, CPU, Progress(lambda *update: updates.append(update)))
    fractions, steps = zip(*updates, strict=True)
    assert np.diff(fractions).min() > -1e-9
    assert list(dict.fromkeys(steps))[:2] == ["Finding the bright ball and dim ball", "Finding the dim ball"]
    assert fractions[steps.index("Segmenting")] > 0.5


def test_a_mask_after_a_crop_returns_to_the_scans_grid(ball_model):
    (scan, truth), bright = phantom(7), ("bright ball",)
    stages = Crop(model=str(ball_model), margin_mm=6), Mask(model=str(ball_model), labels=bright, margin_mm=3)
    model = staged(load_model(ball_model), *stages)
    mask = segment({"ct": scan}, model, CPU, options=SegmentOptions(stage_results=True)).stages.mask
    assert mask.shares_grid(scan)
    assert mask.voxels[truth.voxels == 1].all()
    assert not mask.voxels[truth.voxels == 4][:100].any()


def test_a_catalog_models_own_stage_is_no_model_and_counts_in_a_batch(
    cli, ball_model, scan_file, tmp_path, monkeypatch
):
    catalog, scans = tmp_path / "catalog", tmp_path / "scans"
    save_model(staged(load_model(ball_model), Crop(model=str(ball_model), margin_mm=30)), catalog / "outer")
    monkeypatch.setattr(library, "CATALOG", catalog)
    assert library.catalog_names() == ["outer"]
    save(phantom(9)[0], scans / "a.nii")

    def status():
        assert cli("batch", scans, "--model", "outer", "--output", tmp_path / "out").code == 0
        return table(tmp_path / "out")[0]["status"]

    assert [status(), status()] == ["done", "skipped"]
    inner = catalog / "outer" / "stages" / "1-crop"
    write_card(changed(read_card(inner), overlap=0.25), inner)
    assert status() == "done"


@pytest.fixture(scope="module")
def exam(ball_model, tmp_path_factory):
    """A model that registers and masks, and a folder in which `b` lies 4 mm off."""
    folder, card = tmp_path_factory.mktemp("exam"), load_model(ball_model).card
    card = replace(card, channels=(Channel("a", "A"), Channel("b", "B")), modality="other")
    stages = Register(), Mask(model=str(ball_model), margin_mm=4)
    save_model(staged(Model(card, new_network(card).eval()), *stages), folder / "model")
    scan = phantom(7, (40, 40, 32))[0]
    affine = scan.affine.copy()
    affine[0, 3] += 4
    save(scan, folder / "case" / "a.nii")
    save(Volume(-np.abs(scan.voxels - 250), affine), folder / "case" / "b.nii")
    return folder


@pytest.fixture
def with_stages(cli, exam, tmp_path):
    def run(stages=tmp_path / "stages", inputs=(exam / "case",), model=exam / "model"):
        output = tmp_path / "out" / "labels.nii"
        return cli("segment", *inputs, "--model", model, "--output", output, "--stages", stages, "--force")

    return run


def test_the_command_writes_the_registered_sequences_and_the_mask_on_the_results_grid(with_stages, tmp_path):
    assert with_stages().code == 0
    written = {
        path.name.removesuffix(".nii.gz"): read_volume(path) for path in (tmp_path / "stages").iterdir()
    }
    assert written.keys() == {"registered-a", "registered-b", "mask"}
    scan, truth = phantom(7, (40, 40, 32))
    assert all(volume.shares_grid(scan) for volume in written.values())
    assert np.mean(written["registered-b"].voxels[truth.voxels == 1] > -125) > 0.9
    assert written["mask"].voxels[truth.voxels > 0].all()
    assert written["mask"].voxels.mean() < 0.1


def test_the_folder_is_replaced_whole_or_not_at_all_and_nothing_else_is_lost(
    with_stages, exam, ball_model, scan_file, tmp_path, monkeypatch
):
    folder = tmp_path / "stages"
    earlier = [save(phantom(seed)[0], folder / f"registered-{name}.nii.gz") for seed, name in enumerate("xy")]
    before = contents(folder)
    assert "also an input" in with_stages(inputs=[f"a={earlier[0]}", f"b={earlier[1]}"]).err
    assert "holds a.nii" in with_stages(save(phantom(0)[0], tmp_path / "mine" / "a.nii").parent).err
    assert "a folder of their own" in with_stages(tmp_path / "out").err
    assert "Omit --stages" in with_stages(inputs=[scan_file], model=ball_model).err
    write = stage_results.write_volume

    def fills_the_disk(volume, path):
        write(volume, path)
        if "mask" in path.name:
            raise InputError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(stage_results, "write_volume", fills_the_disk)
        assert with_stages().code == 2
    assert contents(folder) == before
    assert with_stages().code == 0
    assert contents(folder).keys() == {"registered-a.nii.gz", "registered-b.nii.gz", "mask.nii.gz"}
    assert not list(tmp_path.glob(".*"))


def test_the_worker_answers_with_the_transforms_and_the_mask(exam, tmp_path):
    volumes = {name: read_volume(exam / "case" / f"{name}.nii") for name in "ab"}
    inputs = {
        name: messages.VolumeFile(
            save_array(each.voxels, tmp_path / f"{name}.npy"), each.affine.tolist(), name
        )
        for name, each in volumes.items()
    }
    output, mask = str(tmp_path / "labels.npy"), str(tmp_path / "mask.npy")
    request = messages.SegmentRequest(str(exam / "model"), inputs, output, force=True, stages=mask)
    answer = messages.decode_event(messages.encode(1, run_job(request, Progress())), {1: request})[1]
    assert answer.transforms["b"][0][3] == pytest.approx(-4, abs=1)
    assert np.load(answer.mask).T[phantom(7, (40, 40, 32))[1].voxels > 0].all()

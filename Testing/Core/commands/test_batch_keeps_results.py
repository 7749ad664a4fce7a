"""A result is skipped or replaced only on the evidence of its content, and none is ever lost."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from Release1.examples import unpack
from Support.batches import contents
from Support.dicoms import slices, store
from Support.phantoms import phantom, save

from ShuffleMixerCore.files.dicom import seg as dicom_seg
from ShuffleMixerCore.files.inputs import Hints
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.runtime.errors import InputError, RunError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.batch import output_folder
from ShuffleMixerCore.segmentation.batch.release1 import settings_text
from ShuffleMixerCore.segmentation.batch.run import run_batch


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def at_stage(wanted, action):
    """A progress that calls `action` once, as the stage begins."""
    pending = [action]
    return Progress(lambda fraction, stage: stage == wanted and pending and pending.pop()())


def shift(path):
    """An edit that changes no volume."""
    mask = read_volume(path)
    save(replace(mask, voxels=np.roll(mask.voxels, 1, 0)), path)


@pytest.mark.parametrize("then", ["nothing", "touched", "another scan", "another quality"])
def test_a_corrected_mask_stays_in_its_place(run, scans, out, then):
    run()
    shift(out / "007.nii.gz")
    corrected = (out / "007.nii.gz").read_bytes()
    if then == "touched":
        os.utime(scans / "007.nii.gz", (0, 0))
    if then == "another scan":
        save(phantom(11)[0], scans / "007.nii.gz")
    result = run(*(["--quality", "fast"] if then == "another quality" else []))
    assert (result.code, (out / "007.nii.gz").read_bytes()) == (0, corrected)
    assert "was changed after the batch wrote it" in result.passed_over["'007"]
    assert "Passed over 007: 007.nii.gz was changed" in result.err
    (out / "007.nii.gz").rename(out / "007 corrected.nii.gz")
    assert run().rows["'007"]["status"] == "done"


def test_a_mask_that_the_user_drew_for_a_failed_case_is_kept(run, scans, out):
    (scans / "bad.nii.gz").write_text("damaged")
    run()
    drawn = save(phantom(3)[1], out / "bad.nii.gz").read_bytes()
    save(phantom(3)[0], scans / "bad.nii.gz")
    assert "has no report" in run().passed_over["bad"]
    assert (out / "bad.nii.gz").read_bytes() == drawn


def test_touched_or_moved_scans_are_still_skipped(run, scans, tmp_path):
    run()
    moved = shutil.copytree(scans, tmp_path / "moved", copy_function=shutil.copyfile)
    assert run(folder=moved).statuses == ["skipped"] * 3


def test_other_voxels_under_the_same_name_size_and_time_are_segmented_anew(run, scans, out):
    scan = save(phantom(1)[0], scans / "a.nii")
    before, stat = run().rows["a"], scan.stat()
    first = (out / "a.nii.gz").read_bytes()
    save(phantom(2)[0], scan)
    os.utime(scan, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    row = run().rows["a"]
    assert (row["status"], scan.stat().st_size) == ("done", stat.st_size)
    assert row["dim ball (mL)"] != before["dim ball (mL)"]
    assert (out / row["note"].removeprefix("The earlier result is now ").rstrip(".")).read_bytes() == first


@pytest.mark.parametrize("ending", ["nii.gz", "seg.nrrd", "dcm"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_a_cut_result_is_made_again(run, out, ending, share):
    before = run("--format", ending).rows["Müller, A"]
    file = out / before["file"]
    os.truncate(file, int(share * file.stat().st_size))
    after = run("--format", ending).rows["Müller, A"]
    assert after | {"note": ""} == before


@pytest.mark.parametrize("killed_in", ["write_json", "replace"])
def test_a_kill_never_leaves_a_result_under_another_ones_report(
    run, ball_model, scans, out, monkeypatch, killed_in
):
    first = run()
    original = (scans / "007.nii.gz").read_bytes()
    save(phantom(11)[0], scans / "007.nii.gz")
    move = Path.replace

    def die(*arguments):
        if killed_in == "replace" and (arguments[1] != out / "007.nii.gz" or arguments[0] == arguments[1]):
            return move(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path if killed_in == "replace" else output_folder, killed_in, die)
        with pytest.raises(KeyboardInterrupt):
            run_batch(scans, ball_model, out, "cpu", SILENT)
    (scans / "007.nii.gz").write_bytes(original)
    assert run().rows["'007"] == first.rows["'007"]


def test_a_second_cohort_with_the_same_names_is_refused_in_any_format(run, out, tmp_path):
    run()
    save(phantom(11)[0], tmp_path / "cohort" / "007.nii.gz")
    before = contents(out)
    for ending in ("nii.gz", "nrrd"):
        result = run("--format", ending, folder=tmp_path / "cohort")
        assert (result.code, "another scan of that name" in result.err, contents(out)) == (2, True, before)


def test_a_second_cohort_with_other_names_is_added_to_the_table(run, scans, tmp_path):
    (scans / "bad.nii").write_text("damaged")
    first = run()
    save(phantom(11)[0], tmp_path / "cohort" / "new.nii.gz")
    second = run(folder=tmp_path / "cohort")
    assert (second.code, second.rows["new"]["status"]) == (0, "done")
    for case, row in first.rows.items():
        assert second.rows[case] | {"note": ""} == row | {"status": "earlier"}
        assert str(scans) in second.rows[case]["note"]
    assert run().rows["new"]["status"] == "earlier"


def test_a_second_batch_is_refused_while_one_holds_the_folder(run, ball_model, scans, out):
    others = []
    summary = run_batch(scans, ball_model, out, "cpu", at_stage("Case 2 of 3", lambda: others.append(run())))
    assert (summary.done, others[0].code, "Another batch is writing" in others[0].err) == (3, 2, True)


def test_a_batch_stops_when_its_folder_is_moved_and_goes_on_in_the_new_place(run, ball_model, scans, out):
    moved = out.with_name("moved")
    with pytest.raises(RunError, match="was moved or deleted"):
        run_batch(scans, ball_model, out, "cpu", at_stage("Case 2 of 3", lambda: out.rename(moved)))
    assert run(output=moved).statuses == ["skipped", "done", "done"]
    assert not list(moved.rglob(".draft-*"))


def test_a_result_that_is_removed_in_mid_run_does_not_count_as_done(ball_model, scans, out):
    summary = run_batch(scans, ball_model, out, "cpu", at_stage("Case 3 of 3", (out / "007.nii.gz").unlink))
    assert (summary.done, summary.failed) == (2, 1)


def test_a_killed_batchs_drafts_are_cleared(run, out):
    for folder in (out, out / "reports"):
        save(phantom()[1], folder / ".draft-abc" / "007.nii.gz")
    assert run().statuses == ["done"] * 3
    assert not list(out.rglob(".draft-*"))


@pytest.mark.parametrize("fault", [InputError("The headers are odd."), ValueError("Doe^Jane")])
@pytest.mark.parametrize("command", ["segment", "batch"])
def test_the_mask_is_kept_when_its_dicom_seg_cannot_be_written(
    cli, ball_model, scans, out, monkeypatch, fault, command
):
    def fail(*arguments):
        raise fault

    monkeypatch.setattr(dicom_seg, "check_dicom_seg", lambda *arguments: None)
    monkeypatch.setattr(dicom_seg, "write_dicom_seg", fail)
    if command == "batch":
        result = cli("batch", scans, "--model", ball_model, "--output", out, "--format", "dcm")
    else:
        result = cli("segment", scans / "Müller, A", "--model", ball_model, "--output", out / "Müller, A.dcm")
    kept = out / "Müller, A-mask.seg.nrrd"
    assert (result.code, f"The mask is kept in {kept}" in result.err, "Doe" in result.err) == (2, True, False)
    assert set(np.unique(read_volume(kept).voxels)) == {0, 1, 4}


@pytest.fixture
def release1(root, tmp_path):
    """Release 1's scans, model and results, with the times that the scans had."""
    folder = shutil.copytree(root / "Testing/Release1/stored/batch", tmp_path / "release1")
    for name, time in json.loads((folder / "mtime_ns.json").read_bytes()).items():
        os.utime(folder / "scans" / name, ns=(time, time))
    return folder


exact_times = pytest.mark.skipif(os.name == "nt", reason="the stored times are finer than Windows' 100 ns")


def masks(files):
    return {name: data for name, data in files.items() if name.endswith((".nii.gz", ".nrrd"))}


@exact_times
@pytest.mark.parametrize(
    ("name", "options"), [("results", []), ("results-fast", ["--format", "seg.nrrd", "--quality", "fast"])]
)
def test_a_folder_that_release_1_finished_is_skipped(run, release1, name, options):
    before = contents(release1 / name)
    result = run("--model", release1 / "model", *options, folder=release1 / "scans", output=release1 / name)
    assert sorted(result.statuses) == ["failed"] + ["skipped"] * 5
    after = contents(release1 / name)
    assert masks(after) == masks(before)
    assert set(before.values()) <= set(after.values())


def test_no_result_of_release_1_is_lost_when_its_scans_cannot_be_recognized(run, release1):
    output = release1 / "results"
    shift(output / "007.nii.gz")
    save(phantom(3)[1], output / "plain.nii.gz")
    before = masks(contents(output))
    for file in (release1 / "scans").rglob("*"):
        file.touch()
    result = run("--model", release1 / "model", folder=release1 / "scans", output=output)
    assert list(result.passed_over) == ["plain"]
    assert (output / "plain.nii.gz").read_bytes() == before["plain.nii.gz"]
    assert set(before.values()) <= set(contents(output).values())
    assert sorted(result.statuses) == ["done"] * 4 + ["failed"]


@exact_times
def test_a_second_cohort_is_refused_in_a_folder_of_release_1(run, release1, tmp_path):
    report = release1 / "results/reports/plain.nii.gz.json"
    described = json.loads(report.read_bytes()) | {"inputs": {"ct": str(release1 / "scans/plain.nii.gz")}}
    report.write_text(json.dumps(described))
    other = save(phantom(3)[0], tmp_path / "cohort" / "plain.nii.gz")
    options = {"folder": other.parent, "output": release1 / "results"}
    assert "another scan of that name" in run("--model", release1 / "model", **options).err
    shutil.copy2(release1 / "scans/plain.nii.gz", other)
    assert run("--model", release1 / "model", **options).rows["plain"]["status"] == "skipped"


def test_an_updated_card_leaves_release_1s_stamp_of_a_downloaded_model_as_it_was(tmp_path, monkeypatch):
    installed = unpack("models/downloaded", tmp_path)
    monkeypatch.setenv("SHUFFLEMIXER_MODELS", str(installed))
    card = installed / "monai-spleen" / "model.json"
    then, stored = settings_text(card.parent, "standard", Hints()), card.read_bytes()
    folder = find_model("monai-spleen")
    assert card.read_bytes() != stored
    assert settings_text(folder, "standard", Hints()) == then


@pytest.mark.parametrize("first", [[5], [5, 6]])
def test_a_loose_series_keeps_its_result_when_others_of_its_number_join_it(run, out, tmp_path, first):
    folder = tmp_path / "loose"

    def add(number):
        series = slices(phantom(number, (26, 24, 14 + number))[0], 3)
        for each in series:
            each.PatientID, each.SeriesInstanceUID = f"patient {number}", f"1.2.{number}"
        store(series, folder, f"P{number}-")

    def results():
        """By the series' length, which tells the patients apart."""
        return {read_volume(path).voxels.shape[2] - 14: path.name for path in out.glob("*.nii.gz")}

    for number in first:
        add(number)
    run(folder=folder)
    before = results()
    shift(out / before[5])
    corrected = (out / before[5]).read_bytes()
    add(4)
    result = run(folder=folder)
    assert sorted(result.statuses) == ["done"] + ["skipped"] * (len(first) - 1)
    assert before.items() < results().items()
    assert (out / before[5]).read_bytes() == corrected
    assert "among them P4-" in result.rows[results()[4].removesuffix(".nii.gz")]["note"]


def test_a_corrected_mask_whose_scan_was_replaced_is_said_to_be_stale(run, scans, out):
    run()
    shift(out / "007.nii.gz")
    assert "its scan" not in "".join(run().passed_over.values())
    save(phantom(21)[0], scans / "007.nii.gz")
    assert "may not fit its scan" in run().err


def test_a_corrected_mask_has_one_row_after_a_second_cohort(run, out, tmp_path):
    run()
    shift(out / "007.nii.gz")
    run()
    run(folder=save(phantom(3)[0], tmp_path / "cohort" / "new.nii.gz").parent)
    assert (out / "batch.csv").read_text(encoding="utf-8").count(",007.nii.gz,") == 1

"""Every entry of the folder ends in the table, and the table never stops the cases."""

import gzip
import os
import shutil
import tarfile

import nibabel
import pytest
from Support.batches import table
from Support.dicoms import slices, store
from Support.phantoms import phantom, save
from Support.windows import link_or_skip

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.segmentation.batch import table as batch_table


def test_every_kind_of_entry_is_done_failed_or_passed_over_with_a_reason(run, scans, tmp_path):
    image = nibabel.load(scans / "007.nii.gz")
    nibabel.save(nibabel.Nifti1Pair(image.dataobj, image.affine), scans / "pair.hdr")
    nibabel.save(nibabel.MGHImage(image.dataobj, image.affine), scans / "surfer.mgz")
    store(slices(phantom(8)[0]), tmp_path / "series")
    shutil.make_archive(scans / "zipped", "zip", tmp_path / "series")
    with tarfile.open(scans / "packed.tar", "w") as archive:
        archive.add(tmp_path / "series")
    (scans / "log.gz").write_bytes(gzip.compress(b"no scan"))
    shutil.copy(scans / "007.nii.gz", scans / ".hidden.nii.gz")
    result = run()
    statuses = {case: row["status"] for case, row in result.rows.items()}
    assert statuses == dict.fromkeys(["'007", "'=1+1", "Müller, A", "pair", "surfer", "zipped"], "done")
    reasons = {"007_seg.nii.gz": "label map", "notes.txt": "Not DICOM", "packed.tar": "unpack"}
    reasons |= {"log.gz": "Packed", ".hidden.nii.gz": "Hidden"}
    assert result.passed_over.keys() == reasons.keys()
    for name, reason in reasons.items():
        assert reason in result.passed_over[name]
        assert name in result.err
    assert "6 done, 0 skipped as done before, 0 failed" in result.out
    assert "5 passed over" in result.out


def test_a_linked_case_is_done_and_a_broken_link_fails(run, scans, tmp_path):
    link_or_skip(scans / "linked", store(slices(phantom(8)[0]), tmp_path / "series"))
    link_or_skip(scans / "gone.nii.gz", tmp_path / "nowhere.nii.gz")
    link_or_skip(scans / "gone folder", tmp_path / "nowhere")
    link_or_skip(scans / "loop", scans / "loop")
    result = run()
    statuses = [result.rows[case]["status"] for case in ("linked", "gone", "gone folder", "loop")]
    assert statuses == ["done", "failed", "failed", "failed"]
    assert "4 done, 0 skipped as done before, 3 failed" in result.out


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="only POSIX has named pipes in folders")
def test_a_named_pipe_is_passed_over_without_being_read(run, scans):
    os.mkfifo(scans / "pipe")
    result = run()
    assert "Not DICOM" in result.passed_over["pipe"]
    assert "pipe" in result.err


def test_a_case_folder_with_a_table_in_it_is_still_a_case_and_a_batchs_output_is_not(run, scans, tmp_path):
    run(output=scans / "results" / "first")
    save(phantom(8)[0], scans / "with table" / "ct.nii.gz")
    shutil.copy(scans / "results" / "first" / "batch.csv", scans / "with table")
    result = run()
    assert result.rows["with table"]["status"] == "done"
    assert result.passed_over["results"] == "The results of a batch."


def test_loose_series_that_were_not_chosen_are_listed(run, tmp_path):
    store(slices(phantom(8)[0], 4) + slices(phantom(9)[0], 5, "other phase"), tmp_path / "loose")
    result = run("--series", "4", folder=tmp_path / "loose")
    assert result.statuses == ["done"]
    assert len(result.passed_over) == phantom()[0].voxels.shape[2]
    assert all("other phase" in note for note in result.passed_over.values())


def test_a_folder_without_cases_says_why_its_entries_are_none(run, tmp_path):
    save(phantom()[1], tmp_path / "only labels" / "a_mask.nii.gz")
    result = run(folder=tmp_path / "only labels")
    assert (result.code, "a_mask.nii.gz: Named as a label map" in result.err) == (2, True)


def test_what_file_names_already_show_is_said_before_the_first_case_runs(run, scans):
    (scans / "zz empty").mkdir()
    save(phantom(5, spacing=(2, 2, 9))[0], scans / "000 thick.nii.gz")
    lines = run().err.splitlines()
    first_of = {word: next(n for n, line in enumerate(lines) if word in line) for word in ("zz e", "000 t")}
    assert first_of["zz e"] < first_of["000 t"]


@pytest.fixture
def locked_table(monkeypatch):
    """As on Windows while Excel has batch.csv open: the next `writes[0]` writes of it fail."""
    writes, write_csv = [1000], batch_table.write_csv

    def write(path, rows):
        if path.name == "batch.csv" and writes[0]:
            writes[0] -= 1
            raise InputError(f"Cannot write {path}: Permission denied.")
        write_csv(path, rows)

    monkeypatch.setattr(batch_table, "write_csv", write)
    return writes


def test_a_locked_table_goes_to_another_file(run, locked_table, tmp_path):
    result = run()
    assert (result.code, result.err.count("Cannot write")) == (0, 1)
    assert f"Wrote {tmp_path / 'out' / 'batch-new.csv'}" in result.out
    assert [row["status"] for row in table(tmp_path / "out", "batch-new.csv")[:3]] == ["done"] * 3


def test_a_table_that_is_closed_in_time_is_written_after_all(run, locked_table, tmp_path):
    locked_table[0] = 2
    assert run().statuses == ["done"] * 3
    assert [path.name for path in (tmp_path / "out").glob("*.csv")] == ["batch.csv"]


def test_a_folder_in_the_tables_place_does_not_stop_the_cases(run, tmp_path):
    (tmp_path / "out" / "batch.csv").mkdir(parents=True)
    assert "3 done" in run().out


def test_a_table_with_the_users_notes_is_kept(run, tmp_path):
    run()
    noted = (tmp_path / "out/batch.csv").read_bytes() + b"checked by me\r\n"
    (tmp_path / "out/batch.csv").write_bytes(noted)
    run()
    run()
    assert [path.read_bytes() for path in tmp_path.glob("out/replaced/*/*.csv")] == [noted]


def test_the_rows_written_per_case_do_not_grow_with_the_batch(run, tmp_path, monkeypatch):
    """Damaged files stand in for cases, since they fail at once when their turn comes."""
    written, per_case = [], {}
    monkeypatch.setattr(
        batch_table, "write_csv", lambda path, rows: (written.append(len(rows)), path.touch())
    )
    for count in (100, 400):
        (tmp_path / str(count)).mkdir()
        for index in range(count):
            (tmp_path / str(count) / f"{index}.nii").write_bytes(b"x")
        written.clear()
        assert f"{count} failed" in run(folder=tmp_path / str(count), output=tmp_path / f"out{count}").out
        per_case[count] = sum(written) / count
    assert 1 < per_case[400] < 1.5 * per_case[100]

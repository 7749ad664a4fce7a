"""Windows cannot replace a file that another program has open, as Excel has a table that it shows."""

import pytest
from Support.batches import contents, table
from Support.phantoms import CARD, phantom, save
from Support.windows import open_in_excel

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import replacing, replacing_all

IS_OPEN = "another program has it open. Close it there"


def statuses(output, name="batch.csv"):
    return {row["case"]: row["status"] for row in table(output, name)}


def test_a_batch_under_a_non_ascii_path_goes_on_beside_its_open_table(cli, ball_model, tmp_path):
    scans, output = tmp_path / "Zoë 李" / "scäns", tmp_path / "Zoë 李" / "résultats"
    command = ("batch", scans, "--model", ball_model, "--output", output, "--format", "seg.nrrd")
    save(phantom(5)[0], scans / "Müller.nrrd")
    assert cli(*command).code == 0
    before = contents(output)

    save(phantom(6)[0], scans / "王.mha")
    with open_in_excel(output / "batch.csv"):
        result = cli(*command)
    assert (result.code, result.err.count("the table goes to batch-new.csv")) == (0, 1)
    assert f"Wrote {output / 'batch-new.csv'}" in result.out
    assert statuses(output, "batch-new.csv") == {"Müller": "skipped", "王": "done"}
    assert before.items() < contents(output).items()

    save(phantom(7)[0], scans / "Ångström.nii.gz")
    with open_in_excel(output / "batch.csv"), open_in_excel(output / "batch-new.csv"):
        assert f"Wrote {output / 'batch-new-2.csv'}" in cli(*command).out

    noted = before["batch.csv"] + b"saved in Excel\r\n"
    (output / "batch.csv").write_bytes(noted)
    assert f"Wrote {output / 'batch.csv'}" in cli(*command).out
    assert statuses(output) == dict.fromkeys(("Müller", "王", "Ångström"), "skipped")
    assert [path.read_bytes() for path in output.glob("replaced/*/batch.csv")] == [noted]


def test_open_scores_are_refused_before_any_case_is_scored(cli, ball_model, ball_data, tmp_path, monkeypatch):
    command = ("evaluate", "--model", ball_model, "--data", ball_data, "--output", tmp_path)
    assert cli(*command).code == 0
    monkeypatch.delattr("ShuffleMixerCore.training.segmentation.task.SegmentationTask.score")
    with open_in_excel(tmp_path / "summary.csv"):
        result = cli(*command)
    assert (result.code, f"summary.csv: {IS_OPEN}" in result.err) == (2, True)


def test_open_measurements_are_named_and_nothing_is_written(cli, scan_file, tmp_path):
    labels = save(phantom(9)[1], tmp_path / "labels.seg.nrrd", CARD.labels)
    (tmp_path / "a.csv").write_text("old")
    before = contents(tmp_path)
    with open_in_excel(tmp_path / "a.csv"):
        result = cli(
            "measure", scan_file, "--labels", labels, "--output", tmp_path / "a.json", tmp_path / "a.csv"
        )
    assert (result.code, f"a.csv: {IS_OPEN}" in result.err) == (2, True)
    assert contents(tmp_path) == before


def test_a_file_that_is_opened_during_the_work_is_named_and_all_files_stay(tmp_path):
    paths = [tmp_path / "a.json", tmp_path / "a.csv"]
    for path in paths:
        path.write_text("old")

    def write_both():
        with replacing_all(paths) as drafts:
            for draft in drafts:
                draft.write_text("new")

    with open_in_excel(paths[1]):
        with pytest.raises(InputError, match=IS_OPEN):
            write_both()
        with pytest.raises(InputError, match=IS_OPEN), replacing(paths[1]) as draft:
            draft.write_text("new")
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, "old")

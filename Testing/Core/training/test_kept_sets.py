"""The training set that the panel keeps, and what `train` makes of it."""

import errno
import json
from dataclasses import replace

import numpy as np
import pytest
from Support.phantoms import phantom

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.files.segments import Segment
from ShuffleMixerCore.imaging.masks import Mask
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.runtime.errors import CancelledError, InputError
from ShuffleMixerCore.runtime.files import replacing
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.training.data.binding import bind
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.kept import changes, keeping
from ShuffleMixerCore.training.kept.index import INDEX_FILE, read_set
from ShuffleMixerCore.training.kept.keeping import keep_case, scan_digest

BALLS = {"bright ball": 1, "dim ball": 4}


def segments_of(truth, names=BALLS):
    return [Segment(name, (9, 9, 9), Mask.of(truth.voxels == BALLS[name], truth.affine)) for name in names]


def keep(folder, seed, names=BALLS, absent=(), segments=None, channel="image", progress=SILENT):
    scan, truth = phantom(seed)
    segments = segments_of(truth, names) if segments is None else segments
    return keep_case(folder, {channel: scan}, segments, absent, {scan_digest(scan.voxels)}, progress)


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*.*") if path.is_file() and path.name != ".lock"
    }


def test_what_was_not_checked_is_never_background_and_what_is_absent_is(tmp_path, ball_model):
    keep(tmp_path, 0)
    keep(tmp_path, 1, ["dim ball"])
    keep(tmp_path, 2, ["dim ball"], absent=["Bright_Ball"])
    dataset, card = find_dataset(tmp_path), read_card(ball_model)
    assert [label.name for label in dataset.labels] == list(BALLS)
    bound = [bind(dataset, card).for_case(case) for case in dataset.cases]
    assert [each.candidates()[0] for each in bound] == [{0}, {0, 1}, {0}]
    volumes, truth = bound[0].load(dataset.cases[0])
    assert np.array_equal(truth, phantom(0)[1].voxels)
    assert np.array_equal(volumes["ct"].voxels, phantom(0)[0].voxels)


def test_a_case_is_scored_on_what_was_checked_in_it(cli, tmp_path, ball_model):
    keep(tmp_path / "set", 0)
    keep(tmp_path / "set", 1, ["bright ball"])
    result = cli(
        "evaluate", "--model", ball_model, "--data", tmp_path / "set", "--output", tmp_path / "scores"
    )
    scores = json.loads((tmp_path / "scores" / "metrics.json").read_text())["cases"]
    assert {name: list(own) for name, own in scores.items()} == {"case-0002": ["bright ball"]}, result.err


def test_keeping_a_scan_again_replaces_its_case(tmp_path):
    first = [keep(tmp_path, seed) for seed in range(2)][1]
    again = keep(tmp_path, 1, ["dim ball"])
    assert (again.name, again.held_out, list(again.checked_ml)) == (first.name, True, ["dim ball"])
    assert sorted(path.name for path in (tmp_path / "cases").iterdir()) == ["case-0001-r1", "case-0002-r2"]
    assert np.unique(read_volume(tmp_path / again.labels).voxels).tolist() == [0, 2]


def test_a_patient_who_was_trained_on_is_never_held_out(tmp_path):
    def held_out():
        return [case.number for case in read_set(tmp_path).cases if case.held_out]

    for seed in range(11):
        keep(tmp_path, seed)
    assert held_out() == [2, 6, 11]
    changes.set_patients(tmp_path, ["case-0002", "case-0003"], same=True)
    changes.set_patients(tmp_path, ["case-0006", "case-0011"], same=True)
    changes.set_patients(tmp_path, ["case-0003", "case-0001"], same=True)
    assert (held_out(), [case.patient for case in read_set(tmp_path).cases][:4]) == ([6, 11], [1, 1, 1, 4])
    changes.set_patients(tmp_path, ["case-0001"], same=False)
    assert (held_out(), [case.patient for case in read_set(tmp_path).cases][:4]) == ([6, 11], [1, 2, 2, 4])
    changes.remove_cases(tmp_path, ["case-0011"])
    assert (keep(tmp_path, 10).name, len(list((tmp_path / "cases").iterdir()))) == ("case-0012", 11)


@pytest.mark.parametrize("seed", [1, 7], ids=["replacing", "adding"])
@pytest.mark.parametrize("step", ["scan", "labels", "index", "cancel"])
def test_a_full_disk_or_a_cancel_at_any_step_loses_no_case(tmp_path, monkeypatch, step, seed):
    keep(tmp_path, 0)
    keep(tmp_path, 1)
    before, real = contents(tmp_path), keeping.write_volume

    def full(path):
        with replacing(path) as draft:
            draft.write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")

    def cancel(fraction, _):
        if fraction and step == "cancel":
            raise CancelledError

    monkeypatch.setattr(
        keeping, "write_volume", lambda v, path: full(path) if step in path.name else real(v, path)
    )
    monkeypatch.setattr(keeping, "write_set", lambda _, folder: full(folder / INDEX_FILE))
    with pytest.raises((InputError, CancelledError), match=r"^$|No space left.*free space"):
        keep(tmp_path, seed, ["dim ball"], progress=Progress(cancel))
    assert contents(tmp_path) == before


def moved(segment, millimeters):
    affine = segment.mask.affine.copy()
    affine[:3, 3] += millimeters
    return replace(segment, mask=Mask(segment.mask.voxels, affine))


BRIGHT, DIM = segments_of(phantom(5)[1])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"segments": []}, "No structure is ticked"),
        ({"segments": [moved(BRIGHT, 500)]}, '100% of "bright ball" lies outside'),
        ({"segments": [replace(DIM, name="Segment_1")]}, "names no structure"),
        ({"segments": [DIM, replace(BRIGHT, name="Ball, dim")]}, "Two checked structures are named like"),
        ({"segments": [DIM, replace(DIM, name="twin")]}, 'Nothing of "dim ball" would be left'),
        ({"channel": "flair"}, "are single scans, and this one is not"),
    ],
)
def test_an_unfit_case_is_refused_and_changes_nothing(tmp_path, options, words):
    keep(tmp_path, 0)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=words):
        keep(tmp_path, 5, **options)
    assert contents(tmp_path) == before


def test_a_folder_of_other_files_or_of_a_newer_version_is_left_alone(tmp_path):
    (tmp_path / "cases" / "case-0001-r1").mkdir(parents=True)
    with pytest.raises(InputError, match="is no training set"):
        keep(tmp_path, 0)
    (tmp_path / INDEX_FILE).write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="Update ShuffleMixer"):
        keep(tmp_path, 0)
    assert (tmp_path / "cases" / "case-0001-r1").exists()


def test_a_second_writer_is_told_and_a_run_keeps_its_cases(tmp_path):
    keep(tmp_path, 0)
    with changes.changing(tmp_path), pytest.raises(InputError, match="Another Slicer is changing"):
        keep(tmp_path, 1)
    with changes.not_training(tmp_path, ""):
        assert keep(tmp_path, 1).name == "case-0002"
        with pytest.raises(InputError, match=r"A run is training.*before you replace case-0001"):
            keep(tmp_path, 0)
        with pytest.raises(InputError, match="before you remove"):
            changes.remove_cases(tmp_path, ["case-0001"])
    assert [case.revision for case in read_set(tmp_path).cases] == [1, 1]


def test_sequences_keep_their_names_and_a_case_may_lack_some(tmp_path):
    for seed, names in enumerate((("t1ce", "flair"), ("flair",), ("t1", "flair"))):
        scan, truth = phantom(seed)
        volumes = {name: scan.with_voxels(scan.voxels + index) for index, name in enumerate(names)}
        keep_case(tmp_path, volumes, segments_of(truth), (), {str(seed)}, SILENT)
    dataset = find_dataset(tmp_path)
    assert [channel.name for channel in dataset.channels] == ["t1", "t1ce", "flair"]
    assert [case.channels for case in dataset.cases] == [("t1ce", "flair"), ("flair",), ("t1", "flair")]
    assert [path.name for path in dataset.cases[2].images] == ["scan-t1.nii.gz", "scan-flair.nii.gz"]

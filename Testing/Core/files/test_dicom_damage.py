"""Files of a series that are lost or damaged are made up for, and named."""

import base64
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from Support.dicoms import assert_reads_as, read, slices, store, textured
from Support.windows import link_or_skip

from ShuffleMixerCore.files.dicom.files import files_under
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.runtime.errors import InputError

SCAN = textured(0)
# RAMP as OpenJPH 0.26 encodes it.
RAMP = np.arange(48).reshape(6, 8) * 60
HTJ2K_RAMP = base64.b64decode(
    "/0//UQApQAAAAAAIAAAABgAAAAAAAAAAAAAACAAAAAYAAAAAAAAAAAABDwEB/1AACAACAAAACv9SAAwAAgABAAUEBEAB/1wAEyCIkJCQ"
    "kJCQkJCQkJCQiIiI/2QAFwABT3BlbkpQSCBWZXIgMC4yNi4zLv+QAAoAAAAAAFgAAf+TwAAmMfcFB3QAAADAABNAABKAIv4CB3QA7gMH"
    "dADAABNAABMADAwBgnQA9/sAIjQAwAAqIAAVYLZtoCIwgnYAvvvuu+/AQgG+tgD/2Q=="
)


def numbered(every, folder, name="IM{}"):
    folder.mkdir(exist_ok=True)
    for k, each in enumerate(every):
        each.save_as(folder / name.format(k), enforce_file_format=True)
    return folder


@pytest.mark.parametrize(
    "lost", [["RescaleIntercept"], ["RescaleSlope"], ["RescaleSlope", "RescaleIntercept"]]
)
@pytest.mark.parametrize("where", [(9, 10), (0, 23)])
def test_slices_without_their_rescale_values_get_their_neighbors(tmp_path, lost, where):
    every = slices(SCAN, slope=0.5)
    for name in lost:
        delattr(every[where[0]], name)
        setattr(every[where[1]], name, None)
    volume, (warning,) = read(numbered(every, tmp_path))
    assert np.array_equal(volume.voxels, SCAN.voxels)
    assert f"IM{where[0]}, IM{where[1]}." in warning


def test_a_slice_that_needs_no_intercept_is_not_given_one(tmp_path):
    every = slices(SCAN)
    every[9].set_pixel_data(np.ascontiguousarray(SCAN.voxels[:, :, 9].T), "MONOCHROME2", 16)
    del every[9].RescaleIntercept
    assert_reads_as(numbered(every, tmp_path), SCAN)


def test_a_ct_without_any_intercept_is_a_warning(tmp_path):
    (warning,) = read(numbered(slices(SCAN, RescaleIntercept=None), tmp_path))[1]
    assert "has no RescaleIntercept" in warning


def test_blank_slices_are_named_and_interpolated_and_a_wide_run_is_refused(tmp_path):
    every = slices(SCAN)
    for k in (0, 9, 10):
        every[k].PixelData = bytes(len(every[k].PixelData))
    volume, (warning,) = read(numbered(every, tmp_path))
    assert "blank slices" in warning
    assert "IM0, IM9, IM10." in warning
    assert volume.shares_grid(SCAN)
    assert np.allclose(volume.voxels[:, :, 9], SCAN.voxels[:, :, [8, 11]] @ (2 / 3, 1 / 3), atol=0.51)
    assert np.array_equal(volume.voxels[:, :, 11:], SCAN.voxels[:, :, 11:])
    for k in range(11, 17):
        every[k].PixelData = every[9].PixelData
    with pytest.raises(InputError, match=r"blank slices over 27 mm: .*IM9"):
        read_volume(numbered(every, tmp_path))


@pytest.mark.parametrize(("blank", "warned"), [((0, 22, 23), False), ((9,), True), (range(16, 24), True)])
def test_an_mr_may_end_in_a_few_blank_slices(tmp_path, blank, warned):
    every = slices(SCAN, Modality="MR")
    for k in blank:
        every[k].PixelData = bytes(len(every[k].PixelData))
    assert bool(read(numbered(every, tmp_path))[1]) == warned


def test_a_label_map_may_have_empty_slices(tmp_path):
    labels = replace(SCAN, voxels=(SCAN.voxels > 0).astype(np.int16))
    labels.voxels[:, :, 5:15] = 0
    assert_reads_as(numbered(slices(labels), tmp_path), labels)


@pytest.mark.parametrize("fault", ["half zeros", "another scan"])
def test_a_slice_that_does_not_fit_its_neighbors_is_named(tmp_path, fault):
    every = slices(SCAN)
    data = every[9].PixelData
    if fault == "half zeros":
        every[9].PixelData = data[: len(data) // 2].ljust(len(data), b"\0")
    else:
        every[9].PixelData = slices(textured(1))[9].PixelData
    (warning,) = read(numbered(every, tmp_path))[1]
    assert "changes abruptly" in warning
    assert "IM9" in warning


@pytest.mark.parametrize(
    ("name", "value"), [("RescaleIntercept", -964), ("RescaleIntercept", 0), ("RescaleSlope", 1.1)]
)
@pytest.mark.parametrize("where", [range(17, 24), range(1), range(9, 10), range(6, 12)])
def test_wrong_rescale_values_on_some_slices_are_named(tmp_path, name, value, where):
    every = slices(SCAN)
    for k in where:
        setattr(every[k], name, value)
    (warning,) = read(numbered(every, tmp_path))[1]
    assert f"{name} changes from" in warning
    assert f"IM{where[0]}" in warning


def rescaled(each, slope, intercept):
    """Stores the same real values in another way."""
    real = each.pixel_array * float(each.RescaleSlope) + float(each.RescaleIntercept)
    each.RescaleSlope, each.RescaleIntercept = f"{slope:.6g}", f"{intercept:.6g}"
    stored = np.rint((real - intercept) / slope).clip(0, 65535).astype(np.uint16)
    each.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    each.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)


@pytest.mark.parametrize("modality", ["CT", "MR", "PT"])
@pytest.mark.parametrize("run", [1, 7])
@pytest.mark.parametrize("seed", range(3))
def test_rescale_values_that_vary_rightly_are_no_warning(tmp_path, modality, run, seed):
    every, random = slices(textured(seed), Modality=modality), np.random.default_rng(seed)
    for k, each in enumerate(every):
        if k % run == 0:
            slope, intercept = random.uniform(0.9, 1.1), random.uniform(-1100, -1000)
        rescaled(each, slope, intercept)
    assert read(numbered(every, tmp_path))[1] == []


def test_a_real_ct_is_silent_when_encoded_anew_and_not_when_its_intercept_is_off(tmp_path, real_data):
    folder = real_data / "formats" / "head-ct-tilted"
    every = [pydicom.dcmread(file) for file in sorted(folder.glob("*.dcm"))]
    for k, each in enumerate(every):
        rescaled(each, 1, -3100 + k // 3 * 5)
    assert read(numbered(every, tmp_path))[1] == read(folder)[1] == []
    for each in every[20:]:
        each.RescaleIntercept += 20
    (warning,) = read(numbered(every, tmp_path))[1]
    assert "RescaleIntercept changes from" in warning


@pytest.mark.parametrize("name", ["IM{}", "{}.dcm", "1.2.840.{}", "slice {}.img"])
@pytest.mark.parametrize("fault", ["is empty", "cannot be read as DICOM", "is a broken link"])
def test_lost_files_are_named_also_at_the_end_of_the_series(tmp_path, name, fault):
    numbered(slices(SCAN), tmp_path, name)
    for file in (tmp_path / name.format(k) for k in (22, 23)):
        file.unlink()
        if fault == "is a broken link":
            link_or_skip(file, tmp_path / "gone")
        else:
            file.write_bytes(b"" if fault == "is empty" else bytes(2000))
    (warning,) = read(tmp_path)[1]
    assert f"{name.format(22)} {fault} (likewise {name.format(23)})" in warning


def test_a_wide_hole_names_the_files_that_caused_it(tmp_path):
    numbered(slices(SCAN), tmp_path)
    for k in range(10, 18):
        (tmp_path / f"IM{k}").write_bytes(b"")
    with pytest.raises(InputError, match=r"none over 27 mm \(.*IM10 is empty"):
        read_volume(tmp_path)


def test_other_empty_files_and_another_series_damage_are_no_warning(tmp_path):
    numbered(slices(SCAN), tmp_path / "a")
    (numbered(slices(SCAN, 4), tmp_path / "b") / "IM3").write_bytes(b"")
    for name in ("LOCKFILE", "log1.txt"):
        (tmp_path / "a" / name).touch()
    assert_reads_as(tmp_path, SCAN, "3")


def test_a_last_slice_with_another_pixel_size_is_named(tmp_path):
    every = slices(SCAN)
    every[23].PixelSpacing = [1, 1]
    (warning,) = read(numbered(every, tmp_path))[1]
    assert "IM23 does not fit" in warning


def test_linked_folders_are_read_once_and_links_upward_not_at_all(tmp_path):
    every = slices(SCAN)
    case = store(every[:12], tmp_path / "cases" / "a")
    store(slices(textured(1), 4), tmp_path / "cases" / "b")
    rest = store(every[12:], tmp_path / "elsewhere")
    for link, target in (
        (case / "rest", rest),
        (case / "again", rest),
        (rest / "back", case),
        (case / "up", ".."),
    ):
        link_or_skip(link, target)
    assert len(list(files_under(case))) == len(every)
    assert_reads_as(case, SCAN)


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
def test_htj2k_is_decoded_unless_it_is_cut_off(tmp_path, syntax):
    expected = Volume(np.dstack([RAMP.T - 1024] * 3), SCAN.affine)
    every = slices(expected)
    for each in every:
        each.PixelData, each.file_meta.TransferSyntaxUID = encapsulate([HTJ2K_RAMP]), syntax
        each["PixelData"].VR = "OB"
    assert_reads_as(numbered(every, tmp_path), expected)
    every[1].PixelData = encapsulate([HTJ2K_RAMP[:-20]])
    with pytest.raises(InputError, match="IM1 is cut off"):
        read_volume(numbered(every, tmp_path))

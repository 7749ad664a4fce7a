"""ITK reads and writes under any name, also for a user whose home and temporary folders have accents."""

import ast
import locale
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from Support.dicoms import recode, slices, store
from Support.nifti_forms import SHIFTED, save_with_forms
from Support.phantoms import CARD, phantom, save
from Support.windows import IS_WINDOWS

from ShuffleMixerCore.files import itk_files
from ShuffleMixerCore.files.label_maps import segment_fields
from ShuffleMixerCore.files.reading import files_of, read_volume
from ShuffleMixerCore.runtime.errors import InputError

SCAN, LABELS = phantom()
NAME = "Zoë 李"


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / NAME / "Temp").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / NAME / "Temp"))
    return tmp_path / NAME


@pytest.fixture
def start_on_windows(monkeypatch):
    """A function that makes the C library expect names in the local code page, as a new process does."""
    if IS_WINDOWS:
        return lambda: locale.setlocale(locale.LC_CTYPE, "English_United States.1252")
    names = []

    def setlocale(_category, name=None):
        names.extend(filter(None, [name]))
        return names[-1]

    def guarded(function, index):
        def call(*arguments, **options):
            if names and not str(arguments[index]).isascii() and not names[-1].endswith("utf8"):
                raise RuntimeError("Unable to determine ImageIO")
            return function(*arguments, **options)

        return call

    def start():
        names.append("English_United States.1252")
        monkeypatch.setattr(locale, "setlocale", setlocale)
        monkeypatch.setattr(itk_files, "sys", SimpleNamespace(platform="win32"))

    for owner, name, index in ((sitk, "ReadImage", 0), (sitk, "WriteImage", 1)):
        monkeypatch.setattr(owner, name, guarded(getattr(owner, name), index))
    monkeypatch.setattr(sitk.ImageFileReader, "SetFileName", guarded(sitk.ImageFileReader.SetFileName, 1))
    return start


@pytest.mark.parametrize("ending", [".nrrd", ".seg.nrrd", ".mha", ".nii.gz"])
def test_every_format_is_written_and_read(home, start_on_windows, ending):
    start_on_windows()
    path = save(LABELS, home / f"{NAME}{ending}", CARD.labels)
    assert sorted(home.iterdir()) == sorted([path, home / "Temp"])
    start_on_windows()
    assert np.array_equal(read_volume(path).voxels, LABELS.voxels)


def test_the_names_of_segments_are_read(home, start_on_windows):
    path = save(LABELS, home / f"{NAME}.seg.nrrd", CARD.labels)
    start_on_windows()
    assert [each["Name"] for each in segment_fields(path)] == ["bright ball", "dim ball"]


@pytest.mark.parametrize("ending", [".nhdr", ".mhd"])
def test_a_detached_header_finds_its_data(home, start_on_windows, ending):
    path = home / f"{NAME}{ending}"
    sitk.WriteImage(sitk.GetImageFromArray(SCAN.voxels.T), itk_files.itk_name(path))
    start_on_windows()
    assert np.array_equal(read_volume(path).voxels, SCAN.voxels)
    assert files_of(path) == [path, home / f"{NAME}.raw"]


def test_a_header_lists_its_files_in_utf8(home):
    (home / f"{NAME}.raw").touch()
    (home / "a.mhd").write_text(f"ElementDataFile = LIST\n{NAME}.raw\n", "utf-8")
    assert files_of(home / "a.mhd")[1:] == [home / f"{NAME}.raw"]


def test_itks_choice_between_the_forms_of_a_nifti_is_known(home, start_on_windows):
    path = save_with_forms(SCAN, home / "a.nii")
    start_on_windows()
    assert np.allclose(read_volume(path).in_itk().affine, SHIFTED @ SCAN.affine)


def test_lossless_jpeg_is_decoded(home, start_on_windows, tmp_path):
    recode(store(slices(SCAN), tmp_path / "series"), uid.JPEGLosslessSV1)
    folder = (tmp_path / "series").rename(home / NAME)
    start_on_windows()
    assert np.array_equal(np.sort(read_volume(folder).voxels, None), np.sort(SCAN.voxels, None))


def test_a_windows_without_utf8_says_so_and_still_takes_plain_names(home, tmp_path, monkeypatch):
    def setlocale(_category, name=None):
        if name:
            raise locale.Error
        return "C"

    monkeypatch.setattr(locale, "setlocale", setlocale)
    monkeypatch.setattr(itk_files, "sys", SimpleNamespace(platform="win32"))
    assert save(LABELS, tmp_path / "a.nrrd").is_file()
    with pytest.raises(InputError, match=f"cannot open .*{NAME}.*English letters"):
        save(LABELS, home / "a.nrrd")


def test_every_path_that_the_core_gives_to_itk_passes_through_itk_name(root):
    opening = {"ReadImage", "WriteImage", "ReadTransform", "WriteTransform", "SetFileName", "SetFileNames"}
    calls = [
        ast.unparse(node)
        for file in (root / "ShuffleMixerCore").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in opening
    ]
    assert calls
    assert [call for call in calls if "itk_name(" not in call] == []

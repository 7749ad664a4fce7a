"""A DICOM SEG is valid and lies on its scan, however untidy the source series is."""

from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid
from Support.dicoms import enhanced, seg_voxels, slices, standard_violations, store, textured
from Support.phantoms import CARD

from ShuffleMixerCore.files.dicom.finding import find_series
from ShuffleMixerCore.files.dicom.seg import check_dicom_seg, write_dicom_seg
from ShuffleMixerCore.models.card import Code, Terminology
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # pydicom's, on making the bad headers
SCAN = textured(0)


@pytest.fixture
def written(tmp_path):
    """Writes a SEG of the series' brightest and darkest voxels. Returns it, with the warnings."""

    def write(series):
        progress, warnings = SILENT.recording()
        check_dicom_seg(series, CARD, progress)
        scan, path = series.read(), tmp_path / "seg.dcm"
        low, high = np.percentile(scan.voxels, (30, 90))
        numbers = np.select([scan.voxels > high, scan.voxels < low], [1, 2])
        write_dicom_seg(np.array([0, 1, 4])[numbers], CARD.labels, CARD, series, path)
        assert np.array_equal(seg_voxels(path, scan), numbers)
        assert standard_violations(path) == []
        return pydicom.dcmread(path), warnings

    return write


def sources_of(seg):
    for groups in seg.PerFrameFunctionalGroupsSequence:
        (source,) = groups.DerivationImageSequence[0].SourceImageSequence
        yield source, groups.PlanePositionSequence[0].ImagePositionPatient


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PatientSex", "U"),
        ("PatientSex", "female"),
        ("PatientBirthDate", "00000000"),
        ("PatientBirthDate", "19700231"),
        ("PatientAge", "90+"),
        ("StudyDate", "2020-01-01"),
        ("StudyTime", "12:00:00"),
        ("AccessionNumber", "a" * 40),
        ("StudyID", ["1", "2"]),
    ],
)
def test_a_value_that_breaks_the_standard_is_blanked_with_a_warning(written, tmp_path, name, value):
    seg, (warning,) = written(*find_series(store(slices(SCAN, **{name: value}), tmp_path / "ct")))
    assert not seg.get(name)
    assert f"leave {name} blank" in warning
    assert seg.PatientID == "MRN4711"


def test_sound_details_are_kept_and_faults_that_the_seg_does_not_repeat_are_no_warning(written, tmp_path):
    details = {"PatientName": "Müller^Jörg", "PatientSex": "M", "StudyDate": "20200101", "PatientWeight": 70}
    every = slices(SCAN, SpecificCharacterSet="ISO_IR 100", AcquisitionDate="0", **details)
    seg, warnings = written(*find_series(store(every, tmp_path / "ct")))
    assert ({name: seg.get(name) for name in details}, warnings) == (details, [])


@pytest.mark.parametrize(
    ("removed", "method", "stated"),
    [("YES", "", "Not stated in the source series"), ("YES", "By hand", "By hand"), ("NO", "", None)],
)
def test_the_method_of_deidentification_is_never_empty(written, tmp_path, removed, method, stated):
    every = slices(SCAN, PatientIdentityRemoved=removed, DeidentificationMethod=method)
    seg, _ = written(*find_series(store(every, tmp_path / "ct")))
    assert (seg.PatientIdentityRemoved, seg.get("DeidentificationMethod")) == (removed, stated)


@pytest.mark.parametrize("name", ["StudyInstanceUID", "FrameOfReferenceUID"])
def test_a_missing_uid_is_made_up_and_the_same_each_time(written, tmp_path, name):
    (series,) = find_series(store(slices(SCAN, **{name: None}), tmp_path / "ct"))
    seg, (warning,) = written(series)
    assert f"make up {name}" in warning
    assert seg.get(name) == written(series)[0].get(name)


@pytest.mark.parametrize("tags", [{"SOPInstanceUID": "1.2.3"}, {"SeriesInstanceUID": None}])
def test_slices_that_cannot_be_told_by_their_uids_are_not_linked(written, tmp_path, tags):
    seg, (warning,) = written(*find_series(store(slices(SCAN, **tags), tmp_path / "ct")))
    assert "not refer to each slice" in warning
    assert not any(groups.get("DerivationImageSequence") for groups in seg.PerFrameFunctionalGroupsSequence)


@pytest.mark.parametrize(
    "name", ["StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "SOPInstanceUID"]
)
@pytest.mark.parametrize("value", ["abc-def", "1.02.3", "1." + "2" * 70])
def test_a_malformed_uid_is_kept_as_the_link_to_the_scan_with_a_warning(tmp_path, name, value):
    every = slices(SCAN)
    for k, each in enumerate(every):
        setattr(each, name, f"{value}{k}" if name == "SOPInstanceUID" else value)
    (series,), (progress, warnings) = find_series(store(every, tmp_path / "ct")), SILENT.recording()
    check_dicom_seg(series, CARD, progress)
    (warning,) = warnings
    assert f"break the standard: {name}. " in warning
    write_dicom_seg(np.ones(SCAN.voxels.shape, np.uint8), CARD.labels, CARD, series, tmp_path / "seg.dcm")
    seg, first = pydicom.dcmread(tmp_path / "seg.dcm"), every[0]
    assert seg.StudyInstanceUID == first.StudyInstanceUID
    assert seg.FrameOfReferenceUID == first.FrameOfReferenceUID
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == first.SeriesInstanceUID
    linked = {source.ReferencedSOPInstanceUID for source, _ in sources_of(seg)}
    assert linked == {each.SOPInstanceUID for each in every}


def test_each_slice_is_referred_to_under_its_own_series_and_study(written, tmp_path):
    every = slices(SCAN)
    for k, each in enumerate(every):
        each.SeriesInstanceUID, each.StudyInstanceUID = generate_uid(), f"1.2.{1 + k}"
        each.ImageOrientationPatient[2] = k * 1e-7
    seg, _ = written(*find_series(store(every, tmp_path / "ct")))
    assert {
        (study.StudyInstanceUID, series.SeriesInstanceUID, instance.ReferencedSOPInstanceUID)
        for study in (seg, *seg.StudiesContainingOtherReferencedInstancesSequence)
        for series in study.ReferencedSeriesSequence
        for instance in series.ReferencedInstanceSequence
    } == {(each.StudyInstanceUID, each.SeriesInstanceUID, each.SOPInstanceUID) for each in every}


def test_a_volume_in_two_multi_frame_files_is_referred_to_frame_by_frame(written, tmp_path):
    every = slices(SCAN)
    files = {each.SOPInstanceUID: each for each in (enhanced(every[:10][::-1]), enhanced(every[10:]))}
    seg, warnings = written(*find_series(store(list(files.values()), tmp_path / "ct")))
    assert warnings == []
    for source, position in sources_of(seg):
        file = files[source.ReferencedSOPInstanceUID]
        groups = file.PerFrameFunctionalGroupsSequence[source.ReferencedFrameNumber - 1]
        assert groups.PlanePositionSequence[0].ImagePositionPatient == position


def test_each_volume_of_a_real_enhanced_mr_gets_a_seg_on_its_own_frames(written, real_data):
    for series, first in zip(find_series(real_data / "formats" / "enhanced-mr.dcm"), (33, 1), strict=True):
        seg, _ = written(series)
        assert {source.ReferencedFrameNumber for source, _ in sources_of(seg)} == set(
            range(first, first + 32)
        )


def test_a_real_enhanced_ct_gets_a_seg_that_highdicom_reads_by_source_frame(written, real_data, tmp_path):
    path = real_data / "formats" / "enhanced-ct.dcm"
    written(*find_series(path))
    image, seg = pydicom.dcmread(path), highdicom.seg.segread(tmp_path / "seg.dcm")
    bright = seg.get_pixels_by_source_frame(image.SOPInstanceUID, [1, 2], segment_numbers=[1])[..., 0] > 0
    assert image.pixel_array[bright].min() > image.pixel_array[~bright].max()


def test_a_seg_that_cannot_be_written_is_known_beforehand(tmp_path):
    (series,) = find_series(store(slices(SCAN), tmp_path))
    misprinted = replace(CARD.labels[1], terminology=Terminology(Code("1", "a"), Code(None, "b")))
    with pytest.raises(InputError, match=r"cannot be made .* \.seg\.nrrd"):
        check_dicom_seg(series, replace(CARD, labels=(CARD.labels[0], misprinted)), SILENT)
    series.files[0].unlink()
    with pytest.raises(InputError, match=r"Cannot read .* again"):
        check_dicom_seg(series, CARD, SILENT)


def test_an_old_highdicom_is_blamed_and_not_the_headers(tmp_path, monkeypatch):
    monkeypatch.setattr(highdicom, "__version__", "0.27.0")
    with pytest.raises(InputError, match=r"highdicom .* is too old"):
        check_dicom_seg(*find_series(store(slices(SCAN), tmp_path)), CARD, SILENT)

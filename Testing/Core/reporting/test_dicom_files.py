"""DICOM SEG and SR pass dciodvfy and are read by dcmqi, and the SEG of other programs is read as labels."""

import json
from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes
from Support.dicoms import dcmqi, enhanced, shifted, slices, standard_violations, store
from Support.phantoms import CARD, phantom, save, save_json
from Support.shapes import ellipsoid, grid, segments_on

from ShuffleMixerCore.files.dicom.finding import find_series
from ShuffleMixerCore.files.dicom.seg import write_dicom_seg
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.files.segment_files import read_segments
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.imaging.masks import Mask
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import CATALOG
from ShuffleMixerCore.reporting.export import write_report
from ShuffleMixerCore.reporting.measuring import measure
from ShuffleMixerCore.reporting.report import Report
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.loading import load_case

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # pydicom's and highdicom's, on our inputs
SCAN = grid((1.5, 2, 3), (10, -5, 20), 61)  # frames of 41 x 31 bits, which do not fill their last byte
ORGAN = ellipsoid(SCAN, (40, 30, 50))
LESIONS = ellipsoid(SCAN, (12, 10, 9), (5, 0, -12)) | ellipsoid(SCAN, (8, 8, 8), (-5, 0, 14))
SCAN = SCAN.with_voxels((ORGAN * 100 + LESIONS * 50 - 20).astype(np.int16))


@pytest.fixture
def series(tmp_path):
    return find_series(store(slices(SCAN), tmp_path / "ct"))[0]


def export(segments, series, folder, names=("a.seg.dcm", "a.sr.dcm"), scan=None):
    scan = scan or series.read()
    report = Report(scan, segments, measure(scan, segments, series.header.modality), series)
    write_report(report, [folder / name for name in names])
    assert [standard_violations(folder / name) for name in names] == [[]] * len(names)
    return report


def groups_by_dcmqi(path):
    dcmqi("tid1500reader", inputDICOM=path, outputMetadata=path.with_suffix(".json"))
    groups = json.loads(path.with_suffix(".json").read_bytes())["Measurements"]
    return {group["TrackingIdentifier"]: group for group in groups}


def figures(group):
    return [float(item["value"]) for item in group["measurementItems"]]


def expected_figures(each):
    lengths = each.longest_diameter_mm, each.perpendicular_diameter_mm
    return pytest.approx([each.volume_ml, *lengths, each.mean_intensity, each.sd_intensity])


def test_dcmqi_reads_overlapping_segments_and_their_measurements(series, tmp_path):
    drawn = segments_on(SCAN, {"empty": ORGAN & False, "Leber 肝": ORGAN, "tumor": LESIONS})
    _, organ, tumor = export(drawn, series, tmp_path).measurements.structures
    dcmqi("segimage2itkimage", inputDICOM=tmp_path / "a.seg.dcm", outputDirectory=tmp_path, outputType="nrrd")
    for number, voxels in enumerate((ORGAN, LESIONS), 1):
        read = read_volume(tmp_path / f"{number}.nrrd")
        assert np.array_equal(Mask.of(read.voxels, read.affine).filling(SCAN), voxels)
    groups = groups_by_dcmqi(tmp_path / "a.sr.dcm")
    assert list(groups) == ["Leber 肝", "tumor", "tumor, lesion 1", "tumor, lesion 2"]
    assert list(map(figures, groups.values())) == list(map(expected_figures, (organ, tumor, *tumor.lesions)))
    seg = pydicom.dcmread(tmp_path / "a.seg.dcm")
    assert groups["tumor"]["segmentationSOPInstanceUID"] == seg.SOPInstanceUID
    assert int(groups["tumor"]["ReferencedSegment"]) == 2
    assert groups["tumor"]["SourceSeriesForImageSegmentation"] == series.header.uid


def test_an_sr_alone_refers_to_the_series_and_holds_the_lines_in_lps(series, tmp_path):
    report = export(segments_on(SCAN, {"organ": ORGAN}), series, tmp_path, ["a.sr.dcm"])
    (organ,), document = report.measurements.structures, highdicom.sr.srread(tmp_path / "a.sr.dcm")
    assert figures(groups_by_dcmqi(tmp_path / "a.sr.dcm")["organ"]) == expected_figures(organ)
    assert document.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert {instance for _, _, instance, _ in document.get_evidence()} == {
        f.instance_uid for f in series.frames
    }
    line = next(each.value for each in document.iterall() if each.keyword == "GraphicData")
    assert np.allclose(np.reshape(line, (2, 3)) * (-1, -1, 1), organ.longest_diameter_ras_mm, atol=1e-3)


def test_our_seg_comes_back_with_its_model_its_codes_and_its_edits(series, tmp_path):
    card = read_card(CATALOG / "hippocampi")
    left, right = SegmentSet.of_label_map(SCAN.with_voxels(ORGAN * 1 + LESIONS), card, edited=False).segments
    own, loaded = segments_on(SCAN, {"mine": LESIONS, "loaded": LESIONS}).segments
    drawn = (left, replace(right, edited=True), replace(own, edited=True), loaded)
    export(SegmentSet(drawn, card=card, warnings=("Look again.",)), series, tmp_path)
    read = read_segments(tmp_path / "a.seg.dcm", SCAN, series=series)
    assert (read.card, read.warnings[0]) == (card, "Before the edits: Look again.")
    for theirs, ours in zip(read.segments, drawn, strict=True):
        for name in ("name", "terminology", "value", "edited"):
            assert getattr(theirs, name) == getattr(ours, name)
        assert np.allclose(theirs.color, ours.color, atol=1)
        assert np.array_equal(theirs.mask.filling(SCAN), ours.mask.filling(SCAN))


@pytest.mark.parametrize(
    "tags",
    [
        {"PatientSex": "U", "StudyDate": "2020-01-01"},
        {"FrameOfReferenceUID": None},
        {"SeriesInstanceUID": None},
    ],
)
def test_an_anonymized_series_gets_valid_files(tmp_path, tags):
    export(
        segments_on(SCAN, {"a": ORGAN}), *find_series(store(slices(SCAN, **tags), tmp_path / "ct")), tmp_path
    )


def test_a_multi_frame_mr_gets_valid_files(tmp_path):
    (series,) = find_series(store([enhanced(slices(SCAN, Modality="MR"))], tmp_path / "mr"))
    export(segments_on(SCAN, {"a": ORGAN}), series, tmp_path)
    units = {
        item["units"]["CodeValue"] for item in groups_by_dcmqi(tmp_path / "a.sr.dcm")["a"]["measurementItems"]
    }
    assert units == {"mL", "mm", "1"}


def test_a_real_tilted_and_uneven_ct_keeps_its_volume_through_a_seg(real_data, tmp_path):
    (series,) = find_series(real_data / "formats" / "head-ct-tilted")
    scan, voxels = series.read(), np.zeros(series.grid().shape, bool)
    voxels[200:230, 250:270, 30:40] = True
    report = export(segments_on(scan, {"bleed": voxels}), series, tmp_path, scan=scan)
    (read,) = read_segments(tmp_path / "a.seg.dcm", scan, series=series).segments
    assert np.array_equal(read.mask.filling(scan), voxels)
    assert read.mask.volume_ml == pytest.approx(report.measurements.structures[0].volume_ml)


def test_a_scan_that_was_moved_off_its_series_gets_no_dicom_files(series, tmp_path):
    moved = shifted(SCAN, 2)
    with pytest.raises(InputError, match="no longer lies on its DICOM series"):
        export(segments_on(moved, {"a": ORGAN}), series, tmp_path, ["a.json", "a.seg.dcm"], moved)
    assert [path.name for path in tmp_path.iterdir()] == ["ct"]


def foreign_seg(path, images, voxels, kind="BINARY"):
    blank = dict.fromkeys(
        ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"), ""
    )
    for image in images:
        image.update(blank)
    described = highdicom.seg.SegmentDescription(
        1, "spot", codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Mass, "MANUAL"
    )
    pixels = voxels.T * 0.6 + 0.2 if kind == "FRACTIONAL" else voxels.T.astype(np.uint8)
    seg = highdicom.seg.Segmentation(
        images, pixels, kind, [described], highdicom.UID(), 9, highdicom.UID(), 1, *"abcd"
    )
    seg.save_as(path)
    return seg


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_each_kind_of_seg_is_read(tmp_path, kind):
    foreign_seg(tmp_path / "seg", slices(SCAN), LESIONS, kind)
    (read,) = read_segments(tmp_path / "seg", SCAN).segments
    assert (read.name, read.kind, read.edited) == ("spot", "lesion", True)
    assert np.array_equal(read.mask.filling(SCAN), LESIONS)


@pytest.mark.parametrize("ks", [[7], [4, 8, 12]])
def test_a_seg_without_its_slice_distance_does_not_stretch_over_empty_slices(tmp_path, ks):
    voxels = ORGAN & np.isin(range(ORGAN.shape[2]), ks)
    seg = foreign_seg(tmp_path / "seg", slices(SCAN, SliceThickness=5), voxels)
    seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].pop("SpacingBetweenSlices", None)
    seg.save_as(tmp_path / "seg")
    (read,) = read_segments(tmp_path / "seg", SCAN).segments
    assert read.mask.volume_ml == pytest.approx(voxels.sum() * SCAN.voxel_ml)


def test_a_seg_that_dcmqi_wrote_is_read(series, tmp_path):
    code = {"CodeValue": "10200004", "CodingSchemeDesignator": "SCT", "CodeMeaning": "Liver"}
    segment = {"labelID": 1, "SegmentLabel": "liver", "SegmentAlgorithmType": "MANUAL"}
    segment |= {"SegmentedPropertyCategoryCodeSequence": code, "SegmentedPropertyTypeCodeSequence": code}
    dcmqi(
        "itkimage2segimage",
        inputImageList=save(SCAN.with_voxels(LESIONS), tmp_path / "labels.nrrd"),
        inputDICOMDirectory=tmp_path / "ct",
        inputMetadata=save_json(
            {"SeriesNumber": "9", "InstanceNumber": "1", "segmentAttributes": [[segment]]},
            tmp_path / "meta.json",
        ),
        outputDICOM=tmp_path / "theirs.dcm",
    )
    (read,) = read_segments(tmp_path / "theirs.dcm", SCAN, series=series).segments
    assert np.array_equal(read.mask.filling(SCAN), LESIONS)


def test_a_seg_of_another_scan_and_one_that_is_cut_off_are_refused(cli, series, tmp_path):
    path = tmp_path / "seg.dcm"
    foreign_seg(path, slices(SCAN, FrameOfReferenceUID="1.2.3"), ORGAN)
    result = cli("measure", tmp_path / "ct", "--labels", path)
    assert (result.code, "drawn on another scan" in result.err) == (2, True)
    foreign_seg(path, slices(SCAN), ORGAN)
    path.write_bytes(path.read_bytes()[:-500])
    result = cli("measure", tmp_path / "ct", "--labels", path)
    assert (result.code, "cut off or damaged" in result.err) == (2, True)


def test_training_and_evaluation_match_the_segments_of_a_seg_by_name(cli, recipe, tmp_path):
    data = tmp_path / "data"
    for seed in range(3):
        scan, labels = phantom(seed)
        (series,) = find_series(store(slices(scan), data / "images" / str(seed)))
        order = CARD.labels[::-1] if seed % 2 else CARD.labels
        write_dicom_seg(labels.voxels, order, CARD, series, data / "labels" / f"{seed}.seg.dcm")
    dataset = find_dataset(data)
    assert [(label.value, label.name) for label in dataset.labels] == [(1, "bright ball"), (2, "dim ball")]
    for seed, case in enumerate(dataset.cases):
        scan, labels = phantom(seed)
        assert np.array_equal(load_case(case, dataset).labels_on(scan), np.minimum(labels.voxels, 2))
    result = cli("train", "--data", data, "--output", tmp_path / "model", "--recipe", recipe, "--steps", 2)
    assert result.code == 0, result.err
    result = cli("evaluate", "--data", data, "--model", tmp_path / "model", "--output", tmp_path / "scores")
    assert (result.code, "dim ball" in result.out) == (0, True), result.err

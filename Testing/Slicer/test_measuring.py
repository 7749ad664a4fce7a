"""The logic's figures for segmentation nodes, against known shapes and Slicer's own statistics."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
import slicer
import vtk
from Host import statistics
from Host.user import (
    IJK_TO_RAS,
    addAcquisitionTransform,
    addGridTransform,
    addLinearTransform,
    addScan,
    addSegmentation,
    blocks,
    draw,
)
from scipy import ndimage
from scipy.spatial.transform import Rotation
from ShuffleMixerSegLib.Growth import Nodes, Outlines, Prediction
from ShuffleMixerSegLib.Logic import ShuffleMixerSegLogic

from ShuffleMixerCore.files.segment_origin import origin_tags
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.files.writing import write_labels
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.runtime.errors import InputError

SHAPE = (30, 56, 64)


def affine(degrees=(0, 0, 0), scales=(1, 1, 1), shift=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3] = np.c_[Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * scales, shift]
    return matrix


AXIAL = affine(scales=(1, 1.2, 2.5), shift=(-32, -33, -36))
OBLIQUE = affine((20, -12, 30)) @ AXIAL


@pytest.fixture(scope="module")
def measurer():
    """One logic with the real worker, since starting that takes longer than measuring."""
    logic = ShuffleMixerSegLogic()
    yield logic
    logic.close()


def addNoise(ijkToRas, shape=SHAPE):
    voxels = ndimage.gaussian_filter(np.random.default_rng(0).normal(40, 900, shape), 1.5)
    return slicer.util.addVolumeFromArray(voxels.astype(np.int16), ijkToRas, "noise")


def ellipsoid(volume, radii, center=(0, 0, 0), shifts=0):
    """In the volume's own RAS, after each slice has moved by its shift."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    ijkToRas = slicer.util.arrayFromVTKMatrix(matrix)
    indices = np.stack(np.indices(slicer.util.arrayFromVolume(volume).shape)[::-1], axis=-1)
    places = (
        indices @ ijkToRas[:3, :3].T
        + ijkToRas[:3, 3]
        + np.reshape(shifts, (-1, 1, 1, 3 if np.ndim(shifts) else 1))
    )
    return np.linalg.norm((places - center) / radii, axis=-1) <= 1


def byName(measurements):
    return {each.name: each for each in measurements.structures}


@pytest.mark.parametrize(
    "ijkToRas", [AXIAL, OBLIQUE, OBLIQUE @ np.diag([-1, 1, 1, 1]) @ affine(shift=(-63, 0, 0))]
)
@pytest.mark.parametrize("moved", ["neither", "both", "labels", "scan", "both, by a warp"])
def test_overlapping_segments_have_the_figures_of_slicers_segment_statistics(measurer, ijkToRas, moved):
    scan = addNoise(ijkToRas)
    node = addSegmentation(scan)
    draw(node, "one", ellipsoid(scan, (20, 12, 15)), scan)
    draw(node, "two", ellipsoid(scan, (8, 9, 10), (12, 5, 0)), scan)
    turn = addLinearTransform(affine((5, 8, -25), shift=(3.3, -2.1, 1.7)))
    transform = addGridTransform((3, 4, 5)) if "warp" in moved else turn
    for each in {"neither": [], "labels": [node], "scan": [scan]}.get(moved, [node, scan]):
        each.SetAndObserveTransformNodeID(transform.GetID())
    found = byName(measurer.measure(node))
    for name in ("one", "two"):
        assert found[name].volume_ml == pytest.approx(statistics.labelmapMl(node, name))
        assert (found[name].mean_intensity, found[name].sd_intensity) == pytest.approx(
            statistics.meanAndDeviation(node, name, scan), abs=0.01
        )


def test_a_segment_on_a_finer_grid_keeps_its_own_volume(measurer):
    scan, fine = addNoise(OBLIQUE), addNoise(affine(scales=(0.7, 0.7, 0.7), shift=(-14, -14, -14)), (40,) * 3)
    node = addSegmentation(fine)
    draw(node, "one", ellipsoid(fine, (12, 7, 9)), fine)
    measurements = measurer.measure(node, scan)
    (one,) = measurements.structures
    assert one.volume_ml == pytest.approx(statistics.labelmapMl(node, "one"))
    assert one.mean_intensity == pytest.approx(statistics.meanAndDeviation(node, "one", scan)[0], abs=0.01)
    assert "made on another scan" in measurements.warnings[0]


def test_volumes_and_diameters_are_those_of_the_world(measurer):
    scan = addNoise(OBLIQUE)
    node = addSegmentation(scan)
    draw(node, "one", ellipsoid(scan, (20, 8, 14)), scan)
    upright = addLinearTransform(affine((0, 90, 0), (1.5, 1.5, 1.5), (100, 0, 50)))
    for each in (scan, node):
        each.SetAndObserveTransformNodeID(upright.GetID())
    (one,) = measurer.measure(node).structures
    assert one.volume_ml == pytest.approx(statistics.labelmapMl(node, "one") * 1.5**3)
    assert (one.longest_diameter_mm, one.perpendicular_diameter_mm) == pytest.approx((42, 24), abs=3)
    assert np.mean(one.longest_diameter_ras_mm, axis=0) == pytest.approx((100, 0, 50), abs=9)


@pytest.mark.parametrize("uneven", [False, True])
def test_a_tilted_or_uneven_series_is_measured_where_its_slices_lie(measurer, uneven):
    depths = np.cumsum([0] + ([1.25] * 14 + [3.5] * 15 if uneven else [2.5] * 29))
    shifts = np.c_[0 * depths, 0.3 * (depths - 20), depths - 2.5 * np.arange(30)]
    scan = addNoise(AXIAL)
    ball, top = ellipsoid(scan, 14, (0, 0, -16), shifts), ellipsoid(scan, 9, (0, 12, 33), shifts)
    slicer.util.arrayFromVolume(scan)[ball] = 60
    node = addSegmentation(scan)
    draw(node, "ball", ball, scan)
    draw(node, "top", top, scan)
    node.SetAndObserveTransformNodeID(addAcquisitionTransform(scan, shifts).GetID())
    measurements = measurer.measure(node)
    found = byName(measurements)
    assert found["ball"].volume_ml == pytest.approx(4 / 3 * np.pi * 1.4**3, rel=0.03)
    assert found["ball"].longest_diameter_mm == pytest.approx(28, abs=1.5)
    assert found["ball"].center_ras_mm == pytest.approx((0, 0, -16), abs=2)
    assert (found["ball"].mean_intensity, found["ball"].cut, found["top"].cut) == (60, False, True)
    assert any("resampled copy" in warning for warning in measurements.warnings) == uneven


def test_the_worker_that_measures_loads_no_torch(measurer):
    scan = addScan()
    node = addSegmentation(scan)
    draw(node, "mine", blocks() == 1, scan)
    measurer.measure(node)
    launcher = measurer.measuringWorker._process.processId()
    (child,) = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()
    libraries = Path(f"/proc/{child}/maps").read_text()
    assert ("scipy" in libraries, "libtorch" in libraries) == (True, False)


def test_bad_input_is_refused_with_its_cause(measurer):
    scan = addScan()
    node = addSegmentation(scan)
    with pytest.raises(RuntimeError, match='"mine" is empty'):
        measurer.measure(node)
    draw(node, "mine", blocks() == 1, scan)
    with pytest.raises(RuntimeError, match='"mine" miss "noise": 100%'):
        measurer.measure(node, addNoise(affine(shift=(500, 0, 0))))
    with pytest.raises(InputError, match="not a segmentation node"):
        measurer.measure(scan)
    with pytest.raises(InputError, match="not a scalar volume"):
        measurer.measure(node, node)
    slicer.mrmlScene.RemoveNode(scan)
    with pytest.raises(InputError, match='The scan of "mine" is not known'):
        measurer.measure(node)


@pytest.mark.parametrize("change", ["labels", "scan", "transform"])
def test_figures_of_what_changed_meanwhile_are_not_returned(measurer, change):
    scan, transform = addScan(), addGridTransform((1, 2, 3))
    node = addSegmentation(scan)
    draw(node, "mine", blocks() == 1, scan)
    node.SetAndObserveTransformNodeID(transform.GetID())
    job = measurer.startMeasure(node)
    if change == "labels":
        draw(node, "mine", np.roll(blocks() == 1, 1, axis=0), scan)
    elif change == "scan":
        slicer.util.updateVolumeFromArray(scan, 2 * blocks())
    else:
        transform.Inverse()
    with pytest.raises(RuntimeError, match="was changed or moved meanwhile"):
        job.waitForResult()


def test_a_result_tells_what_was_edited_and_outlives_its_model(logic, catalog):
    scan = slicer.util.addVolumeFromArray(blocks(), IJK_TO_RAS, "scan")
    node = logic.segment(scan, "organs").segmentation
    draw(node, "Spleen", (blocks() == 4) | np.roll(blocks() == 4, 1, axis=0), scan)
    draw(node, "cyst", blocks() == 4, scan)
    node.GetSegmentation().AddEmptySegment("twin", "cyst")
    found = logic.measure(node).structures
    assert [(each.name, each.volume_ml, each.edited, each.cut, each.kind) for each in found] == [
        ("Liver", pytest.approx(12), False, False, "anatomy"),
        ("Spleen", pytest.approx(3.6), True, True, "unknown"),
        ("cyst", pytest.approx(3), True, False, "lesion"),
        ("cyst (2)", 0, True, False, "lesion"),
    ]
    shutil.rmtree(catalog / "organs")
    assert "Organs made these labels, and cannot be found" in logic.measure(node).warnings[0]


def test_a_loaded_result_of_a_batch_has_its_totals_and_tells_what_was_edited(measurer, tmp_path):
    card, labels = measurer.modelCard("brain-tumor"), Volume(blocks().T.astype(np.uint8), IJK_TO_RAS)
    made = dataclasses.replace(SegmentSet.of_label_map(labels, card), confidence={card.labels[0].name: 0.8})
    found = [label for label in card.labels if label.value in (1, 4)]
    write_labels(labels, found, tmp_path / "a.seg.nrrd", (), origin_tags(made, card))
    node, scan = (
        slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(tmp_path / "a.seg.nrrd")),
        addScan(),
    )
    draw(node, found[1].name, (blocks() == 4) & (np.arange(32) < 25), scan)
    measurements = measurer.measure(node, scan)
    first, second, total, *_ = measurements.structures
    assert [(each.edited, each.confidence) for each in (first, second)] == [(False, 0.8), (True, None)]
    assert (total.parts, total.volume_ml) == ((first.name, second.name), pytest.approx(13.5))
    assert "does not keep that run's warnings" in measurements.warnings[0]


def test_a_growth_prediction_is_never_measured_as_a_finding(measurer):
    scan = addScan()
    for kind in (Outlines._OUTLINE, Prediction.PREDICTION):
        node = Nodes.addSegmentation(kind, kind, scan)
        draw(node, "blood", blocks() == 1, scan)
        assert ("not findings" in " ".join(measurer.measure(node).warnings)) == (kind != Outlines._OUTLINE)

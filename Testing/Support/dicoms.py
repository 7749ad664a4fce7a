"""DICOM series made from a volume, as scanners and archives write them."""

import copy
import io
import shutil
import subprocess
from importlib.resources import files

import numpy as np
import pydicom
import SimpleITK as sitk
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from scipy import ndimage

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.volume import RAS_TO_LPS, Volume
from ShuffleMixerCore.runtime.progress import SILENT

PATIENT = "Doe^Jane"
_STUDY, _FRAME_OF_REFERENCE = uid.generate_uid(), uid.generate_uid()


def textured(seed):
    """A CT of 24 slices, 3 mm apart, that changes smoothly from one to the next."""
    field = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(20, 16, 24)), (1, 1, 4), mode="wrap"
    )
    return Volume((field / field.std() * 150).astype(np.int16), np.diag([2.0, 2.5, 3.0, 1.0]))


def shifted(volume, by_slices):
    affine = volume.affine.copy()
    affine[:, 3] += affine[:, 2] * by_slices
    return Volume(volume.voxels, affine)


def read(path, series=None):
    progress, warnings = SILENT.recording()
    return read_volume(path, series, progress), warnings


def assert_reads_as(path, expected, series=None):
    volume, warnings = read(path, series)
    assert np.array_equal(volume.voxels, expected.voxels)
    assert volume.shares_grid(expected)
    assert warnings == [], warnings


def _numbers(values):
    return [f"{value:.9g}" for value in values]


def dataset(kind, **attributes):
    made = Dataset()
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    made.update({"SOPClassUID": kind, "SOPInstanceUID": uid.generate_uid(), "StudyInstanceUID": _STUDY})
    made.update({"PatientName": PATIENT, "PatientID": "MRN4711", "SeriesInstanceUID": uid.generate_uid()})
    made.update(attributes)
    return made


def slices(volume, number=3, description="body", slope=1, intercept=-1024, **attributes):
    """One for each k. An affine whose k axis leans gives a gantry tilt."""
    to_lps, spacing = np.diag([-1, -1, 1, 1]) @ volume.affine, volume.spacing
    shared = {
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "SeriesInstanceUID": uid.generate_uid(),
        "SeriesNumber": number,
        "SeriesDescription": description,
        "FrameOfReferenceUID": _FRAME_OF_REFERENCE,
        "ImageOrientationPatient": _numbers((to_lps[:3, :2] / spacing[:2]).T.ravel()),
        "PixelSpacing": _numbers(spacing[[1, 0]]),
        "SliceThickness": f"{spacing[2]:.6g}",
        "RescaleSlope": slope,
        "RescaleIntercept": intercept,
    }
    made = []
    for k in range(volume.voxels.shape[2]):
        place = {"ImagePositionPatient": _numbers(to_lps[:3] @ (0, 0, k, 1)), "InstanceNumber": k + 1}
        made.append(dataset(uid.CTImageStorage, **shared | place | attributes))
        stored = np.rint((volume.voxels[:, :, k].T.astype(float) - intercept) / slope).astype(np.uint16)
        made[-1].set_pixel_data(np.ascontiguousarray(stored), "MONOCHROME2", 16, generate_instance_uid=False)
    return made


def enhanced(classic):
    """The slices as the frames of one file, in the order given."""

    def group(source, *names):
        item = Dataset()
        item.update({name: source.get(name) for name in names})
        return [item]

    whole, shared = copy.deepcopy(classic[0]), Dataset()
    whole.SOPClassUID, whole.NumberOfFrames = uid.EnhancedCTImageStorage, len(classic)
    whole.PixelData = b"".join(each.PixelData for each in classic)
    shared.PlaneOrientationSequence = group(whole, "ImageOrientationPatient")
    shared.PixelMeasuresSequence = group(whole, "PixelSpacing", "SliceThickness")
    whole.SharedFunctionalGroupsSequence = [shared]
    whole.PerFrameFunctionalGroupsSequence = [Dataset() for _ in classic]
    for own, each in zip(whole.PerFrameFunctionalGroupsSequence, classic, strict=True):
        own.PlanePositionSequence = group(each, "ImagePositionPatient")
        own.PixelValueTransformationSequence = group(each, "RescaleSlope", "RescaleIntercept")
    for name in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "RescaleIntercept"):
        delattr(whole, name)
    return whole


def store(datasets, folder, prefix="IM"):
    """Under names without an ending, whose order says nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    for each, name in zip(datasets, np.random.default_rng(0).permutation(len(datasets)), strict=True):
        each.save_as(folder / f"{prefix}{name}", enforce_file_format=True)
    return folder


def _jpeg_lossless(pixels, scratch):
    sitk.WriteImage(sitk.GetImageFromArray(pixels), scratch, True, imageIO="GDCMImageIO", compressor="JPEG")
    written = pydicom.dcmread(scratch)
    assert written.file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
    return written.PixelData


def recode(folder, syntax):
    """Store the folder's files again in the transfer syntax `syntax`."""
    for file in sorted(folder.iterdir()):
        each = pydicom.dcmread(file)
        if syntax == uid.JPEG2000Lossless:
            stream = io.BytesIO()
            Image.fromarray(each.pixel_array).save(stream, "JPEG2000", no_jp2=True)
            each.PixelData = encapsulate([stream.getvalue()])
        elif syntax == uid.JPEGLosslessSV1:
            each.PixelData = _jpeg_lossless(each.pixel_array, file)
        elif syntax.is_compressed:
            each.compress(syntax)
        each["PixelData"].VR = "OB" if syntax.is_compressed else "OW"
        each.file_meta.TransferSyntaxUID = syntax
        each.save_as(file, enforce_file_format=True)
    return folder


def seg_voxels(path, grid):
    """Each frame's pixels, put on `grid` by the standard's own formula, without highdicom."""
    seg, voxels = pydicom.dcmread(path), np.zeros(grid.voxels.shape, int)
    shared = seg.SharedFunctionalGroupsSequence[0]
    along_row, along_column = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    row_step, column_step = map(float, shared.PixelMeasuresSequence[0].PixelSpacing)
    to_grid = np.linalg.inv(grid.affine) @ RAS_TO_LPS
    for frame, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        places = np.argwhere(frame) @ [along_column * row_step, along_row * column_step]
        places += groups.PlanePositionSequence[0].ImagePositionPatient
        indices = np.rint(places @ to_grid[:3, :3].T + to_grid[:3, 3]).astype(int)
        own = groups if "SegmentIdentificationSequence" in groups else shared
        voxels[*indices.T] = own.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    return voxels


def standard_violations(path):
    """By dicom3tools, where it is installed."""
    if not shutil.which("dciodvfy"):
        return []
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace", check=False)
    return [line for line in report.stderr.splitlines() if line.startswith("Error")]


def dcmqi(tool, **options):
    """Runs one of dcmqi's programs."""
    arguments = [text for name, value in options.items() for text in (f"--{name}", str(value))]
    run = subprocess.run([files("dcmqi") / "bin" / tool, *arguments], capture_output=True, check=False)
    assert run.returncode == 0, run.stderr

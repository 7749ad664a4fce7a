"""Labels as a DICOM Segmentation that refers to its source series."""

import copy
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from highdicom.seg import Segmentation, SegmentDescription
from highdicom.sr import CodedConcept
from packaging.version import Version
from pydicom import Dataset
from pydicom.uid import CTImageStorage
from pydicom.valuerep import DSfloat

from ShuffleMixerCore import __version__
from ShuffleMixerCore.files.dicom import derived
from ShuffleMixerCore.files.dicom.frame import Frame
from ShuffleMixerCore.files.dicom.grid import Grid
from ShuffleMixerCore.files.dicom.series import Series
from ShuffleMixerCore.files.segments import Segment, SegmentSet
from ShuffleMixerCore.imaging.volume import RAS_TO_LPS, Volume
from ShuffleMixerCore.models.card import RESEARCH_ONLY, TISSUE, Code, Label, ModelCard, Terminology
from ShuffleMixerCore.models.label_names import numbered_label
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import replacing
from ShuffleMixerCore.runtime.packages import INSTALL_REMEDY
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.runtime.silence import libraries_silenced

MANUFACTURER = "ShuffleMixer"
EDITED, UNKNOWN_ORIGIN = "Drawn or edited by hand", "Origin not recorded"  # a segment's description
_REMEDY = "Choose an output that ends in .nii.gz or .seg.nrrd."
_ARTIFICIAL_INTELLIGENCE = Code("123110", "Artificial Intelligence", "DCM")
_MANUAL_PROCESSING = Code("123109", "Manual Processing", "DCM")
_SERIES_NUMBER_OFFSET = 1000
_TRIAL_SLICES = 2


def check_dicom_seg(
    series: Series, card: ModelCard | None, progress: Progress, remedy: str = _REMEDY
) -> None:
    """Write a small trial SEG before the long work. Warns of what it cannot take over from the series."""
    trial = np.ones((_TRIAL_SLICES, *series.grid().shape[1::-1]), np.uint8)
    with explained(series, remedy):
        header = derived.clean_header(series)
        descriptions = _descriptions(card.labels if card else [numbered_label(1)], card)
        segmentation = _segmentation(trial, descriptions, card, series, header.dataset)
        segmentation.save_as(io.BytesIO())
        malformed = derived.malformed_uids(segmentation)
    changes = []
    if blanked := [name for name in header.blanked if name in segmentation]:
        changes.append(f"leave {', '.join(blanked)} blank, where the series breaks the standard")
    if header.made_up:
        changes.append(f"make up {' and '.join(header.made_up)}, which the series lacks")
    if not derived.can_refer_to_each(series.frames):
        changes.append("not refer to each slice, since their UIDs are missing or shared")
    if changes:
        progress.warn(
            f"The DICOM SEG of {series.name} will {', and '.join(changes)}. "
            "Check that your archive or viewer links it to the scan."
        )
    if malformed:
        progress.warn(
            f"{series.name} has UIDs that break the standard: {', '.join(malformed)}. The DICOM SEG will "
            "repeat them, since a viewer finds the scan by them, and a strict archive may refuse both. "
            "If so, give the series valid UIDs and segment it again."
        )


def write_dicom_seg(
    voxels: np.ndarray,
    labels: Sequence[Label],
    card: ModelCard,
    series: Series,
    path: Path,
    warnings: Sequence[str] = (),
) -> None:
    """`voxels` [i, j, k] lies on the series' grid. The segments are numbered from 1, as DICOM demands."""
    labels = labels or card.labels[:1]  # DICOM demands at least one segment
    numbers = np.zeros(max(label.value for label in labels) + 1, np.min_scalar_type(len(labels)))
    numbers[[label.value for label in labels]] = range(1, len(labels) + 1)
    with explained(series, _REMEDY):
        _write(numbers[voxels.T], _descriptions(labels, card), card, series, path, warnings)


def write_segments(
    segments: SegmentSet, series: Series, path: Path, warnings: Sequence[str], remedy: str
) -> Dataset:
    """Those that are not empty, numbered from 1 and moved onto the series' grid. They may overlap."""
    grid, drawn = series.grid(), [segment for segment in segments.segments if segment.mask.count]
    scan = Volume(np.broadcast_to(np.uint8(0), grid.shape), grid.affine)
    parts = [segment.mask.within(scan) for segment in drawn]
    numbers = np.zeros(grid.shape, np.min_scalar_type(len(parts)), order="F")
    for number, (box, inside) in enumerate(parts, 1):
        numbers[box][inside] = number
    slices = numbers.T
    if np.count_nonzero(numbers) < sum(np.count_nonzero(inside) for _, inside in parts):
        layers = np.zeros((*grid.shape, len(parts)), np.uint8, order="F")
        for index, (box, inside) in enumerate(parts):
            layers[..., index][box] = inside
        slices = layers.transpose(2, 1, 0, 3)
    with explained(series, remedy):
        descriptions = [
            _description(number, each, segments.card, each.edited) for number, each in enumerate(drawn, 1)
        ]
        return _write(slices, descriptions, segments.card, series, path, warnings)


def _write(
    slices: np.ndarray,
    descriptions: Sequence[SegmentDescription],
    card: ModelCard | None,
    series: Series,
    path: Path,
    warnings: Sequence[str],
) -> Dataset:
    segmentation = _segmentation(slices, descriptions, card, series, derived.clean_header(series).dataset)
    if warnings:
        segmentation.ImageComments = "\r\n".join(warnings).encode(errors="replace").decode()[:10_000]
    with replacing(path) as draft:
        segmentation.save_as(draft)
    return segmentation


@contextmanager
def explained(series: Series, remedy: str, kind: str = "DICOM SEG") -> Iterator[None]:
    if Version(highdicom.__version__) < Version("0.28"):
        raise InputError(f"highdicom {highdicom.__version__} is too old to write {kind}. {INSTALL_REMEDY}")
    try:
        with libraries_silenced():
            yield
    except OSError as error:
        raise InputError(
            f"Cannot read {series.name} again for the {kind}: {error.strerror}. {remedy}"
        ) from error
    except (ValueError, AttributeError, KeyError, TypeError, RuntimeError) as error:
        # The library's own words may quote the patient's details.
        raise InputError(
            f"A {kind} cannot be made from the headers of {series.name} and the labels. {remedy}"
        ) from error


def _segmentation(
    slices: np.ndarray,
    descriptions: Sequence[SegmentDescription],
    card: ModelCard | None,
    series: Series,
    header: Dataset,
) -> Segmentation:
    """`slices` [k, j, i] holds segment numbers, or [k, j, i, segment] masks, from the grid's first slice on.

    highdicom takes only tidy sources: one series, with one shared geometry and one volume. So it gets a plain
    stand-in for each slice of the grid, and the references are then redirected to the real instances.
    """
    grid = series.grid()
    stand_ins = [_stand_in(series, grid, k, header) for k in range(len(slices))]
    header.update(stand_ins[0])
    stand_ins[0] = header
    segmentation = Segmentation(
        stand_ins,
        slices,
        "BINARY",
        descriptions,
        series_instance_uid=highdicom.UID(),
        series_number=_SERIES_NUMBER_OFFSET + abs(series.header.number or 0) % 10**6,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer=MANUFACTURER,
        manufacturer_model_name=_short(card.name if card else MANUFACTURER),
        software_versions=__version__,
        device_serial_number="0",
        content_label="SHUFFLEMIXER",
        content_description=_short(RESEARCH_ONLY),
        series_description=series_description(card),
        specific_character_set="ISO_IR 192",
    )
    derived.refer_to(segmentation, series.frames)
    linked = grid.matches_slices and derived.can_refer_to_each(series.frames)
    frames = {each.SOPInstanceUID: frame for each, frame in zip(stand_ins, series.frames, strict=False)}
    for groups in segmentation.PerFrameFunctionalGroupsSequence:
        if linked:
            _link(groups, frames)
        else:
            groups.DerivationImageSequence = []
    return segmentation


def _stand_in(series: Series, grid: Grid, k: int, header: Dataset) -> Dataset:
    """Slicer's reader cannot stack frames that lie on tilted or uneven slices, so they lie on the grid."""
    to_lps, (along_i, along_j, along_k) = RAS_TO_LPS @ grid.affine, grid.spacing
    own = grid.matches_slices
    image = Dataset()
    image.SOPClassUID, image.SOPInstanceUID = CTImageStorage, highdicom.UID()
    image.StudyInstanceUID, image.FrameOfReferenceUID = header.StudyInstanceUID, header.FrameOfReferenceUID
    image.SeriesInstanceUID = series.header.uid
    image.Columns, image.Rows = grid.shape[:2]
    image.ImagePositionPatient = _decimals(series.frames[k].position if own else to_lps[:3] @ (0, 0, k, 1))
    image.ImageOrientationPatient = _decimals((to_lps[:3, :2] / (along_i, along_j)).T.ravel())
    image.PixelSpacing = _decimals((along_j, along_i))
    thickness = (series.frames[0].thickness if own else None) or along_k
    image.SliceThickness, image.SpacingBetweenSlices = _decimals((thickness, along_k))
    return image


def _link(groups: Dataset, frames: Mapping[str, Frame]) -> None:
    """Make a SEG's frame refer to the slice that it lies on. `frames` is keyed by the stand-ins' UIDs."""
    # highdicom shares these items between the segments of a slice.
    groups.DerivationImageSequence = copy.deepcopy(groups.DerivationImageSequence)
    source = groups.DerivationImageSequence[0].SourceImageSequence[0]
    frame = frames[source.ReferencedSOPInstanceUID]
    source.update(derived.reference(frame))
    if frame.multi_frame:
        source.ReferencedFrameNumber = frame.index + 1


def _decimals(values: Iterable[float]) -> list[DSfloat]:
    return [DSfloat(round(float(value), 10), auto_format=True) for value in values]


def series_description(card: ModelCard | None) -> str:
    return _short(f"Research only: {card.title if card else 'segmentation'}")


def _descriptions(labels: Sequence[Label], card: ModelCard | None) -> list[SegmentDescription]:
    return [_description(number, label, card, edited=False) for number, label in enumerate(labels, 1)]


def _description(
    number: int, label: Label | Segment, card: ModelCard | None, edited: bool | None
) -> SegmentDescription:
    """DICOM has no word for an unknown origin, so that counts as semiautomatic, and is described."""
    by_model = card is not None and label.value is not None
    method = "AUTOMATIC" if edited is False else "MANUAL" if edited and not by_model else "SEMIAUTOMATIC"
    algorithm = f"ShuffleMixer {card.name}" if card and by_model else UNKNOWN_ORIGIN
    codes = label.terminology or Terminology(TISSUE, TISSUE)
    description = SegmentDescription(
        number,
        _short(label.name),
        concept(codes.category),
        concept(codes.type),
        method,
        None
        if method == "MANUAL"
        else highdicom.AlgorithmIdentificationSequence(
            _short(algorithm),
            concept(_ARTIFICIAL_INTELLIGENCE if by_model else _MANUAL_PROCESSING),
            __version__,
        ),
        display_color=CIELabColor.from_rgb(*label.color),
    )
    if edited is not False:
        description.SegmentDescription = EDITED if edited else UNKNOWN_ORIGIN
    if codes.modifier:
        kind = description.SegmentedPropertyTypeCodeSequence[0]
        kind.SegmentedPropertyTypeModifierCodeSequence = [concept(codes.modifier)]
    return description


def concept(code: Code) -> CodedConcept:
    return CodedConcept(code.value, code.scheme, _short(code.meaning))


def _short(text: str) -> str:
    """DICOM's long string holds no backslash, and for some readers 64 bytes rather than 64 characters."""
    return derived.plain_text(text.replace("\\", "/")).encode()[:64].decode(errors="ignore").strip()

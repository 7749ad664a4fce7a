"""Reading a DICOM Segmentation, ours or another program's, as masks in patient space."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from highdicom.color import CIELabColor
from pydicom import Dataset
from pydicom.pixels import iter_pixels

from ShuffleMixerCore.files.dicom import seg
from ShuffleMixerCore.files.dicom.series import Series
from ShuffleMixerCore.imaging.limits import check_size
from ShuffleMixerCore.imaging.masks import Mask, union
from ShuffleMixerCore.imaging.volume import RAS_TO_LPS, Volume
from ShuffleMixerCore.models.card import Code, Label, ModelCard, Terminology
from ShuffleMixerCore.models.label_names import numbered_label
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.silence import libraries_silenced

_ROUNDING = 0.1  # of a voxel


@dataclass(frozen=True)
class SegFile:
    """A label's value is its segment number. `items` are their entries in the header, in the same order."""

    path: Path
    header: Dataset
    labels: tuple[Label, ...]
    items: tuple[Dataset, ...]

    @classmethod
    def at(cls, path: Path) -> "SegFile":
        """Reads the header alone."""
        with _explained(path):
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            items = tuple(
                item for item in header.SegmentSequence if item.SegmentNumber
            )  # 0 is the background
            return cls(path, header, tuple(map(_label, items)), items)

    def check_belongs_to(self, series: Series) -> None:
        """Positions compare only within one frame of reference, so another scan's SEG could seem to fit."""
        own, scans = self.header.get("FrameOfReferenceUID"), series.header.frame_of_reference
        if own and scans and own != scans:
            raise InputError(
                f"{self.path} was drawn on another scan than {series.name}: their frames of reference "
                "differ. Give the series that it was made from."
            )

    def model_name(self) -> str | None:
        """The model that made it, if ShuffleMixer wrote it."""
        name = str(self.header.get("ManufacturerModelName") or "")
        return name if self._is_ours() and name != seg.MANUFACTURER else None

    def is_titled_after(self, card: ModelCard) -> bool:
        return self.header.get("SeriesDescription") == seg.series_description(card)

    def warnings(self) -> tuple[str, ...]:
        """Another program's comments are left out, since they may name the patient."""
        return tuple(str(self.header.get("ImageComments") or "").splitlines()) if self._is_ours() else ()

    def edits(self) -> list[bool | None]:
        """For each segment, whether a person drew or changed it. None if that is not known."""
        states = {"AUTOMATIC": False, "SEMIAUTOMATIC": True} if self._is_ours() else {}
        return [
            None
            if item.get("SegmentDescription") == seg.UNKNOWN_ORIGIN
            else (states | {"MANUAL": True}).get(item.get("SegmentAlgorithmType"))
            for item in self.items
        ]

    def _is_ours(self) -> bool:
        return self.header.get("Manufacturer") == seg.MANUFACTURER

    def masks(self, scan: Volume | None) -> dict[int, Mask]:
        """By segment number. The `scan` tells the distance between slices, where the file does not."""
        with _explained(self.path):
            frames = list(self.header.PerFrameFunctionalGroupsSequence)
            affine, slices = self._grid(frames, scan)
            pieces = defaultdict(list)
            for frame, k, pixels in zip(frames, slices, self._pixels(len(frames)), strict=True):
                placed = affine.copy()
                placed[:, 3] += k * affine[:, 2]
                for number, inside in self._segments_in(frame, pixels):
                    pieces[number].append(Mask.of(inside.T[..., None], placed))
        empty = Mask(np.zeros((0, 0, 0), bool), affine)
        return {label.value: union([empty, *pieces[label.value]]) for label in self.labels}

    def _pixels(self, count: int) -> Iterator[np.ndarray]:
        """Frame by frame, [row, column]. Frames of single bits need not start on a byte."""
        whole = pydicom.dcmread(self.path, force=True)
        if whole.BitsAllocated > 1 or whole.file_meta.TransferSyntaxUID.is_compressed:
            yield from iter_pixels(whole)
            return
        packed, size = np.frombuffer(whole.PixelData, np.uint8), whole.Rows * whole.Columns
        for start in range(0, count * size, size):
            bits = np.unpackbits(packed[start // 8 : (start + size) // 8 + 1], bitorder="little")
            yield bits[start % 8 :][:size].reshape(whole.Rows, whole.Columns)

    def _segments_in(self, frame: Dataset, pixels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        if self.header.SegmentationType == "LABELMAP":
            yield from ((int(number), pixels == number) for number in np.unique(pixels[pixels > 0]))
        else:
            number = self._value(frame, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
            yield int(number), pixels >= float(self.header.get("MaximumFractionalValue") or 1) / 2

    def _value(self, frame: Dataset, group: str, name: str) -> Any:
        holders = (frame, *self.header.get("SharedFunctionalGroupsSequence", ()))
        return next((item.get(name) for holder in holders for item in holder.get(group) or ()), None)

    def _grid(self, frames: list[Dataset], scan: Volume | None) -> tuple[np.ndarray, list[int]]:
        """The affine to RAS, and each frame's k. Empty slices have no frame."""

        def every(group: str, name: str) -> np.ndarray:
            return np.array([list(self._value(frame, group, name)) for frame in frames], float)

        positions = every("PlanePositionSequence", "ImagePositionPatient") @ RAS_TO_LPS[:3, :3]
        directions = every("PlaneOrientationSequence", "ImageOrientationPatient").reshape(-1, 2, 3)
        steps = (
            directions @ RAS_TO_LPS[:3, :3] * every("PixelMeasuresSequence", "PixelSpacing")[:, ::-1, None]
        )
        normal = np.cross(*steps[0]) / np.linalg.norm(np.cross(*steps[0]))
        depths = positions @ normal
        first, last = positions[depths.argmin()], positions[depths.argmax()]
        for distance in self._slice_distances(frames[0], depths, normal, scan):
            slices = np.rint((depths - depths.min()) / distance)
            affine = np.eye(4)
            along_k = (
                (last - first) / slices.max() if slices.max() else normal * distance
            )  # leans with a gantry
            affine[:3] = np.column_stack([*steps[0], along_k, first])
            misplaced = np.linalg.solve(affine[:3, :3], (positions - first - np.outer(slices, along_k)).T)
            even = np.abs((depths - depths.min()) / distance - slices).max() < 2 * _ROUNDING
            if even and np.abs(misplaced).max() < _ROUNDING and np.allclose(steps, steps[0], atol=1e-3):
                shape = (self.header.Columns, self.header.Rows, int(slices.max()) + 1)
                check_size(shape, np.linalg.norm(affine[:3, :3], axis=0), str(self.path))
                return affine, slices.astype(int).tolist()
        raise InputError(
            f"The frames of {self.path} do not lie on one regular grid. "
            "Load it in Slicer and save it as .seg.nrrd."
        )

    def _slice_distances(
        self, frame: Dataset, depths: np.ndarray, normal: np.ndarray, scan: Volume | None
    ) -> Iterator[float]:
        """The most trusted first. Gaps between frames come last, since they may span empty slices."""
        stated, thickness = (
            abs(float(self._value(frame, "PixelMeasuresSequence", name) or 0))
            for name in ("SpacingBetweenSlices", "SliceThickness")
        )
        if stated:
            yield stated
        if scan is not None:
            across = np.abs(normal @ scan.affine[:3, :3])
            if np.count_nonzero(across > 1e-2 * scan.spacing) == 1:  # the frames are parallel to its slices
                yield float(across.max())
        gaps = np.diff(np.sort(depths))
        gaps = gaps[gaps > 1e-2]
        if thickness and not gaps.size:
            yield thickness
        if gaps.size and (not thickness or gaps.min() < 1.9 * thickness):
            yield float(gaps.min())
        elif thickness:
            yield thickness


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        with libraries_silenced():
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # pydicom parses lazily, and raises all kinds on damaged bytes
        raise InputError(f"The DICOM SEG {path} is cut off or damaged. Copy or export it again.") from error


def _label(item: Dataset) -> Label:
    numbered = numbered_label(int(item.SegmentNumber))
    kinds = item.get("SegmentedPropertyTypeCodeSequence")
    # The standard puts the modifier within the type, and older writers beside it.
    modifiers = (each.get("SegmentedPropertyTypeModifierCodeSequence") for each in (*(kinds or ()), item))
    codes = (
        _code(item.get("SegmentedPropertyCategoryCodeSequence")),
        _code(kinds),
        _code(next(filter(None, modifiers), None)),
    )
    color = item.get("RecommendedDisplayCIELabValue")
    return Label(
        numbered.value,
        str(item.get("SegmentLabel") or "").strip() or numbered.name,
        CIELabColor.from_dicom_value(color).to_rgb(clip=True) if color else numbered.color,
        Terminology.of_codes(*codes),
    )


def _code(items: list[Dataset] | None) -> Code | None:
    if not items or not (value := items[0].get("CodeValue") or items[0].get("LongCodeValue")):
        return None
    return Code(
        str(value), str(items[0].get("CodeMeaning") or ""), str(items[0].get("CodingSchemeDesignator") or "")
    )

"""Writing a scan and its segments for the worker, which reads them with `load_segmented_scan`."""

import contextlib
import itertools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.volumetry import volume_text
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.worker import messages

from ..Scene.Dicom import modalityOf
from ..Scene.Lesions import removedLesions
from ..Scene.Nodes import holdsPrediction
from ..Scene.Record import Record, namesInWarnings, readRecord, segmentedVolumes
from ..Scene.Scans import Scan, localIjkToRas, matrixOf, problemWithVoxels, transformBetween
from ..Scene.SegmentedScan import SegmentedScan, ownScan
from ..Scene.Segments import Measure, isFromModel, measureSegments, segmentIdsByName, segmentMasks, tagOf
from ..Scene.Warps import matrixWithin, regularGrid, resamplingOf
from .Job import explainedScratchErrors

_OFF_SCAN = (
    "The scan was moved or resampled without the labels, after the model made them. Check that the outlines "
    "fit, or segment again."
)
_WARPED = (
    "A warping transform applies, so a resampled copy was measured. The figures are approximate, and a "
    "structure that the scan's edge cuts may not be marked so."
)


def handOver(source: SegmentedScan, folder: Path, space: Any = None) -> messages.SegmentedScanFiles:
    """Writes to a new folder in `folder`. Positions are in the world, or below the transform `space`."""
    node, volume = source.segmentation, source.scan
    scan = Scan(slicer.util.arrayFromVolume(volume), localIjkToRas(volume))
    record, masks, measures = readRecord(node), segmentMasks(node), measureSegments(node)
    with explainedScratchErrors():
        write = _Writer(scan, volume, space, Path(tempfile.mkdtemp(dir=folder))).write
        scanFile = write(scan, volume, f'"{volume.GetName()}"')
        segments = tuple(
            _described(write(masks[key], node, name), node, key, measures[key], record)
            for name, key in segmentIdsByName(node).items()
            if key in masks
        )
    isOffScan = any(each.isOffScan for each in measures.values())
    isWarped = any(each.warp for each in (scanFile, *(segment.mask for segment in segments)))
    return messages.SegmentedScanFiles(
        scan=scanFile,
        segments=segments,
        name=f'"{node.GetName()}"',
        modality=modalityOf(volume),
        run=_run(record, node) if record else None,
        warnings=(*_warnings(source, record), *[_OFF_SCAN] * isOffScan, *[_WARPED] * isWarped),
    )


def handOverScan(volume: Any, folder: Path) -> messages.VolumeFile:
    """As `handOver` writes its scan, in the world."""
    if problem := problemWithVoxels(volume, f'"{volume.GetName()}"', volume):
        raise InputError(problem)
    scan = Scan(slicer.util.arrayFromVolume(volume), localIjkToRas(volume))
    with explainedScratchErrors():
        return _Writer(scan, volume, None, Path(tempfile.mkdtemp(dir=folder))).write(
            scan, volume, f'"{volume.GetName()}"'
        )


def privateNames(source: SegmentedScan) -> dict[str, str]:
    """What a file writes in place of the nodes' names, now and at the time of the model's run."""
    node, record = source.segmentation, readRecord(source.segmentation)
    scans = [each.GetName() for each in (source.scan, *segmentedVolumes(node))]
    return namesInWarnings(scans, [node.GetName()]) | (record.nodeNames if record else {})


def removalWarnings(node: Any) -> list[str]:
    """A report shows only what is left, so it has to say what went.

    The worker itself names the deleted segments that had a confidence.
    """
    removed, present = [], {None, *node.GetSegmentation().GetSegmentIDs()}
    if record := readRecord(node):
        deleted = (each.name for each in record.structures if each.segmentId not in present)
        removed = [name for name in deleted if name not in record.confidence]
    removed += [f"{volume_text(ml, 2)} mL of {name}" for name, ml in removedLesions(node)]
    return [f"Removed by hand: {', '.join(removed)}."] if removed else []


class _Writer:
    """What is warped is resampled to one grid, so that the segments still lie on the scan's voxels."""

    def __init__(self, scan: Scan, volume: Any, space: Any, folder: Path) -> None:
        self._parent, self._space, self._folder = volume.GetParentTransformNode(), space, folder
        transform = transformBetween(self._parent, space)
        self._matrix, self._grid = matrixWithin(scan, transform), regularGrid(scan, transform)
        self._numbers = itertools.count()

    def write(self, content: Scan, placedAs: Any, name: str) -> messages.VolumeFile:
        path, parent = self._folder / f"{next(self._numbers)}.npy", placedAs.GetParentTransformNode()
        np.save(path, content.voxels)
        if not content.voxels.size:
            return messages.VolumeFile(str(path), self._grid.tolist(), name)
        transform = transformBetween(parent, self._space)
        matrix = self._matrix if parent is self._parent else matrixOf(transform)
        if matrix is not None:
            return messages.VolumeFile(str(path), (matrix @ content.ijkToRas).tolist(), name)
        resampling = resamplingOf(content, transform, self._grid, f'"{placedAs.GetName()}"')
        warp = messages.Warp(str(path.with_suffix(".warp.npy")), resampling.shape, resampling.steps)
        np.save(warp.path, resampling.indices)
        return messages.VolumeFile(str(path), resampling.ijkToRas.tolist(), name, warp)


def _described(
    file: messages.VolumeFile, node: Any, segmentId: str, measure: Measure, record: Record | None
) -> messages.SegmentFile:
    from ShuffleMixerCore.files.segment_origin import (
        ORIGIN_TAG,
    )  # it needs scipy, which would slow Slicer's start

    segment = node.GetSegmentation().GetSegment(segmentId)
    labels = {each.segmentId: each.name for each in record.structures} if record else {}
    red, green, blue = (round(255 * min(max(part, 0), 1)) for part in segment.GetColor())
    return messages.SegmentFile(
        mask=file,
        color=(red, green, blue),
        terminology=segment.GetTerminology() or "",
        label=labels.get(segmentId),
        edited=not measure.untouched if record or isFromModel(segment) else None,
        origin=tagOf(segment, ORIGIN_TAG) or "",
    )


def _run(record: Record, node: Any) -> messages.ModelRun:
    model, channels = record.model, None
    with contextlib.suppress(InputError):  # the worker warns of a model that is gone
        model = str(folder := find_model(model))
        channels = len(read_card(folder).channels)
    return messages.ModelRun(
        model,
        record.modelTitle,
        record.confidence,
        tuple(record.notAssessed),
        tuple(record.warnings),
        record.modelSha256,
        is_standard=(record.quality, record.roi, len(segmentedVolumes(node))) == ("standard", None, channels),
    )


def _warnings(source: SegmentedScan, record: Record | None) -> list[str]:
    """They name no node, since they go into reports."""
    warnings, own = [], ownScan(source.segmentation)
    if (own or record) and source.scan is not own:
        isChannel = source.scan in segmentedVolumes(source.segmentation)
        warnings.append(
            "The labels lie on the model's first sequence, and another one is measured. Check that the "
            "patient did not move between them."
            if isChannel
            else "The labels were made on another scan than the one that is measured. Check that both "
            "show the same patient, and that the outlines fit."
        )
    if holdsPrediction(source.segmentation):
        warnings.append(
            "These segments hold a prediction of hematoma growth. They are not findings in the scan."
        )
    if record and record.roi is not None:
        warnings.append("The model marked only what lies in an ROI. The figures count only that part.")
    return warnings

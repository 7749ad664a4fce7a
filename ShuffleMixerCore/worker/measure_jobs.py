"""Measuring and exporting. Neither needs torch, so the process that the panel keeps for them stays small."""

from dataclasses import replace

from ShuffleMixerCore.reporting import measuring
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.segmented_scans import load_segmented_scan


def measure(request: messages.MeasureRequest, progress: Progress) -> messages.MeasureResult:
    scan, segments, warnings = load_segmented_scan(request.source)
    measuring.require_labels(segments)
    found = measuring.measure(scan, segments, request.source.modality, progress.part(0, 1, "Measuring"))
    return messages.MeasureResult(replace(found, warnings=(*warnings, *found.warnings)))

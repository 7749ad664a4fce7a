"""What the worker does for each request."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ShuffleMixerCore.models.cache import cached_model, free_gpu, is_cached
from ShuffleMixerCore.models.installation import download_model, import_model
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.nnunet.importing import import_nnunet
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.errors import UnsuitableError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.pipeline import segment
from ShuffleMixerCore.worker import growth_jobs, messages
from ShuffleMixerCore.worker.arrays import load_volume, save_array
from ShuffleMixerCore.worker.model_digests import present_digest


def run_job(request: messages.Request, progress: Progress) -> messages.FinalEvent:
    try:
        return _HANDLERS[type(request)](request, progress)
    except UnsuitableError as error:
        return messages.ErrorEvent(str(error), can_force=True)


def _device(request: messages.DeviceRequest, _progress: Progress) -> messages.DeviceResult:
    return messages.DeviceResult(choose_device(request.device).describe())


def _weights(request: messages.WeightsRequest, progress: Progress) -> messages.WeightsResult:
    if request.file is None:
        return messages.WeightsResult(str(download_model(request.model, progress)))
    return messages.WeightsResult(str(import_model(request.model, Path(request.file), progress)))


def _import(request: messages.ImportRequest, progress: Progress) -> messages.WeightsResult:
    from ShuffleMixerCore.files.reading import read_volume  # a run needs no file reader

    import_nnunet(
        Path(request.source),
        Path(request.output),
        progress,
        example=read_volume(Path(request.example)) if request.example else None,
        axis_code=request.axes,
        configuration=request.configuration,
    )
    return messages.WeightsResult(request.output)


def _segment(request: messages.SegmentRequest, progress: Progress) -> messages.SegmentResult:
    started = time.monotonic()
    progress.part(0, 0, "Loading the model").update(0)
    folder = find_model(request.model)
    was_cached = is_cached(folder)
    model, device = cached_model(folder).subset(request.structures), choose_device(request.device)
    model.card.require("segmentation")
    digest = present_digest(folder)
    volumes = {channel: load_volume(file) for channel, file in request.inputs.items()}
    options = SegmentOptions(
        quality=request.quality,
        force=request.force,
        region=None if request.region is None else np.array(request.region, float),
        uncertainty=request.uncertainty is not None,
        stage_results=request.stages is not None,
    )
    result = segment(volumes, model, device, progress, options)
    save_array(result.labels.voxels, Path(request.output))
    if request.uncertainty is not None and result.uncertainty is not None:
        save_array(result.uncertainty.voxels, Path(request.uncertainty))
    transforms, mask = (result.stages.transforms, result.stages.mask) if result.stages else ({}, None)
    return messages.SegmentResult(
        device=result.device.describe(),
        seconds=time.monotonic() - started,
        model_loaded=not was_cached,
        least_certain=None if result.least_certain is None else np.asarray(result.least_certain).tolist(),
        not_assessed=result.not_assessed,
        confidence=result.confidence,
        transforms={channel: matrix.tolist() for channel, matrix in transforms.items()},
        mask=save_array(mask.voxels, Path(request.stages)) if mask and request.stages else None,
        model_sha256=digest,
    )


def _batch(request: messages.BatchRequest, progress: Progress) -> messages.BatchResult:
    from ShuffleMixerCore.segmentation.batch.run import run_batch  # only a batch needs the file readers

    free_gpu()  # the batch loads its own model
    summary = run_batch(
        Path(request.folder),
        find_model(request.model),
        Path(request.output),
        request.device,
        progress,
        quality=request.quality,
        force=request.force,
        ending=request.ending,
        structures=request.structures,
    )
    return messages.BatchResult(
        done=summary.done,
        skipped=summary.skipped,
        failed=summary.failed,
        passed_over=summary.passed_over,
        warned=summary.warned,
        table=str(summary.table),
    )


def _train(request: messages.TrainRequest, progress: Progress) -> messages.Result:
    from ShuffleMixerCore.worker.train_jobs import train_on_set  # slow to import

    return train_on_set(request, progress)


_HANDLERS: dict[type[messages.Request], Callable[[Any, Progress], messages.Result]] = {
    messages.DeviceRequest: _device,
    messages.WeightsRequest: _weights,
    messages.ImportRequest: _import,
    messages.SegmentRequest: _segment,
    messages.BatchRequest: _batch,
    messages.TrainRequest: _train,
    messages.OutlineRequest: growth_jobs.outline,
    messages.FindBleedsRequest: growth_jobs.find_bleeds,
    messages.GrowthRequest: growth_jobs.predict,
    messages.CompareRequest: growth_jobs.compare,
}

"""Training for the tab Train. It is the run of `train.py`, with the options that the tab has."""

import time
from pathlib import Path

from ShuffleMixerCore.runtime.device import choose_device, is_out_of_gpu_memory
from ShuffleMixerCore.runtime.errors import RunError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.training.distributed import DistributedContext
from ShuffleMixerCore.training.request import Request
from ShuffleMixerCore.training.run import train
from ShuffleMixerCore.training.schedule import Budget
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.training_runs import prepared_run


def train_on_set(request: messages.TrainRequest, progress: Progress) -> messages.Result:
    started = time.monotonic()
    with prepared_run(request) as start:
        options = Request(
            Path(request.folder),
            Path(request.run),
            None if request.minutes is None else Budget(request.minutes),
            start_from=str(start) if start else None,
            resume=request.minutes is None,
            keep_labels=start is not None,
        )
        try:
            train(
                options, DistributedContext(choose_device(request.device)), started, progress, lambda _: None
            )
        except RuntimeError as error:
            if "DefaultCPUAllocator" not in str(error) and not is_out_of_gpu_memory(error):
                raise
            raise RunError("Training ran out of memory. Close other programs, then click Resume.") from error
    return messages.Result()

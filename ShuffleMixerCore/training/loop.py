"""The training loop: steps, the log and checkpoints, until the schedule ends."""

import math
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from statistics import fmean

from torch import Tensor, nn

from ShuffleMixerCore.runtime.errors import RunError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.runtime.tables import write_csv
from ShuffleMixerCore.training.cached_case import CachedCase
from ShuffleMixerCore.training.checkpoint import load_checkpoint, save_checkpoint
from ShuffleMixerCore.training.optimizer import learning_rate
from ShuffleMixerCore.training.sampling import Sampler
from ShuffleMixerCore.training.schedule import LogRow, Position, Schedule
from ShuffleMixerCore.training.settings import NO_AUGMENTATION, Plan
from ShuffleMixerCore.training.team import Team
from ShuffleMixerCore.training.trainer import Trainer

CHECKPOINT_FILE = "checkpoint.safetensors"
LOG_FILE = "log.csv"
CHECKPOINT_SECONDS = 20.0
_LOG_ROWS = 100
_VALIDATIONS = 20
_VALIDATION_BATCHES = 4
_GPU_LOADERS = 4


def fit(
    network: nn.Module,
    plan: Plan,
    training: Sequence[CachedCase],
    validation: Sequence[CachedCase],
    schedule: Schedule,
    folder: Path,
    team: Team,
    progress: Progress,
) -> Position:
    """Train `network` in place, going on from the checkpoint in `folder` if there is one."""
    trainer, place = Trainer(network, plan, team.device), team.device.place
    position = load_checkpoint(folder / CHECKPOINT_FILE, trainer)
    schedule.earlier_seconds = position.seconds
    held_out = Sampler(validation, replace(plan, augmentation=NO_AUGMENTATION), place)
    step, fraction, log = position.step, position.fraction, list(position.log)
    waiting = log[-1].waiting_seconds if log else 0.0
    losses: list[float] = []
    saved = stepped = time.monotonic()

    def after_step(loss: float) -> float:
        """The leader's part: move the schedule on, and keep the log and the checkpoint."""
        nonlocal saved, stepped
        now = time.monotonic()
        reached, stepped = schedule.advance(step, fraction, now - stepped), now
        losses.append(loss)
        due = reached >= 1 or now - saved >= CHECKPOINT_SECONDS
        validates = bool(validation) and int(reached * _VALIDATIONS) > int(fraction * _VALIDATIONS)
        if due or validates or int(reached * _LOG_ROWS) > int(fraction * _LOG_ROWS):
            batches = map(held_out.batch, range(_VALIDATION_BATCHES))
            held_out_loss = fmean(trainer.loss_on(*batch) for batch in batches) if validates else None
            rate = learning_rate(plan.optimization, fraction)
            log.append(LogRow(step, schedule.seconds(), rate, fmean(losses), held_out_loss, waiting))
            losses.clear()
        if not math.isfinite(loss) or (due and not trainer.is_finite()):
            raise RunError(
                f"The loss or the weights became NaN at step {step}. The last good checkpoint in {folder} is "
                "kept. Lower the learning rate in its run.json and add --resume."
            )
        if due:
            save_checkpoint(
                folder / CHECKPOINT_FILE, trainer, Position(step, reached, schedule.seconds(), (*log,))
            )
            write_csv(folder / LOG_FILE, [asdict(row) for row in log])
            saved = now
        return reached

    with closing(_batches(Sampler(training, plan, place, team.rank), step, team.device.is_gpu)) as batches:
        while fraction < 1:
            asked = time.monotonic()
            batch = next(batches)
            waiting += time.monotonic() - asked
            loss = team.mean(trainer.step(*batch, fraction))
            step += 1
            fraction = team.from_leader(lambda: after_step(loss))  # noqa: B023 (called at once)
            progress.part(0, 1, f"Training, step {step}, loss {loss:.2f}").update(fraction)
    return Position(step, fraction, schedule.seconds(), tuple(log))


def _batches(sampler: Sampler, first_step: int, ahead: bool) -> Generator[tuple[Tensor, Tensor], None, None]:
    """On a CPU, threads that work `ahead` would only take cores from the network."""
    steps = count(first_step)
    if not ahead:
        yield from map(sampler.batch, steps)
    with ThreadPoolExecutor(_GPU_LOADERS) as loaders:
        queue = deque(loaders.submit(sampler.batch, next(steps)) for _ in range(_GPU_LOADERS))
        for step in steps:
            queue.append(loaders.submit(sampler.batch, step))
            yield queue.popleft().result()

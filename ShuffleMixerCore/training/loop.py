"""The training loop: steps, the log and checkpoints, until the schedule ends."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import fmean

from torch import nn

from ShuffleMixerCore.runtime.device import tuned_convolutions
from ShuffleMixerCore.runtime.errors import InputError, RunError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.runtime.tables import write_csv
from ShuffleMixerCore.training.checkpoint import load_checkpoint, save_checkpoint
from ShuffleMixerCore.training.data.cached_case import CachedCase
from ShuffleMixerCore.training.distributed import DistributedContext
from ShuffleMixerCore.training.learning import Learning
from ShuffleMixerCore.training.optimizer import learning_rate
from ShuffleMixerCore.training.planning.plan import NO_AUGMENTATION, Plan
from ShuffleMixerCore.training.run_files import CHECKPOINT_FILE, LOG_FILE
from ShuffleMixerCore.training.sampling import Sampler
from ShuffleMixerCore.training.schedule import LogRow, Position, Schedule
from ShuffleMixerCore.training.trainer import Trainer

CHECKPOINT_SECONDS = 20.0
_LOG_ROWS = 100
_VALIDATIONS = 20
_VALIDATION_BATCHES = 4
_SETTLING_BATCHES = 60


class Loop:
    """Trains `network` in place, going on from the checkpoint in `folder` if there is one."""

    def __init__(
        self,
        network: nn.Module,
        learning: Learning,
        plan: Plan,
        schedule: Schedule,
        folder: Path,
        context: DistributedContext,
    ) -> None:
        self._plan, self._schedule, self._folder, self._context = plan, schedule, folder, context
        self._learning = learning
        self._trainer = Trainer(network, learning.loss(plan), plan.optimization, context.device)
        position = load_checkpoint(folder / CHECKPOINT_FILE, self._trainer)
        schedule.earlier_seconds = position.seconds
        self._step, self._fraction, self._log = position.step, position.fraction, list(position.log)
        self._waiting = self._log[-1].waiting_seconds if self._log else 0.0
        self._losses: list[float] = []
        self._saved = self._stepped = time.monotonic()

    def fit(
        self, training: Sequence[CachedCase], validation: Sequence[CachedCase], progress: Progress
    ) -> Position:
        context, trainer = self._context, self._trainer
        sampler = self._learning.sampler(training, self._plan, context.device.torch_device, context.rank)
        held_out = self._learning.sampler(
            validation, replace(self._plan, augmentation=NO_AUGMENTATION), context.device.torch_device
        )
        progress.part(0, 0, "Training").update(0)  # so that the time left ignores the steps before a resume
        with closing(sampler.batches_from(self._step)) as batches, tuned_convolutions():
            while self._fraction < 1:
                asked = time.monotonic()
                batch = next(batches)
                self._waiting += time.monotonic() - asked
                loss = context.mean(trainer.step(*batch, self._fraction))
                self._losses.append(loss)
                self._step += 1
                before, self._fraction = self._fraction, context.from_rank_zero(self._advance)
                if trainer.freezes_norms(self._fraction) and not trainer.freezes_norms(before):
                    steps = range(max(self._step - _SETTLING_BATCHES, 0), self._step)
                    trainer.settle_norms(sampler.batch(step)[0] for step in steps)
                context.from_rank_zero(partial(self._record, before, held_out, progress))
                progress.part(0, 1, f"Training, step {self._step}, loss {loss:.2f}").update(self._fraction)
        return self._position()

    def _position(self) -> Position:
        return Position(self._step, self._fraction, self._schedule.seconds(), tuple(self._log))

    def _advance(self) -> float:
        before, self._stepped = self._stepped, time.monotonic()
        return self._schedule.advance(self._step, self._fraction, self._stepped - before)

    def _record(self, before: float, held_out: Sampler, progress: Progress) -> None:
        """Add a row to the log and save a checkpoint, whenever they are due."""

        def completes_one_of(parts: int) -> bool:
            return int(self._fraction * parts) > int(before * parts)

        saves = self._fraction >= 1 or time.monotonic() - self._saved >= CHECKPOINT_SECONDS
        if not math.isfinite(self._losses[-1]) or (saves and not self._trainer.is_finite()):
            raise RunError(
                f"The loss or the weights became NaN at step {self._step}. The last good checkpoint in "
                f"{self._folder} is kept. Lower the learning rate in its run.json and add --resume."
            )
        held_out_loss = None
        if held_out.cases and completes_one_of(_VALIDATIONS):
            held_out_loss = fmean(
                self._trainer.loss_on(*held_out.batch(n)) for n in range(_VALIDATION_BATCHES)
            )
        if saves or held_out_loss is not None or completes_one_of(_LOG_ROWS):
            rate, seconds = learning_rate(self._plan.optimization, before), self._schedule.seconds()
            self._log.append(
                LogRow(self._step, seconds, rate, fmean(self._losses), held_out_loss, self._waiting)
            )
            self._losses.clear()
        if saves:
            save_checkpoint(self._folder / CHECKPOINT_FILE, self._trainer, self._position())
            try:
                write_csv(self._folder / LOG_FILE, [asdict(row) for row in self._log])
            except InputError:  # on Windows, a file that is open in a spreadsheet cannot be replaced
                progress.warn(f"Cannot update {LOG_FILE}. Close it elsewhere, and it will catch up.")
            self._saved = time.monotonic()

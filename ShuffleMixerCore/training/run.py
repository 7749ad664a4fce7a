"""A whole training run: set up, fit, save the model and score it."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from ShuffleMixerCore.models.card import CARD_FILE, read_card, write_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import Model, load_model, save_model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import check_writable, same_file
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.training.curves import write_curves
from ShuffleMixerCore.training.data.cached_case import CachedCase, remove_cache
from ShuffleMixerCore.training.distributed import DistributedContext
from ShuffleMixerCore.training.initial import initial_network
from ShuffleMixerCore.training.loop import Loop
from ShuffleMixerCore.training.request import Request, new_run
from ShuffleMixerCore.training.resuming import check_resumed, resumed_run
from ShuffleMixerCore.training.run_files import (
    CACHE_FOLDER,
    CHECKPOINT_FILE,
    CURVES_FILE,
    LOG_FILE,
    PAIRS_FILE,
    RUN_FILE,
    VALIDATION_FOLDER,
)
from ShuffleMixerCore.training.run_folder import Run, check_outside_runs, check_unused, locked_run, write_run
from ShuffleMixerCore.training.schedule import Position, Schedule
from ShuffleMixerCore.training.score_folder import check_score_folder, score_paths
from ShuffleMixerCore.training.segmentation.distillation import DistillingLearning
from ShuffleMixerCore.training.segmentation.task import SegmentationTask
from ShuffleMixerCore.training.side_by_side import SideBySide, write_side_by_side
from ShuffleMixerCore.training.task import Scores, Task
from ShuffleMixerCore.training.tasks import find_task

_TRAINING_COST = 1.9  # training on a patch takes this many times as long as inference on it
_DISTILLING_COST = 6.0  # the same, with the starting model's pass and its loss
_FEW_STEPS = 20


@dataclass(frozen=True)
class Outcome:
    position: Position
    scores: Scores | None
    side_by_side: SideBySide | None


@dataclass(frozen=True)
class _Setup:
    run: Run
    task: Task
    training: list[CachedCase]
    validation: list[CachedCase]


def train(
    request: Request,
    context: DistributedContext,
    started: float,
    progress: Progress,
    on_plan: Callable[[Run], None],
) -> Outcome | None:
    """Only rank zero reports and gets an outcome. `started` is when the clock of `--minutes` began."""
    progress, folder = progress if context.is_rank_zero else SILENT, request.output
    with ExitStack() as claim:
        setup = context.from_rank_zero(lambda: _set_up(request, context.device, claim, progress, on_plan))
        if setup is None:
            return None
        run = setup.run
        context.from_rank_zero(lambda: _check_time_left(run, folder, time.monotonic() - started, progress))
        network, learning = _starting_network(run, setup.task, folder), setup.task.learning
        if start := _distilled_model(run):
            learning = DistillingLearning(start, run.plan, context.device)
            if not (folder / CHECKPOINT_FILE).exists():
                learning.start_new_outputs(network, setup.training, run.plan)
        cost = _DISTILLING_COST if start else _TRAINING_COST
        scoring_steps = run.scoring_patches / cost / run.plan.optimization.batch
        schedule = Schedule(run.budget, started, run.scoring_seconds, scoring_steps)
        position = Loop(network, learning, run.plan, schedule, folder, context).fit(
            setup.training, setup.validation, progress
        )
        if not context.is_rank_zero:
            return None
        if run.budget.minutes and position.step < _FEW_STEPS:
            progress.warn(
                f"The run had time for only {position.step} step{'s' * (position.step > 1)}, and learned "
                "little. Train again with more minutes."
            )
        save_model(Model(run.plan.model, network), folder)
        write_curves(position.log, folder / CURVES_FILE)
        compared = None
        if start and run.validation and isinstance(setup.task, SegmentationTask):
            comparing = progress.part(0, 1, "Comparing with the starting model")
            compared = setup.task.side_by_side(
                start, load_model(folder), run.validation, context.device, comparing
            )
            write_side_by_side(compared, folder)
        scores = _score(setup, context.device, folder, progress.part(0, 1, "Scoring"))
        # The cache holds copies of the scans, and the folder is now a model that may be passed on.
        remove_cache(folder / CACHE_FOLDER)
        return Outcome(position, scores, compared)


def _set_up(
    request: Request, device: Device, claim: ExitStack, progress: Progress, on_plan: Callable[[Run], None]
) -> _Setup | None:
    """None when the run has finished already."""
    folder = request.output
    # A run killed before it recorded anything resumes from its start.
    resumes = request.resume and (folder / RUN_FILE).exists()
    if not resumes:
        check_unused(folder)
        check_outside_runs(folder)
        check_writable(folder / RUN_FILE)
    task, checking = find_task(request.data, request.keep_labels), progress.part(0, 1, "Checking the cases")
    # A new folder is made only once the data has passed its checks.
    if existed := folder.exists():
        claim.enter_context(locked_run(folder))
    if resumes:
        run = resumed_run(request, task, progress)
        if (folder / CARD_FILE).exists() and (read_card(folder).provenance.scored_on or not run.validation):
            progress.warn(f"The run in {folder} has finished already, and stays as it is.")
            return None
        _check_outputs(run, task, folder)
        check_resumed(run, task, folder, device, checking)
    else:
        run = new_run(request, task, device, checking)
        _check_outputs(run, task, folder)
        if not existed:
            claim.enter_context(locked_run(folder))
        check_unused(folder)
        write_run(run, folder)
    on_plan(run)
    if not run.validation:
        progress.warn("There is no validation case, so the model will not be scored.")
    preparing = progress.part(0, 1, "Preparing the cases")
    cached = task.cached(
        run.plan.model, run.training + run.validation, folder / CACHE_FOLDER, device, preparing
    )
    return _Setup(run, task, cached[: len(run.training)], cached[len(run.training) :])


def _check_outputs(run: Run, task: Task, folder: Path) -> None:
    """Only tables can share a name with what a run writes: scans and label maps have other endings."""
    paths = [
        folder / LOG_FILE,
        folder / PAIRS_FILE,
        *score_paths(folder / VALIDATION_FOLDER, run.plan.model, task),
    ]
    if (folder / VALIDATION_FOLDER).is_symlink():
        check_score_folder(folder / VALIDATION_FOLDER, run.plan.model, task)
    for path in paths:
        check_writable(path, may_be_open=path.name == LOG_FILE)  # the log catches up once it is closed
        if any(same_file(path, source) for source in task.sources):
            raise InputError(f"The run would replace its own data, {path}. Move that out of {folder}.")


def _check_time_left(run: Run, folder: Path, seconds_gone: float, progress: Progress) -> None:
    if run.budget.minutes is None or (folder / CHECKPOINT_FILE).exists():
        return
    share = seconds_gone / (60 * run.budget.minutes)
    spent = f"Checking and preparing the data took {share:.0%} of {run.budget}"
    if share > 0.8 and seconds_gone > 60:  # a short trial run is not refused
        raise InputError(f"{spent}. Start again with more minutes; the prepared cases in {folder} are kept.")
    if share > 0.5:
        progress.warn(f"{spent}, so the model gets little training.")


def _distilled_model(run: Run) -> Model | None:
    if not run.plan.optimization.distillation:
        return None
    try:
        return load_model(find_model(run.start_from or ""))
    except InputError as error:
        raise InputError(
            f"The run keeps the labels of {run.start_from}, and needs it until it ends. {error}"
        ) from error


def _starting_network(run: Run, task: Task, folder: Path) -> nn.Module:
    begun = (folder / CHECKPOINT_FILE).exists()
    source = load_model(find_model(run.start_from)) if run.start_from and not begun else None
    try:
        return initial_network(run.plan.model, task.learning, run.plan.optimization.seed, source)
    except ValueError as error:
        raise InputError(
            f"In {folder / RUN_FILE}, {error}. Restore it, or train into a new folder."
        ) from error


def _score(setup: _Setup, device: Device, folder: Path, progress: Progress) -> Scores | None:
    """Score the weights as they were saved, in 16 bits, and put the result on the card."""
    count = len(setup.run.validation)
    if not count:
        return None
    model, split = load_model(folder), f"{count} validation case{'s' * (count > 1)}"
    scores = setup.task.score(
        model, setup.run.validation, split, device, folder / VALIDATION_FOLDER, progress
    )
    provenance = replace(
        model.card.provenance,
        scored_on=scores.scored_on,
        dice=_rounded(scores.dice),
        dice_without={channel: _rounded(dice) for channel, dice in scores.dice_without.items()},
    )
    write_card(replace(read_card(folder), provenance=provenance), folder)
    return scores


def _rounded(dice: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 4) for name, value in dice.items()}

"""Resuming a recorded run, whose options, plan and data may all have changed since."""

from pathlib import Path

from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.training.planning.capacity import check_capacity
from ShuffleMixerCore.training.planning.recipe import apply_recipe
from ShuffleMixerCore.training.request import Request, absolute_model_name
from ShuffleMixerCore.training.run_files import CACHE_FOLDER, RUN_FILE
from ShuffleMixerCore.training.run_folder import Run, read_run
from ShuffleMixerCore.training.task import Draft, Task


def resumed_run(request: Request, task: Task, progress: Progress) -> Run:
    """The recorded run, provided that the options and the names of the cases are still its own."""
    run, path = read_run(request.output), request.output / RUN_FILE
    task.check_model(run.plan.model)
    options = {
        "--minutes and --steps": (request.budget, run.budget),
        "--network": (request.network, run.plan.model.network.architecture),
        "--from": (absolute_model_name(request.start_from), run.start_from),
    }
    for option, (given, recorded) in options.items():
        if given not in (None, recorded):
            raise InputError(
                f"The run in {request.output} has {recorded or 'no model to start from'}, not {given}. "
                f"Leave out {option}, or start a new run --from this one."
            )
    if request.keep_labels and not run.plan.optimization.distillation:
        raise InputError(f"The run in {request.output} began without --keep-labels. Leave that out.")
    if request.recipe and apply_recipe(run.plan, request.recipe) != run.plan:
        progress.warn(f"{request.recipe} differs from the plan in {path}, which the run keeps.")
    sources = " and ".join(map(str, task.sources))
    recorded_names = {*run.training, *run.validation}
    names = {name for name, split in task.splits.items() if split != "test"}
    if missing := recorded_names - names:
        raise InputError(
            f"{sources} lacks {len(missing)} of the cases in {path}, such as {min(missing)}. "
            "Give the data that the run began with."
        )
    if request.label_names() != run.label_names and any((*request.label_names(), *run.label_names)):
        raise InputError(
            f"The run in {request.output} began with other --labels, which are the label_names in {path}. "
            "Give the same again, each after its --data."
        )
    if added := names - recorded_names:
        progress.warn(f"{len(added)} cases of {sources} are new since the run began or were left out of it.")
    return run


def check_resumed(run: Run, task: Task, folder: Path, device: Device, progress: Progress) -> None:
    """The checks of a new run. The cases are read again unless all are cached from unchanged files."""
    try:
        check_capacity(run.plan, device, progress)
    except ValueError as error:
        raise InputError(f"In {folder / RUN_FILE}, {error}. Correct it.") from error
    if twice := set(run.training) & set(run.validation):
        raise InputError(f"{folder / RUN_FILE} has the case {min(twice)} in both splits. Correct it.")
    if not run.training:
        raise InputError(f"{folder / RUN_FILE} has no training case. Restore it, or train into a new folder.")
    if not _is_cached(run, task, folder):
        draft = Draft(run.plan, run.training, run.validation)
        task.check_cases(draft, progress)
        task.approve(draft, progress)
        _compare_scans(run, task, progress)
    _warn_of_the_split(run, task, progress)


def _is_cached(run: Run, task: Task, folder: Path) -> bool:
    try:
        return task.is_cached(run.plan.model, run.training + run.validation, folder / CACHE_FOLDER)
    except InputError:  # a missing file, which the checks then list with all other faults
        return False


def _compare_scans(run: Run, task: Task, progress: Progress) -> None:
    now = task.digests
    changed = [name for name, digest in run.digests.items() if now.get(name, digest) != digest]
    trained = {run.digests.get(name): name for name in run.training}
    for name in changed:
        if name in run.validation and now[name] in trained:
            raise InputError(
                f"The validation case {name} of {task.source} now has the scan that the run trained on as "
                f"{trained[now[name]]}. Give the data that the run began with, or start a new run."
            )
    if changed:
        progress.warn(
            f"The scans of {len(changed)} cases, such as {changed[0]}, are not those that the run began "
            "with. It keeps the plan that it made from the earlier ones."
        )


def _warn_of_the_split(run: Run, task: Task, progress: Progress) -> None:
    """The recorded split stays, since the weights have seen its training cases."""
    patients, splits = task.patients, task.splits
    trained = {patients[name] for name in run.training}
    if shared := [name for name in run.validation if patients[name] in trained]:
        progress.warn(
            f"{len(shared)} validation cases of this run, such as {shared[0]}, are of patients that it "
            "trains on, which flatters its scores. A new run splits by patient."
        )
    if moved := [name for name in run.training if splits[name] == "validation"]:
        progress.warn(
            f"{task.source} now holds out {len(moved)} cases that this run trains on, such as {moved[0]}. "
            "The run keeps its own split."
        )

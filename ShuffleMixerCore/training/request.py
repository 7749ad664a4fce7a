"""From what the user asked for to a recorded run: a new one, or the one to go on with."""

from dataclasses import dataclass, replace
from pathlib import Path

from ShuffleMixerCore.models.library import builtin_names, find_model
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.training.datasets.naming import match_labels
from ShuffleMixerCore.training.initial import initial_network
from ShuffleMixerCore.training.recipe import apply_recipe
from ShuffleMixerCore.training.run_folder import RUN_FILE, Run, read_run
from ShuffleMixerCore.training.schedule import Budget
from ShuffleMixerCore.training.task import Task

DEFAULT_BUDGET = Budget(minutes=60)
_REPORT_SECONDS = 6.0  # for the pictures and the tables


@dataclass(frozen=True)
class Request:
    """The options of `train`. None stands for an option that was not given."""

    data: Path
    output: Path
    budget: Budget | None = None
    network: str | None = None
    recipe: Path | None = None
    start_from: str | None = None
    resume: bool = False


def new_run(request: Request, task: Task, device: Device, progress: Progress) -> Run:
    """Check every case and make the plan. Writes nothing."""
    source = load_model(find_model(request.start_from)) if request.start_from else None
    if source:
        task.check_model(source.card)
    draft = task.draft(request.network or "shuffle-mixer", source.card if source else None, device, progress)
    name = request.output.resolve().name
    plan = replace(draft.plan, model=replace(draft.plan.model, name=name, title=name))
    if request.recipe:
        plan = apply_recipe(plan, request.recipe)
        task.check_model(plan.model)
    origin = request.recipe or request.start_from or request.data
    if request.network not in (None, architecture := plan.model.network.architecture):
        raise InputError(
            f"{origin} has the network {architecture}, not {request.network}. Leave out --network."
        )
    try:
        initial_network(plan.model, plan.optimization.seed, source)
    except ValueError as error:
        raise InputError(f"With {origin}, {error}. Correct the recipe.") from error
    scoring_seconds, scoring_windows = task.approve(replace(draft, plan=plan), progress)
    if source and not match_labels(plan.model.labels, source.card.labels):
        progress.warn(f"No label is named like one of {source.card.name}, so the last layer starts afresh.")
    budget, card = request.budget or DEFAULT_BUDGET, plan.model
    provenance = replace(
        card.provenance, command=_command(request, budget), dice={}, dice_without={}, scored_on=""
    )
    return Run(
        budget=budget,
        start_from=_lasting_name(request.start_from),
        plan=replace(plan, model=replace(card, provenance=provenance)),
        training=draft.training,
        validation=draft.validation,
        scoring_seconds=_REPORT_SECONDS + scoring_seconds,
        scoring_windows=scoring_windows,
    )


def resumed_run(request: Request, task: Task, progress: Progress) -> Run:
    """The recorded run, provided that the options and the data are still its own."""
    run, path = read_run(request.output), request.output / RUN_FILE
    task.check_model(run.plan.model)
    options = {
        "--minutes and --steps": (request.budget, run.budget),
        "--network": (request.network, run.plan.model.network.architecture),
        "--from": (_lasting_name(request.start_from), run.start_from),
    }
    for option, (given, recorded) in options.items():
        if given not in (None, recorded):
            raise InputError(
                f"The run in {request.output} has {recorded or 'no model to start from'}, not {given}. "
                f"Leave out {option}, or start a new run --from this one."
            )
    if request.recipe and apply_recipe(run.plan, request.recipe) != run.plan:
        progress.warn(f"{request.recipe} differs from the plan in {path}, which the run keeps.")
    recorded_names = {*run.training, *run.validation}
    names = {name for name, split in task.splits.items() if split != "test"}
    if missing := recorded_names - names:
        raise InputError(
            f"{request.data} lacks {len(missing)} of the cases in {path}, such as {min(missing)}. "
            "Give the data that the run began with."
        )
    if added := names - recorded_names:
        progress.warn(
            f"{len(added)} cases of {request.data} are new since the run began or were left out of it."
        )
    return run


def _lasting_name(model: str | None) -> str | None:
    return model if model is None or model in builtin_names() else str(Path(model).expanduser().resolve())


def _command(request: Request, budget: Budget) -> str:
    """For the card, so without folders: their names may be patients' or the user's."""
    options = {
        "--network": request.network,
        "--recipe": request.recipe and request.recipe.name,
        "--from": request.start_from and Path(request.start_from).name,
    }
    given = [f"{option} {value}" for option, value in options.items() if value]
    return " ".join(["shufflemixer train --data DATA --output DIR", *given, str(budget)])

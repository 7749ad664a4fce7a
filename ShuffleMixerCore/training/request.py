"""From what the user asked for to a new recorded run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ShuffleMixerCore.models.card import ModelCard, read_card
from ShuffleMixerCore.models.inference import Inference, cube
from ShuffleMixerCore.models.library import builtin_names, find_model
from ShuffleMixerCore.models.stage_models import stage_folders
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.training.data.dataset import Listing
from ShuffleMixerCore.training.data.joining import without_labels_for_regions
from ShuffleMixerCore.training.initial import initial_network
from ShuffleMixerCore.training.planning.automatic import planned_network
from ShuffleMixerCore.training.planning.capacity import check_capacity, check_limits
from ShuffleMixerCore.training.planning.fine_tuning import warn_of_changes
from ShuffleMixerCore.training.planning.patches import with_cubic_patches
from ShuffleMixerCore.training.planning.plan import Optimization, Plan
from ShuffleMixerCore.training.planning.recipe import apply_recipe, apply_sizes, sets_geometry
from ShuffleMixerCore.training.run_folder import Run
from ShuffleMixerCore.training.schedule import Budget
from ShuffleMixerCore.training.task import Task

DEFAULT_BUDGET = Budget(minutes=60)
_DEFAULT_NETWORK = "shuffle-mixer"
_STAND_IN = Inference(patch_size=cube(128))  # no plan has a larger patch
_REPORT_SECONDS = 6.0  # for the pictures and the tables


@dataclass(frozen=True)
class Request:
    """The options of `train`. None stands for an option that was not given."""

    data: Path | Sequence[Listing]
    output: Path
    budget: Budget | None = None
    network: str | None = None
    recipe: Path | None = None
    start_from: str | None = None
    resume: bool = False
    keep_labels: bool = False

    def label_names(self) -> tuple[dict[str, str], ...]:
        """What `--labels` says for each data set, as `run.json` holds it."""
        listings = [Listing(self.data)] if isinstance(self.data, Path) else self.data
        return tuple({str(value): name for value, name in (each.names or {}).items()} for each in listings)


def new_run(request: Request, task: Task, device: Device, progress: Progress) -> Run:
    """Check every case and make the plan. Writes nothing."""
    source = load_model(find_model(request.start_from)) if request.start_from else None
    if source:
        task.check_model(source.card)
    elif request.keep_labels:
        raise InputError("--keep-labels keeps those of the model to start from. Name that with --from.")
    _check_options(request, source.card if source else None, device)
    draft = task.draft(request.network or _DEFAULT_NETWORK, source.card if source else None, device, progress)
    name = request.output.resolve().name
    plan = replace(draft.plan, model=replace(draft.plan.model, name=name, title=name))
    if request.recipe:
        if source is None and sets_geometry(request.recipe):
            plan = replace(plan, model=with_cubic_patches(plan.model))
        plan = apply_recipe(plan, request.recipe)
        plan = replace(plan, model=without_labels_for_regions(plan.model))
        stage_folders(plan.model)
        task.check_model(plan.model)
    origin = request.recipe or request.start_from or task.source
    if plan.optimization.distillation and not request.keep_labels:
        raise InputError(f"With {origin}, the run has a distillation. Add --from and --keep-labels.")
    if plan.model.inference.nested:
        raise InputError(
            f"With {origin}, the outputs are 'nested', which training does not offer. Use 'regions'."
        )
    try:
        check_capacity(plan, device, progress)
        initial_network(plan.model, task.learning, plan.optimization.seed, source)
    except ValueError as error:
        raise InputError(f"With {origin}, {error}. Correct the recipe.") from error
    scoring_seconds, scoring_patches = task.approve(replace(draft, plan=plan), progress)
    if source:
        warn_of_changes(plan.model, source.card, progress)
    budget, card, digests = request.budget or DEFAULT_BUDGET, plan.model, task.digests
    provenance = replace(
        card.provenance,
        command=_command(request, len(task.sources), budget),
        dice={},
        dice_without={},
        scored_on="",
    )
    return Run(
        budget=budget,
        start_from=absolute_model_name(request.start_from),
        plan=replace(plan, model=replace(card, provenance=provenance)),
        label_names=request.label_names(),
        training=draft.training,
        validation=draft.validation,
        scoring_seconds=_REPORT_SECONDS + scoring_seconds,
        scoring_patches=scoring_patches,
        digests={name: digests[name] for name in (*draft.training, *draft.validation)},
    )


def _check_options(request: Request, source: ModelCard | None, device: Device) -> None:
    """Checks the options that do not depend on the data, on a placeholder plan, before any case is read."""
    network = source.network if source else planned_network(request.network or _DEFAULT_NETWORK, device)
    card = source or replace(read_card(find_model("abdomen")), network=network, inference=_STAND_IN)
    plan = Plan(replace(card, spares_a_channel=False, needs_one_of=()), Optimization(batch=1))
    if request.recipe:
        plan = apply_sizes(plan, request.recipe)
    architecture, origin = plan.model.network.architecture, request.recipe or request.start_from
    if request.network not in (None, architecture):
        raise InputError(
            f"{origin} has the network {architecture}, not {request.network}. Leave out --network."
        )
    try:
        check_limits(plan)
    except ValueError as error:
        raise InputError(f"With {origin}, {error}. Correct the recipe.") from error


def absolute_model_name(model: str | None) -> str | None:
    """A built-in model's name, or a model folder's absolute path, which holds from any working directory."""
    return model if model is None or model in builtin_names() else str(Path(model).expanduser().resolve())


def _command(request: Request, sets: int, budget: Budget) -> str:
    """The command as the card records it: without folders, whose names may identify a patient or the user."""
    options = {
        "--network": request.network,
        "--recipe": request.recipe and request.recipe.name,
        "--from": request.start_from and Path(request.start_from).name,
    }
    given = [f"{option} {value}" for option, value in options.items() if value]
    given += ["--keep-labels"] * request.keep_labels
    return " ".join(["shufflemixer train", *["--data DATA"] * sets, "--output DIR", *given, str(budget)])

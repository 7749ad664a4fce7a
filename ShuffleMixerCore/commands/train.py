"""`train`: from labeled cases to a model folder."""

from argparse import Namespace

from tqdm import tqdm

from ShuffleMixerCore.commands.evaluate import print_scores
from ShuffleMixerCore.commands.terminal import terminal_progress
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.networks.config import describe_axes
from ShuffleMixerCore.runtime.device import is_out_of_gpu_memory
from ShuffleMixerCore.runtime.errors import RunError
from ShuffleMixerCore.training.distributed import DistributedContext, distributed_context
from ShuffleMixerCore.training.request import Request
from ShuffleMixerCore.training.run import train
from ShuffleMixerCore.training.run_files import RUN_FILE
from ShuffleMixerCore.training.run_folder import Run
from ShuffleMixerCore.training.schedule import Budget
from ShuffleMixerCore.training.side_by_side import HEADINGS


def run(options: Namespace) -> None:
    budget = Budget(options.minutes, options.steps) if options.minutes or options.steps else None
    request = Request(
        options.data,
        options.output,
        budget,
        options.network,
        options.recipe,
        options.start_from,
        options.resume,
        options.keep_labels,
    )
    with distributed_context(options.device) as context, terminal_progress() as progress:
        try:
            outcome = train(
                request, context, options.started, progress, lambda run: _print_plan(run, context)
            )
        except RuntimeError as error:
            on_cpu = "DefaultCPUAllocator" in str(error)
            if not on_cpu and not is_out_of_gpu_memory(error):
                raise
            raise RunError(
                f"The {'computer' if on_cpu else 'GPU'} ran out of memory. Lower the batch in "
                f"{options.output / RUN_FILE} and add --resume, or "
                "start anew with a recipe that has a smaller patch size."
            ) from error
    if outcome is None:
        return
    last = outcome.position.log[-1]
    print(
        f"Trained {last.step} steps in {last.seconds / 60:.1f} min, "
        f"{last.waiting_seconds:.0f} s of it waiting for data."
    )
    if outcome.scores:
        print_scores(outcome.scores, read_card(options.output))
    if compared := outcome.side_by_side:
        width = max(len(row.name) for row in compared.rows) + len(HEADINGS[0])
        print("Dice of the old and the new model:")
        for name, *cells in (HEADINGS, *(row.cells() for row in compared.rows)):
            print(f"{name:{width}}", *(f"{cell:>11}" for cell in cells))
        print(*compared.remarks(), sep="\n")
    print(f"The model is ready: --model {options.output}")


def _print_plan(run: Run, context: DistributedContext) -> None:
    card, settings = run.plan.model, run.plan.optimization
    intensity_window, patch_size = card.normalization.intensity_window(), describe_axes(card.patch_size)
    entries = {
        "Device": context.device.describe() + (f"; {context.size} processes" if context.size > 1 else ""),
        "Cases": f"{len(run.training)} for training, {len(run.validation)} for validation",
        "Channels": ", ".join(channel.name for channel in card.channels),
        "Labels": ", ".join(f"{label.value} {label.name}" for label in card.labels),
        "Spacing": " x ".join(f"{length:g}" for length in card.spacing_mm) + " mm",
        "Intensities": f"clipped to {intensity_window[0]:g}..{intensity_window[1]:g}"
        if intensity_window
        else f"scaled by the {card.normalization.method} of the non-zero voxels",
        "Network": f"{card.network.architecture}, patch size {patch_size}, batch {settings.batch}",
        "Optimizer": f"{settings.optimizer} at {settings.learning_rate:g}, {run.budget}",
    }
    with tqdm.external_write_mode():
        print(*(f"{heading + ':':13}{text}" for heading, text in entries.items()), sep="\n", flush=True)

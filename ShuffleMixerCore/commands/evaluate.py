"""`evaluate`: the papers' metrics for a model on labeled cases."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.commands.terminal import terminal_progress
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.files import check_writable
from ShuffleMixerCore.training.binding import bind
from ShuffleMixerCore.training.datasets.dataset import Case, Dataset
from ShuffleMixerCore.training.datasets.discovery import find_dataset
from ShuffleMixerCore.training.evaluation import METRICS, REPORT_FILE, Evaluation, evaluate
from ShuffleMixerCore.training.run_folder import RUN_FILE, read_run
from ShuffleMixerCore.training.survey import survey


def run(options: Namespace) -> None:
    folder, dataset = find_model(options.model), find_dataset(options.data)
    check_writable(options.output / REPORT_FILE)
    model, device = load_model(folder), choose_device(options.device)
    cases, split = _cases_to_score(dataset, folder)
    with terminal_progress() as progress:
        survey(replace(dataset, cases=tuple(cases)), progress.part(0, 0.1, "Checking the cases"))
        binding, scoring = bind(dataset, model.card), progress.part(0.1, 1, "Scoring")
        evaluation = evaluate(model, binding, cases, split, device, options.output, scoring)
    print(f"Device: {device.describe()}\nCases: {split}")
    print_scores(evaluation)
    print(f"Wrote the tables and pictures to {options.output}.")


def _cases_to_score(dataset: Dataset, model_folder: Path) -> tuple[list[Case], str]:
    """The cases, and in words which they are."""
    if held_out := [case for case in dataset.cases if case.split == "validation"]:
        return held_out, f"the data's validation cases ({len(held_out)})"
    trained = set(read_run(model_folder).training) if (model_folder / RUN_FILE).exists() else set()
    unseen = [case for case in dataset.cases if case.name not in trained]
    if unseen and trained and trained <= {case.name for case in dataset.cases}:
        return unseen, f"the cases that the model was not trained on ({len(unseen)})"
    seen = len(dataset.cases) - len(unseen)
    caveat = (
        f"of which {seen} are named like its training cases"
        if seen
        else "whether or not the model has seen them"
    )
    return list(dataset.cases), f"all cases ({len(dataset.cases)}), {caveat}"


def print_scores(evaluation: Evaluation) -> None:
    rows = [*evaluation.targets.items(), ("mean", evaluation.mean)]
    width = max(len(name) for name, _ in rows)
    print(" " * width, *(f"{metric:>10}" for metric in METRICS))
    for name, means in rows:
        print(
            f"{name:{width}}",
            *(f"{'-' if value is None else f'{value:.3f}':>10}" for value in means.values()),
        )

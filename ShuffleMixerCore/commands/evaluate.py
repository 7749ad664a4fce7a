"""`evaluate`: the papers' metrics for a model on labeled cases."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.commands.terminal import terminal_progress
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.training.binding import bind
from ShuffleMixerCore.training.datasets.dataset import Case, Dataset
from ShuffleMixerCore.training.datasets.discovery import find_dataset
from ShuffleMixerCore.training.evaluation import METRICS, Evaluation, check_score_folder, evaluate
from ShuffleMixerCore.training.run_folder import RUN_FILE, read_run
from ShuffleMixerCore.training.suitability import for_scoring
from ShuffleMixerCore.training.survey import survey


def run(options: Namespace) -> None:
    folder, dataset = find_model(options.model), find_dataset(options.data)
    check_score_folder(options.output, dataset.source)
    model, device = load_model(folder), choose_device(options.device)
    cases, split = _cases_to_score(dataset, folder)
    with terminal_progress() as progress:
        facts = survey(replace(dataset, cases=tuple(cases)), progress.part(0, 0.1, "Checking the cases"))
        binding, scoring = (
            for_scoring(bind(dataset, model.card), facts, progress),
            progress.part(0.1, 1, "Scoring"),
        )
        evaluation = evaluate(model, binding, cases, split, device, options.output, scoring)
    print(f"Device: {device.describe()}\nCases: {split}")
    print_scores(evaluation)
    print(f"Wrote the tables and pictures to {options.output}.")


def _cases_to_score(dataset: Dataset, model_folder: Path) -> tuple[list[Case], str]:
    """The cases, and in words which they are."""
    trained = set(read_run(model_folder).training) if (model_folder / RUN_FILE).exists() else set()
    is_its_data = trained and trained <= {case.name for case in dataset.cases}
    choices = {
        "the data's test cases": [case for case in dataset.cases if case.split == "test"],
        "the data's validation cases": [case for case in dataset.cases if case.split == "validation"],
        "the cases left out of training": [c for c in dataset.cases if is_its_data and c.name not in trained],
        "all cases, seen in training or not": list(dataset.cases),
    }
    which, cases = next(((which, cases) for which, cases in choices.items() if cases), ("", []))
    seen = sum(case.name in trained for case in cases)
    return cases, f"{which} ({len(cases)})" + (f", {seen} of them named like a training case" if seen else "")


def print_scores(evaluation: Evaluation) -> None:
    rows = [*evaluation.targets.items(), ("mean", evaluation.mean)]
    width = max(len(name) for name, _ in rows)
    print(" " * width, *(f"{metric:>10}" for metric in METRICS))
    for name, means in rows:
        print(
            f"{name:{width}}",
            *(f"{'-' if value is None else f'{value:.3f}':>10}" for value in means.values()),
        )

"""`evaluate`: the papers' metrics for a model on labeled cases."""

from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path

from ShuffleMixerCore.commands.terminal import terminal_progress
from ShuffleMixerCore.models.card import ModelCard, listed_dice, read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.training.data.dataset import Split
from ShuffleMixerCore.training.run_files import RUN_FILE
from ShuffleMixerCore.training.run_folder import read_run
from ShuffleMixerCore.training.score_folder import check_score_folder
from ShuffleMixerCore.training.task import Scores, Task
from ShuffleMixerCore.training.tasks import find_task


def run(options: Namespace) -> None:
    folder, task = find_model(options.model), find_task(options.data)
    check_score_folder(options.output, read_card(folder), task)
    model, device = load_model(folder), choose_device(options.device)
    task.check_model(model.card)
    names, split = _cases_to_score(task, folder)
    with terminal_progress() as progress:
        scores = task.score(model, names, split, device, options.output, progress.part(0, 1, "Scoring"))
    print(f"Device: {device.describe()}\nCases: {split}")
    print_scores(scores, model.card)
    print(f"Wrote the tables and pictures to {options.output}.")


def _cases_to_score(task: Task, model_folder: Path) -> tuple[list[str], str]:
    """The names of the cases to score, and a description of which they are."""
    run = read_run(model_folder) if (model_folder / RUN_FILE).exists() else None
    trained = _by_set(run.training, len(run.label_names) > 1) if run else {}
    names, descriptions = [], []
    for prefix, own in _by_set(task.splits, len(task.sources) > 1).items():
        splits = {name: task.splits[prefix + name] for name in own}
        known = max(map(set, trained.values()), key=lambda each: len(each.intersection(own)), default=set())
        chosen, description = _cases_of_set(splits, known)
        names += [prefix + name for name in chosen]
        descriptions.append(f"{prefix[:-1]}: {description}" if prefix else description)
    return names, "; ".join(descriptions)


def _by_set(names: Iterable[str], are_several: bool) -> dict[str, list[str]]:
    """Where there are several sets, a case is named `set/case`. The keys end in the slash."""
    groups: dict[str, list[str]] = {} if are_several else {"": []}
    for name in names:
        prefix = name[: name.index("/") + 1] if are_several else ""
        groups.setdefault(prefix, []).append(name.removeprefix(prefix))
    return groups


def _cases_of_set(splits: Mapping[str, Split | None], trained: set[str]) -> tuple[list[str], str]:
    is_training_data = trained and trained <= splits.keys()
    choices = {
        "the data's test cases": [name for name in splits if splits[name] == "test"],
        "the data's validation cases": [name for name in splits if splits[name] == "validation"],
        "the cases left out of training": [
            name for name in splits if is_training_data and name not in trained
        ],
        "all cases, seen in training or not": list(splits),
    }
    which, names = next(((which, names) for which, names in choices.items() if names), ("", []))
    seen = len(trained.intersection(names))
    return names, f"{which} ({len(names)})" + (f", {seen} of them named like a training case" if seen else "")


def print_scores(scores: Scores, card: ModelCard) -> None:
    width = max(map(len, scores.rows))
    print(" " * width, *(f"{metric:>10}" for metric in next(iter(scores.rows.values()))))
    for name, means in scores.rows.items():
        print(
            f"{name:{width}}",
            *(f"{'-' if value is None else f'{value:.3f}':>10}" for value in means.values()),
        )
    for channel, dice in scores.dice_without.items():
        print(f"Dice without {channel}: {listed_dice(dice)}")
    if card.growth:
        print(f"doc is the Dice of the new regions. The model is {card.growth.caveat()}.")

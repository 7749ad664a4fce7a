"""Keeping scores from replacing a run's files, or a user's own."""

from pathlib import Path

from ShuffleMixerCore.evaluation.score_files import REPORT_FILE, without_folder
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import check_writable, same_file
from ShuffleMixerCore.runtime.records import read_json
from ShuffleMixerCore.training.run_files import PAIRS_FILE
from ShuffleMixerCore.training.run_folder import check_outside_runs, holds_run
from ShuffleMixerCore.training.task import Task


def score_paths(folder: Path, card: ModelCard, task: Task) -> list[Path]:
    """Every file that scoring the model into `folder` may write or remove."""
    spared = [without_folder(folder, channel.name) for channel in card.channels if card.spares_a_channel]
    return [each / name for each in (folder, *spared) for name in task.score_files]


def check_score_folder(folder: Path, card: ModelCard, task: Task) -> None:
    """Earlier scores may be replaced, but not a run's, nor a user's own files of the same names."""
    check_outside_runs(folder)
    for path in score_paths(folder, card, task):
        check_writable(path)
        belongs_to_run = path.name == PAIRS_FILE and holds_run(folder)
        is_data = any(same_file(path, source) for source in task.sources)
        if belongs_to_run or (path.exists() and (is_data or not _holds_scores(path.parent))):
            raise InputError(f"The scores would replace {path}. Choose another folder for the output.")


def _holds_scores(folder: Path) -> bool:
    try:
        return {"model", "split", "empty_masks"} <= read_json(folder / REPORT_FILE, "").keys()
    except InputError:
        return False

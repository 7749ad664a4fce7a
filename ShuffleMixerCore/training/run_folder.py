"""A run's folder, and `run.json`: what the run was asked to do."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ShuffleMixerCore.models.migration import card_to_version_2, renamed
from ShuffleMixerCore.models.stages import ModelStage
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import explained_write_errors, same_file
from ShuffleMixerCore.runtime.locking import locked_folder
from ShuffleMixerCore.runtime.records import decode, read_json, write_json
from ShuffleMixerCore.training.planning.plan import Plan
from ShuffleMixerCore.training.run_files import (
    CACHE_FOLDER,
    CHECKPOINT_FILE,
    PAIRS_FILE,
    RUN_FILE,
    VALIDATION_FOLDER,
)
from ShuffleMixerCore.training.schedule import Budget

FORMAT_VERSION = 2
_LOCK_FILE = ".lock"
_HARMLESS_ENDINGS = (".log", ".out", ".txt")  # a job's own output, redirected into the folder
_REMEDY = "Restore it, or train into a new folder."


@dataclass(frozen=True, kw_only=True)
class Run:
    """`training` and `validation` hold case names. The `scoring_` entries reserve time for the end.

    `digests` has a hash of each case's scan, by which a resumed run notices replaced data. It may be empty.
    So may `label_names`, which has the names that `--labels` gave, for each data set.
    """

    format_version: int = FORMAT_VERSION
    budget: Budget
    start_from: str | None
    plan: Plan
    training: tuple[str, ...]
    validation: tuple[str, ...]
    scoring_seconds: float
    scoring_patches: int
    digests: dict[str, str] = field(default_factory=dict)
    label_names: tuple[dict[str, str], ...] = ()


def read_run(folder: Path) -> Run:
    path = folder / RUN_FILE
    data = read_json(path, _REMEDY)
    if data.get("format_version") not in (1, FORMAT_VERSION):
        raise InputError(
            f"{path} has format version {data.get('format_version')}, not 1 or {FORMAT_VERSION}. "
            "Update ShuffleMixer."
        )
    try:
        run = decode(Run, _to_version_2(data) if data["format_version"] == 1 else data)
        return _with_models(
            run, lambda model: str(folder.resolve() / model) if model.startswith("./") else model
        )
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {error}. {_REMEDY}") from error


def _to_version_2(run: dict[str, Any]) -> dict[str, Any]:
    run = renamed(run, "scoring_windows", "scoring_patches") | {"format_version": 2}
    if isinstance(plan := run.get("plan"), dict) and isinstance(plan.get("model"), dict):
        augmentation = renamed(plan.get("augmentation", {}), "shading", "bias_field")
        run["plan"] = plan | {"model": card_to_version_2(plan["model"]), "augmentation": augmentation}
    return run


def write_run(run: Run, folder: Path) -> None:
    """Models that lie in the run's folder are named from there, so that the folder can be moved."""

    def from_folder(model: str) -> str:
        is_inside = Path(model).is_relative_to(folder.resolve())
        return f"./{Path(model).relative_to(folder.resolve()).as_posix()}" if is_inside else model

    write_json(folder / RUN_FILE, asdict(_with_models(run, from_folder)))


def _with_models(run: Run, changed: Callable[[str], str]) -> Run:
    card = run.plan.model
    stages = (
        replace(s, model=changed(s.model)) if isinstance(s, ModelStage) else s for s in card.preprocessing
    )
    plan = replace(run.plan, model=replace(card, preprocessing=tuple(stages)))
    return replace(run, plan=plan, start_from=run.start_from and changed(run.start_from))


def check_unused(folder: Path) -> None:
    """Raises InputError unless a new run may use `folder`.

    A run that never reached a checkpoint may be replaced, and its cache is reused.
    """
    if (folder / RUN_FILE).exists() and (folder / CHECKPOINT_FILE).exists():
        raise InputError(
            f"{folder} already holds a run. Add --resume to go on with it, or choose a new folder."
        )
    with explained_write_errors(folder):
        names = [path.name for path in folder.iterdir()] if folder.exists() else []
    if holds_run(folder):
        names = [name for name in names if name not in (RUN_FILE, CACHE_FOLDER, PAIRS_FILE)]
    if others := [
        name for name in names if not name.startswith(".") and not name.endswith(_HARMLESS_ENDINGS)
    ]:
        raise InputError(f"{folder} is not empty (it holds {min(others)}). Choose a new or an empty folder.")


def locked_run(folder: Path) -> AbstractContextManager[None]:
    """Keep other runs out of `folder`, and clear the drafts that a killed one left."""
    busy = f"Another process is training in {folder}. Wait for it, or stop it."
    return locked_folder(folder, folder / _LOCK_FILE, busy)


def check_outside_runs(folder: Path) -> None:
    """A run rewrites its cache and its validation scores, so no other output belongs there."""
    real = Path(os.path.realpath(folder))
    for part in (real, *real.parents):
        is_owned = any(same_file(part, part.parent / name) for name in (CACHE_FOLDER, VALIDATION_FOLDER))
        if is_owned and holds_run(part.parent):
            raise InputError(f"{folder} is part of the run in {part.parent}. Choose another folder.")


def holds_run(folder: Path) -> bool:
    """Whether `folder` has a run's `run.json`, even one with an invalid plan."""
    try:
        return {"plan", "budget"} <= read_json(folder / RUN_FILE, _REMEDY).keys()
    except InputError:
        return False

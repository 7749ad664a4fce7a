"""Finding a model's folder from its catalog name or its path."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from ShuffleMixerCore.models.card import CARD_FILE, WEIGHTS_FILE, Task, read_card, write_card
from ShuffleMixerCore.models.nnunet.results import configuration_folders
from ShuffleMixerCore.models.source import SOURCE_FILE, Source, read_source
from ShuffleMixerCore.models.stages import ModelStage
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import replacing
from ShuffleMixerCore.runtime.records import read_json

CATALOG = Path(__file__).parent / "catalog"
VERSION_1_CARD = "model.v1.json"  # kept in an installed model, since release 1's batches hold its digest
GROWTH_MODEL, BLEED_MODEL = "hematoma-growth-simulated", "hematoma"
_MODEL_FILES = (CARD_FILE, "run.json", "metrics.json", SOURCE_FILE)  # those that an output could be named as


def builtin_names(task: Task | None = None) -> list[str]:
    """The models whose weights come with ShuffleMixer."""
    names = sorted({card.parent.name for card in CATALOG.glob(f"*/{CARD_FILE}")} - set(published_names()))
    return [name for name in names if task is None or read_card(CATALOG / name).task == task]


def published_names() -> list[str]:
    """The models whose weights the user gets from their publisher."""
    return sorted(source.parent.name for source in CATALOG.glob(f"*/{SOURCE_FILE}"))


def catalog_names() -> list[str]:
    return builtin_names() + published_names()


def find_model(model: str | Path) -> Path:
    """A catalog name wins over a folder of the same name, which `./name` reaches.

    Until a published model is installed, its folder is the catalog's, which has a card and no weights.
    """
    if model in builtin_names():
        return CATALOG / model
    if model in published_names():
        return _with_current_card(str(model)) if is_installed(str(model)) else CATALOG / model
    folder = Path(model).expanduser()
    if (folder / CARD_FILE).is_file():
        return folder.resolve()
    if folder.is_dir() and configuration_folders(folder):
        raise InputError(f"The folder {folder} holds nnU-Net's results. Import it first, with import-nnunet.")
    cause = f"The folder {folder} has no {CARD_FILE}" if folder.is_dir() else f"There is no model '{model}'"
    raise InputError(f"{cause}. Give a trained model's folder, or one of: {', '.join(catalog_names())}.")


def check_not_of_a_model(output: Path) -> None:
    real = Path(os.path.realpath(output))
    if real.name.casefold() in _MODEL_FILES and real.exists() and real.with_name(CARD_FILE).exists():
        raise InputError(f"{output} is part of a model, which would be lost. Choose another name.")


def published_source(name: str) -> Source:
    if name not in published_names():
        raise InputError(f"'{name}' is not a published model. Give one of: {', '.join(published_names())}.")
    return read_source(CATALOG / name)


def data_folder() -> Path:
    """Outside the package, so that it outlasts an update and serves both Slicer and the command line."""
    variable, usual = {
        "win32": ("LOCALAPPDATA", "AppData/Local"),
        "darwin": ("", "Library/Application Support"),
    }.get(sys.platform, ("XDG_DATA_HOME", ".local/share"))
    return Path(os.environ.get(variable) or Path.home() / usual, "ShuffleMixer")


def installed_folder(name: str) -> Path:
    if chosen := os.environ.get("SHUFFLEMIXER_MODELS"):
        return Path(chosen).expanduser().absolute() / name
    return data_folder() / "models" / name


def is_installed(name: str) -> bool:
    """From the very file that the catalog names now."""
    folder = installed_folder(name)
    try:
        old, new = read_source(folder), read_source(CATALOG / name)
    except InputError:
        return False
    has_card = not new.datasets or (folder / CARD_FILE).is_file()  # the catalog's cannot replace a fitted one
    return (old.md5 or old.url) == (new.md5 or new.url) and (folder / WEIGHTS_FILE).is_file() and has_card


def has_weights(name: str) -> bool:
    """Of a model in the catalog. A published one has them once installed, or in its publisher's own copy."""
    return name not in published_names() or is_installed(name) or bool(publishers_copy(CATALOG / name))


def publishers_copy(folder: Path) -> list[Path]:
    """For the folder of a model that is not installed, the checkpoints that stand in for its weights."""
    lacks_weights = (folder / SOURCE_FILE).is_file() and not (folder / WEIGHTS_FILE).exists()
    return read_source(folder).publishers_copy() if lacks_weights else []


def weight_files(folder: Path) -> list[Path]:
    return publishers_copy(folder) or [folder / WEIGHTS_FILE]


def needed_downloads(name: str) -> list[str]:
    """Of a model in the catalog and of those that its stages run, the ones without weights."""
    if name not in published_names():
        return []
    first = _stage_models(CATALOG / name) if published_source(name).datasets else ()
    return [each for each in (*first, name) if not has_weights(each)]


@cache
def _stage_models(folder: Path) -> tuple[str, ...]:
    """Of a card in the catalog. Cached, since the panel asks about every model at each redraw."""
    return tuple(stage.model for stage in read_card(folder).preprocessing if isinstance(stage, ModelStage))


def download_offer(name: str) -> str:
    """What a user should know before agreeing to the download of a published model."""
    needed = needed_downloads(name) or [name]
    megabytes = sum(published_source(each).megabytes for each in needed)
    others = "".join(f" That includes {each}, which it runs first." for each in needed if each != name)
    return replace(published_source(name), megabytes=megabytes).offer() + others


def require_weights(folder: Path) -> None:
    """Explains a published model that is not installed yet."""
    if (folder / SOURCE_FILE).is_file() and not weight_files(folder)[0].exists():
        raise InputError(
            f"The weights of {folder.name} are not on this computer yet. Get them with "
            f"'shufflemixer models --download {folder.name}', or with Download in the panel."
        )


def copy_from_catalog(name: str, file_name: str) -> None:
    with replacing(installed_folder(name) / file_name) as draft:
        draft.write_bytes((CATALOG / name / file_name).read_bytes())


def _with_current_card(name: str) -> Path:
    """An update may have corrected the card, and that needs no new download."""
    card = installed_folder(name) / CARD_FILE
    if read_source(CATALOG / name).datasets:
        _update_fitted_card(name)
    elif not card.is_file() or card.read_bytes() != (CATALOG / name / CARD_FILE).read_bytes():
        _keep_version_1(card)
        copy_from_catalog(name, CARD_FILE)
    return card.parent


def _update_fitted_card(name: str) -> None:
    """What came from the publisher's plans stays."""
    installed, current = read_card(installed_folder(name)), read_card(CATALOG / name)
    updated = replace(
        current,
        network=installed.network,
        preprocessing=(*current.preprocessing[:-2], *installed.preprocessing[-2:]),
        inference=installed.inference,
        parts=installed.parts,
    )
    if updated != installed:
        write_card(updated, installed_folder(name))


def _keep_version_1(card: Path) -> None:
    with suppress(InputError):  # a missing or damaged card
        if read_json(card, "").get("format_version") == 1:
            with replacing(card.with_name(VERSION_1_CARD)) as draft:
                draft.write_bytes(card.read_bytes())

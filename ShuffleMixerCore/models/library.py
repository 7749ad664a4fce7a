"""Finding a model's folder from its catalog name or its path."""

from pathlib import Path

from ShuffleMixerCore.models.card import CARD_FILE, Task, read_card
from ShuffleMixerCore.runtime.errors import InputError

CATALOG = Path(__file__).parent / "catalog"
GROWTH_MODEL = "hematoma-growth-simulated"


def builtin_names(task: Task | None = None) -> list[str]:
    names = sorted(card.parent.name for card in CATALOG.glob(f"*/{CARD_FILE}"))
    return [name for name in names if task is None or read_card(CATALOG / name).task == task]


def find_model(model: str | Path) -> Path:
    """A catalog name wins over a folder of the same name, which `./name` reaches."""
    if model in builtin_names():
        return CATALOG / model
    folder = Path(model).expanduser()
    if (folder / CARD_FILE).is_file():
        return folder.resolve()
    cause = f"The folder {folder} has no {CARD_FILE}" if folder.is_dir() else f"There is no model '{model}'"
    raise InputError(f"{cause}. Give a trained model's folder, or one of: {', '.join(builtin_names())}.")

"""The files that make a model run elsewhere. It needs the standard library alone."""

import json
from collections.abc import Iterator
from pathlib import Path

from ShuffleMixerCore.models.card import CARD_FILE, RESTORE_REMEDY, WEIGHTS_FILE, read_card
from ShuffleMixerCore.models.library import builtin_names, find_model, require_weights
from ShuffleMixerCore.models.stage_models import stage_folders, with_located_models
from ShuffleMixerCore.models.stages import ModelStage
from ShuffleMixerCore.runtime.records import read_json


def needs_copy(model: str) -> bool:
    """Every computer has the built-in models. The files that TotalSegmentator keeps are not copied."""
    folder = find_model(model)
    require_weights(folder)
    return model not in builtin_names() and (Path(model).is_absolute() or (folder / WEIGHTS_FILE).exists())


def portable_files(folder: Path) -> Iterator[tuple[str, Path | bytes]]:
    """By relative path, the cards and the weights alone: a run's other files name and show cases."""
    card, data = with_located_models(read_card(folder), folder), read_json(folder / CARD_FILE, RESTORE_REMEDY)
    stage_folders(card)  # refuses stages whose models are missing, or run in a circle
    for index, stage in enumerate(card.preprocessing):
        if isinstance(stage, ModelStage) and needs_copy(stage.model):
            data["preprocessing"][index]["model"] = own = f"stages/{index}"
            yield from (
                (f"{own}/{name}", content) for name, content in portable_files(find_model(stage.model))
            )
    yield CARD_FILE, json.dumps(data).encode()
    yield WEIGHTS_FILE, folder / WEIGHTS_FILE

"""Recipes: JSON files that override any part of a plan."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.networks.build import preset_sizes
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import decode, read_json
from ShuffleMixerCore.training.settings import Plan

FORMAT_VERSION = 1
_REMEDY = "Correct the recipe; the plan in any run.json shows every entry."


def apply_recipe(plan: Plan, path: Path) -> Plan:
    """Objects are merged entry by entry. Lists are replaced whole; `labels` may name a model."""
    recipe = read_json(path, _REMEDY)
    recipe.pop("about", None)
    if (version := recipe.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, not {FORMAT_VERSION}. Update ShuffleMixer.")
    try:
        merged = _merged(asdict(plan), recipe)
        if isinstance(lender := merged["model"]["labels"], str):
            merged["model"]["labels"] = asdict(read_card(find_model(lender)))["labels"]
        network = merged["model"]["network"]
        if "preset" in network or network["architecture"] != plan.model.network.architecture:
            sizes = preset_sizes(network["architecture"], network.pop("preset", "small"))
            network["sizes"] = sizes | recipe["model"]["network"].get("sizes", {})
        changed = decode(Plan, merged)
        if changed.model.spares_a_channel != bool(changed.augmentation.missing_channel):
            raise ValueError("'spares_a_channel' and 'missing_channel' must be set together")
        return changed
    except ValueError as error:
        raise InputError(f"In {path}, {error}. {_REMEDY}") from error


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, change in changes.items():
        if not isinstance(base.get(name), dict):
            merged[name] = change
        elif isinstance(change, dict):
            merged[name] = _merged(base[name], change)
        else:
            raise ValueError(f"'{name}' must be an object")
    return merged

"""Recipes: JSON files that override any part of a plan."""

from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from ShuffleMixerCore.models.card import ModelCard, read_card
from ShuffleMixerCore.models.inference import cube
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.migration import Protocol, renamed, with_current_method
from ShuffleMixerCore.models.stage_models import with_located_models
from ShuffleMixerCore.models.stages import Normalization, with_normalization, with_spacing
from ShuffleMixerCore.networks.build import preset_sizes
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import decode, read_json
from ShuffleMixerCore.training.planning.plan import Plan

FORMAT_VERSION = 2
_REMEDY = "Correct the recipe; the plan in any run.json shows every entry."


@dataclass(frozen=True)
class _Shorthands:
    spacing_mm: tuple[float, float, float] | None = None
    normalization: Normalization | None = None
    protocol: Protocol | None = None


_SHORTHANDS = [field.name for field in fields(_Shorthands)]


def sets_geometry(path: Path) -> bool:
    """Whether the recipe chooses the spacing, the network's sizes or the patch size itself."""
    model = _read_recipe(path).get("model", {})
    network = model.get("network", {}).keys() - {"architecture"}
    return bool(
        network
        or {"spacing_mm", "preprocessing"} & model.keys()
        or "patch_size" in model.get("inference", {})
    )


def apply_recipe(plan: Plan, path: Path) -> Plan:
    """Objects are merged entry by entry. Lists are replaced whole; `labels` may name a model."""
    return _applied(plan, _read_recipe(path), path)


def apply_sizes(plan: Plan, path: Path) -> Plan:
    """Only the entries whose validity does not depend on the data, so that they can be checked first."""
    recipe = _read_recipe(path)
    if isinstance(model := recipe.get("model"), dict):
        later = {field.name for field in fields(ModelCard)} - {"network", "inference"}
        recipe["model"] = {name: entry for name, entry in model.items() if name not in later}
        if isinstance(inference := recipe["model"].get("inference"), dict):
            inference.pop("nested", None)
        for shorthand in ("normalization", "protocol"):
            recipe["model"].pop(shorthand, None)
    if isinstance(augmentation := recipe.get("augmentation"), dict):
        augmentation.pop("missing_channel", None)
    return _applied(plan, recipe, path)


def _read_recipe(path: Path) -> dict[str, Any]:
    recipe: dict[str, Any] = read_json(path, _REMEDY)
    recipe.pop("about", None)
    version = recipe.pop("format_version", FORMAT_VERSION)
    if not isinstance(version, int | float):
        raise InputError(f"In {path}, 'format_version' must be a whole number, without quotes. {_REMEDY}")
    if version not in (1, FORMAT_VERSION):
        raise InputError(
            f"{path} has format version {version}, not 1 or {FORMAT_VERSION}. Update ShuffleMixer."
        )
    try:
        return _with_current_keys(recipe)
    except ValueError as error:
        raise InputError(f"In {path}, {error}. {_REMEDY}") from error


def _with_current_keys(recipe: dict[str, Any]) -> dict[str, Any]:
    """Version 1's keys are accepted under either version."""
    if "augmentation" in recipe:
        recipe["augmentation"] = renamed(recipe["augmentation"], "shading", "bias_field")
    if isinstance(model := recipe.get("model"), dict):
        model.pop("format_version", None)
        if "growth" in model:
            model["growth"] = renamed(model["growth"], "pace", "velocity_scale")
        moved = {name: model.pop(name) for name in ("window", "mirror") if name in model}
        if isinstance(inference := model.get("inference", {}), dict) and (moved or inference):
            model["inference"] = inference = renamed(moved | inference, "window", "patch_size")
            if type(edge := inference.get("patch_size")) is int:
                inference["patch_size"] = cube(edge)
    return recipe


def _applied(plan: Plan, recipe: dict[str, Any], path: Path) -> Plan:
    try:
        merged = _merged(asdict(plan), recipe)
        shorthands = {name: merged["model"].pop(name) for name in _SHORTHANDS if name in merged["model"]}
        _turn_off_together(merged, recipe.get("model", {}), recipe.get("augmentation", {}))
        if isinstance(model_name := merged["model"]["labels"], str):
            merged["model"]["labels"] = asdict(read_card(find_model(model_name)))["labels"]
        network = merged["model"]["network"]
        if "preset" in network or network["architecture"] != plan.model.network.architecture:
            sizes = preset_sizes(network["architecture"], network.pop("preset", "small"))
            network["sizes"] = sizes | recipe["model"]["network"].get("sizes", {})
        changed = decode(Plan, merged)
        card = with_located_models(_with_shorthands(changed.model, shorthands), path.parent)
        changed = replace(changed, model=card)
        if changed.model.spares_a_channel != bool(changed.augmentation.missing_channel):
            raise ValueError("'spares_a_channel' and 'missing_channel' must be set together")
        return changed
    except (ValueError, OverflowError) as error:
        raise InputError(f"In {path}, {error}. {_REMEDY}") from error


def _with_shorthands(card: ModelCard, entries: dict[str, Any]) -> ModelCard:
    """Applies the shorthand keys.

    Each changes one stage, where `preprocessing` would replace the whole list.
    """
    if isinstance(given := entries.get("normalization"), dict):
        entries = {**entries, "normalization": asdict(card.normalization) | with_current_method(given)}
    shorthands, stages = decode(_Shorthands, entries), card.preprocessing
    if shorthands.spacing_mm:
        stages = with_spacing(stages, shorthands.spacing_mm)
    if shorthands.normalization:
        stages = with_normalization(stages, shorthands.normalization)
    if (protocol := shorthands.protocol) and not card.growth:
        return replace(card, preprocessing=protocol.stages(stages), inference=protocol.inference())
    return replace(card, preprocessing=stages)


def _turn_off_together(merged: dict[str, Any], model: dict[str, Any], augmentation: dict[str, Any]) -> None:
    """A card that comes from `--from` must not promise what the recipe no longer trains."""
    if augmentation.get("mirror") is False and "mirror" not in model.get("inference", {}):
        merged["model"]["inference"]["mirror"] = False
    if augmentation.get("missing_channel") == 0 and "spares_a_channel" not in model:
        merged["model"]["spares_a_channel"] = False
    if model.get("spares_a_channel") is False and "missing_channel" not in augmentation:
        merged["augmentation"]["missing_channel"] = 0
    if not merged["model"]["spares_a_channel"] and "needs_one_of" not in model:
        merged["model"]["needs_one_of"] = ()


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

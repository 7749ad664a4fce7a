"""What a fine-tuning plan keeps of its starting model, and the warnings about what it changes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ShuffleMixerCore.models.card import Label, ModelCard, Region
from ShuffleMixerCore.models.label_names import match_labels, same_name
from ShuffleMixerCore.models.stages import ModelStage, Normalization, with_normalization
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.training.data.naming import UNNAMED, with_partners
from ShuffleMixerCore.training.data.survey import CaseFacts
from ShuffleMixerCore.training.planning.automatic import MISSING_CHANNEL_SHARE, fitted_window
from ShuffleMixerCore.training.planning.plan import Plan

# The norms' statistics stay those of the starting model's scans, and no weight decays away from it.
# At a quarter of the rate, a short run learns no small liver tumor. With more class balance, it draws a
# phantom's new structure too large.
_KEEPING: dict[str, Any] = {
    "learning_rate": 0.002,
    "weight_decay": 0.0,
    "frozen_norms": 1.0,
    "foreground_share": 0.9,
    "class_balance": 0.5,
    "distillation": 6.0,
}


def for_fine_tuning(plan: Plan, source: ModelCard, facts: Sequence[CaseFacts]) -> Plan:
    """Keep what the weights of `source` depend on, and what its card promises where the data allows."""
    own = plan.model
    # Only a name shows that it is the organ itself, and not lesions that carry the organ's code.
    matches = match_labels(own.labels, source.labels)
    matches = {
        label.value: matches[label.value]
        for label in own.labels
        if label.value in matches and same_name(label, matches[label.value])
    }
    labels = [
        replace(matches.get(label.value, label), value=label.value, name=label.name) for label in own.labels
    ]
    values = {match.value: value for value, match in matches.items()}
    labels = [replace(label, merges_into=values.get(label.merges_into or 0)) for label in labels]
    provenance = replace(
        own.provenance,
        trained_on=f"{own.provenance.trained_on} Begun from {source.name}: {source.provenance.trained_on}",
        labeled_by=source.provenance.labeled_by and f"For {source.name}: {source.provenance.labeled_by}",
        terms=source.provenance.terms,
    )
    longest = max(case.size_mm.max() for case in facts)
    card = replace(
        own,
        network=source.network,
        inference=replace(
            source.inference,
            mirror=source.inference.mirror and len(matches) == len(labels) and _keeps_partners(matches),
        ),
        channels=source.channels if len(source.channels) > 1 else own.channels,
        labels=with_partners(labels),
        regions=own.regions or _regions(source, values, len(labels)),
        totals=_renumbered(source.totals, values),
        min_component_ml=source.min_component_ml if len(matches) == len(labels) else 0.0,
        largest_extent_mm=source.largest_extent_mm if longest <= (source.largest_extent_mm or 0) else None,
        spares_a_channel=source.spares_a_channel,
        needs_one_of=source.needs_one_of,
        provenance=provenance,
    )
    if _takes_the_same_scans(own, source, facts):
        stages = source.preprocessing
        fitted = _fitted_normalization(source.normalization, own.normalization, facts)
        if fitted != source.normalization:
            stages = with_normalization(stages, fitted)
        if len(card.channels) == 1:  # it has the data's name, which may not be the source's
            stages = tuple(replace(s, channel=None) if isinstance(s, ModelStage) else s for s in stages)
        card = replace(card, modality=source.modality, body_part=source.body_part, preprocessing=stages)
    batch_voxels = plan.optimization.batch * math.prod(own.patch_size)
    batch = int(np.clip(batch_voxels // math.prod(source.patch_size), 2, 32))
    return Plan(
        card,
        replace(plan.optimization, batch=batch, learning_rate=plan.optimization.learning_rate / 2),
        replace(
            plan.augmentation,
            mirror=card.inference.mirror,
            missing_channel=MISSING_CHANNEL_SHARE if card.spares_a_channel else 0.0,
        ),
    )


def for_keeping_labels(plan: Plan, source: ModelCard, facts: Sequence[CaseFacts]) -> Plan:
    """As `for_fine_tuning`, for a plan with all labels of `source`. Scans are prepared exactly as for it."""
    if not _takes_the_same_scans(plan.model, source, facts):
        raise InputError(
            f"{source.name} is a model for {source.modality}, and the cases are not, so its labels cannot be "
            "kept. Start from another model, or from nothing."
        )
    tuned = for_fine_tuning(plan, source, facts)
    own, known = tuned.model.expects, source.expects
    new = {name: each for name, each in own.structures.items() if name not in known.structures}
    thickest = known.thickest_slice_mm and max(known.thickest_slice_mm, own.thickest_slice_mm or 0)
    card = replace(
        tuned.model,
        channels=source.channels,
        preprocessing=source.preprocessing,
        min_component_ml=source.min_component_ml,
        expects=replace(known, structures=known.structures | new, thickest_slice_mm=thickest),
        provenance=replace(
            tuned.model.provenance,
            limits=f"{tuned.model.provenance.limits} {source.provenance.limits}".strip(),
        ),
    )
    batch = max(tuned.optimization.batch // 2, 2)  # for more steps
    # With few cases, a structure would else be told by its very values.
    augmentation = replace(tuned.augmentation, gain=0.25, shift=0.1)
    return Plan(card, replace(tuned.optimization, batch=batch, **_KEEPING), augmentation)


def _takes_the_same_scans(own: ModelCard, source: ModelCard, facts: Sequence[CaseFacts]) -> bool:
    """Several channels were matched by name. An unnamed one is taken for the source's.

    For a CT model, most cases must then be ones that it would segment. They may be clipped.
    """
    passes = source.modality != "CT" or 2 * sum(case.hounsfield for case in facts) > len(facts)
    is_unnamed = own.channels == (UNNAMED,) and passes
    return source.modality == own.modality or len(source.channels) > 1 or is_unnamed


def _fitted_normalization(
    source: Normalization, planned: Normalization, facts: Sequence[CaseFacts]
) -> Normalization:
    """The source's normalization, with its intensity window fitted to the labels and to clipped scans."""
    if not source.method == planned.method == "intensity_window":
        return source
    low, high = fitted_window(source.low, source.high, facts)
    return replace(source, low=low, high=high)


def _regions(source: ModelCard, values: dict[int, int], label_count: int) -> tuple[Region, ...]:
    """The source's regions, if the labels are the same.

    A label in no region would not be trained or scored.
    """
    return _renumbered(source.regions, values) if len(values) == label_count == len(source.labels) else ()


def _renumbered(regions: Sequence[Region], values: dict[int, int]) -> tuple[Region, ...]:
    """Those whose labels all have a new value."""
    whole = [region for region in regions if values.keys() >= set(region.values)]
    return tuple(Region(region.name, tuple(values[value] for value in region.values)) for region in whole)


def _keeps_partners(matches: dict[int, Label]) -> bool:
    """Mirroring a left structure whose right one is not labeled would teach both sides as left."""
    values = {match.value for match in matches.values()}
    return all(match.partner is None or match.partner in values for match in matches.values())


def warn_of_changes(card: ModelCard, source: ModelCard, progress: Progress) -> None:
    before, after = _properties(source), _properties(card)
    changes = [f"{name} from {old} to {after[name]}" for name, old in before.items() if old != after[name]]
    if changes:
        progress.warn(f"Against {source.name}, the plan changes {'; '.join(changes)}.")
    matches = match_labels(card.labels, source.labels)
    if not matches:
        progress.warn(f"No label is named like one of {source.name}, so the last layer starts afresh.")
        return
    if new := [label.name for label in card.labels if label.value not in matches]:
        progress.warn(
            f"{source.name} has no label for {', '.join(new)}, which start{'s' * (len(new) == 1)} afresh."
        )
    if dropped := [label.name for label in source.labels if label not in matches.values()]:
        progress.warn(f"Unlike {source.name}, the new model will not segment {', '.join(dropped)}.")


def _properties(card: ModelCard) -> dict[str, str]:
    intensity_window = card.normalization.intensity_window()
    return {
        "the modality": card.modality,
        "the spacing": " x ".join(f"{length:g}" for length in card.spacing_mm) + " mm",
        "the normalization": f"{intensity_window[0]:g}..{intensity_window[1]:g}"
        if intensity_window
        else card.normalization.method,
        "the stages": ", ".join(stage.stage for stage in card.preprocessing[:-2]) or "none",
        "the regions": ", ".join(sorted(region.name for region in card.regions)) or "none",
        "the longest scan": f"{card.largest_extent_mm:g} mm" if card.largest_extent_mm else "any",
        "mirroring": "on" if card.inference.mirror else "off",
        "sparing a channel": "on" if card.spares_a_channel else "off",
        "the velocity scale": f"{card.growth.velocity_scale:g}" if card.growth else "",
    }

"""A plan from the data and the device, or from a model to fine-tune."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ShuffleMixerCore.models.card import Channel, Label, ModelCard, Network, Normalization, Provenance
from ShuffleMixerCore.models.channels import MR_SEQUENCES
from ShuffleMixerCore.networks.build import preset_sizes, window_step
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.training.binding import bind_channels
from ShuffleMixerCore.training.datasets.dataset import Dataset
from ShuffleMixerCore.training.datasets.naming import (
    CT,
    UNNAMED,
    make_label,
    match_labels,
    same_name,
    with_partners,
)
from ShuffleMixerCore.training.expecting import derive_expectations
from ShuffleMixerCore.training.settings import Augmentation, Optimization, Plan
from ShuffleMixerCore.training.survey import CaseFacts

_SOFT_TISSUE_HU = (-125.0, 275.0)
_FAT_HU = -100  # a CT reaches this low, even when it is clipped to soft tissue
_WINDOWS_PER_CASE = 8  # a case is coarsened until it holds this many windows, so that they see enough of it
_LARGEST_ANISOTROPY = 2
_CPU_BATCH_VOXELS = 4 * 32**3
_CT_AUGMENTATION = Augmentation(gain=0.08, shift=0.03, shading=0.02, noise=0.05)


def derive_plan(dataset: Dataset, facts: Sequence[CaseFacts], device: Device, architecture: str) -> Plan:
    """`facts` are those of the training cases alone."""
    preset, largest_window, batch_voxels = _capacity(device)
    channels = dataset.channels
    mostly_ct = np.mean([case.hounsfield and case.darkest <= _FAT_HU for case in facts]) >= 0.5
    if channels == (UNNAMED,) and mostly_ct:
        channels = (replace(CT, aliases=(UNNAMED.name,)),)
    is_ct = [channel.name for channel in channels] == [CT.name]
    extent = np.median([case.extent for case in facts], axis=0)
    spacing = _spacing(np.median([case.spacing for case in facts], axis=0), extent, largest_window)
    sizes = preset_sizes(architecture, preset)
    step = window_step(architecture, sizes)
    edge = min(float(np.prod(extent / spacing) ** (1 / 3)), largest_window)
    window = max(int(edge // step) * step, 32, step)
    labels = with_partners(dataset.labels or _numbered_labels(facts))
    card = ModelCard(
        name="model",
        title="Model",
        modality="CT" if is_ct else "MR" if all(map(_is_mr, channels)) else "other",
        network=Network(architecture, sizes),
        channels=channels,
        spacing_mm=(float(spacing[0]), float(spacing[1]), float(spacing[2])),
        normalization=_ct_window(facts) if is_ct else Normalization("z-score"),
        window=window,
        labels=labels,
        regions=dataset.regions,
        expects=derive_expectations(facts, labels, is_ct),
        provenance=Provenance(
            trained_on=f"{len(facts)} cases of a user's own data.",
            limits="Not tested on scans from another source than its training data.",
        ),
    )
    batch = int(np.clip(batch_voxels // window**3, 2, 32))
    return Plan(card, Optimization(batch=batch), _CT_AUGMENTATION if is_ct else Augmentation())


def for_fine_tuning(plan: Plan, source: ModelCard, dataset: Dataset) -> Plan:
    """Keep what the weights of `source` depend on, and what it knows of the labels that both have."""
    own = plan.model
    twins, labels = match_labels(own.labels, source.labels), []
    for label in own.labels:
        twin = twins.get(label.value)
        # Only a name shows that it is the organ itself, and not lesions that carry the organ's code.
        labels.append(
            replace(twin, value=label.value, name=label.name) if twin and same_name(label, twin) else label
        )
    provenance = replace(
        own.provenance,
        trained_on=f"{own.provenance.trained_on} Begun from {source.name}: {source.provenance.trained_on}",
        labeled_by=source.provenance.labeled_by and f"For {source.name}: {source.provenance.labeled_by}",
        terms=source.provenance.terms,
    )
    card = replace(
        own, network=source.network, window=source.window, labels=with_partners(labels), provenance=provenance
    )
    bind_channels(dataset, source)
    if len(source.channels) > 1:
        card = replace(card, channels=source.channels)
    if source.modality == own.modality:
        card = replace(card, spacing_mm=source.spacing_mm)
        ours, theirs = own.normalization, source.normalization
        if ours.method == theirs.method and theirs.low <= ours.low and ours.high <= theirs.high:
            card = replace(card, normalization=theirs)
    batch = max(plan.optimization.batch * own.window**3 // source.window**3, 2)
    rate = plan.optimization.learning_rate / 2
    return replace(
        plan, model=card, optimization=replace(plan.optimization, batch=min(batch, 32), learning_rate=rate)
    )


def _is_mr(channel: Channel) -> bool:
    return channel in MR_SEQUENCES or channel.name in ("mr", "mri")


def _capacity(device: Device) -> tuple[str, int, int]:
    """The network's preset, the largest window and the voxels of a batch."""
    if not device.is_gpu:
        return "small", 64, _CPU_BATCH_VOXELS
    gigabytes = torch.cuda.get_device_properties(device.place).total_memory / 2**30
    window = 128 if gigabytes > 20 else 96 if gigabytes > 7 else 64
    return "medium", window, 2 * window**3


def _spacing(native: np.ndarray, extent: np.ndarray, window: int) -> np.ndarray:
    finest = native.min()
    while True:
        spacing = np.clip(native, finest, _LARGEST_ANISOTROPY * finest)
        if np.prod(extent / spacing) <= _WINDOWS_PER_CASE * window**3:
            return np.array([float(f"{length:.3g}") for length in spacing])
        finest *= 1.02


def _ct_window(facts: Sequence[CaseFacts]) -> Normalization:
    """Soft tissue, widened to whatever is labeled, but never below what clipped training scans show."""
    low, high = np.median([case.labeled_range for case in facts if case.labeled_range], axis=0)
    darkest = np.median([case.darkest for case in facts])
    low = max(min(low, _SOFT_TISSUE_HU[0]), darkest, -1000)
    return Normalization("window", float(round(low)), float(round(max(high, _SOFT_TISSUE_HU[1], low + 1))))


def _numbered_labels(facts: Sequence[CaseFacts]) -> list[Label]:
    return [make_label(value, f"label {value}") for value in sorted(set().union(*(c.values for c in facts)))]

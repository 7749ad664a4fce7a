"""A plan from the data and the device."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch

from ShuffleMixerCore.models.card import Channel, Label, ModelCard, Network, Provenance
from ShuffleMixerCore.models.channels import MR_SEQUENCES
from ShuffleMixerCore.models.inference import Inference
from ShuffleMixerCore.models.label_names import numbered_label
from ShuffleMixerCore.models.stages import Normalization, standard_stages
from ShuffleMixerCore.networks.build import preset_sizes
from ShuffleMixerCore.preprocessing.grid import MAX_GRID_VOXELS
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.training.data.components import SPACING_MARGIN, pooled
from ShuffleMixerCore.training.data.dataset import Dataset
from ShuffleMixerCore.training.data.naming import CT, UNNAMED, with_partners
from ShuffleMixerCore.training.data.survey import CaseFacts
from ShuffleMixerCore.training.planning.expectations import derive_expectations
from ShuffleMixerCore.training.planning.patches import fit_patches
from ShuffleMixerCore.training.planning.plan import Augmentation, Optimization, Plan

MISSING_CHANNEL_SHARE = 0.2  # of the patches, for a model that spares channels
_SOFT_TISSUE_HU = (-125.0, 275.0)
_AIR_HU = -1000
_FAT_HU = -100  # a CT reaches this low, even when it is clipped to soft tissue
_PATCHES_PER_CASE = 8  # a case is coarsened until it holds this many patches, so that they see enough of it
_CPU_BATCH_VOXELS = 4 * 32**3
# The GiB that a GPU must exceed for each edge of a patch, however few the classes are.
_GPU_EDGES = {128: 20, 96: 7, 64: 0, 48: 0}
# A step on a GPU, with the medium Shuffle-Mixer, which needs the most. The bytes per class allow for partial
# labels, also in the batches that wait in the queue. The share leaves room for CUDA and cuDNN's workspace.
_BYTES_PER_VOXEL, _BYTES_PER_VOXEL_AND_CLASS, _WEIGHT_BYTES, _USABLE_SHARE = 2000, 24, 2**29, 0.8
_CT_AUGMENTATION = Augmentation(gain=0.08, shift=0.03, bias_field=0.02, noise=0.05)


def derive_plan(dataset: Dataset, facts: Sequence[CaseFacts], device: Device, architecture: str) -> Plan:
    """`facts` are those of the training cases alone."""
    labels = with_partners(dataset.labels or _numbered_labels(facts))
    largest_edge, batch_voxels = _capacity(device, len(labels) + 1)
    channels = dataset.channels
    mostly_ct = np.mean([case.hounsfield and case.darkest <= _FAT_HU for case in facts]) >= 0.5
    if channels == (UNNAMED,) and mostly_ct:
        channels = (replace(CT, aliases=(UNNAMED.name,)),)
    is_ct = [channel.name for channel in channels] == [CT.name]
    extent = np.median([case.extent for case in facts], axis=0)
    spacing = _spacing(facts, extent, largest_edge)
    network, patch_size = fit_patches(
        planned_network(architecture, device), extent / spacing, spacing, largest_edge
    )
    card = ModelCard(
        name="model",
        title="Model",
        modality="CT" if is_ct else "MR" if all(map(_is_mr, channels)) else "other",
        network=network,
        channels=channels,
        preprocessing=standard_stages(
            spacing.tolist(), _ct_window(facts) if is_ct else Normalization("z-score")
        ),
        inference=Inference(patch_size=patch_size),
        labels=labels,
        regions=dataset.regions,
        expects=derive_expectations(facts, labels, is_ct),
        provenance=Provenance(
            trained_on=f"{len(facts)} case{'s' * (len(facts) > 1)} of a user's own data.",
            limits="Not tested on scans from another source than its training data.",
        ),
    )
    batch = int(np.clip(batch_voxels // math.prod(patch_size), 2, 32))
    return Plan(card, Optimization(batch=batch), _CT_AUGMENTATION if is_ct else Augmentation())


def for_missing_channels(plan: Plan, given: Sequence[Collection[str]]) -> Plan:
    """If a case lacks channels, the model runs on any that include one which is known to be enough.

    `given` has the names of each case's channels.
    """
    names = [channel.name for channel in plan.model.channels]
    if len(names) == 1 or all(len(own) == len(names) for own in given):
        return plan
    shared = [name for name in names if all(name in own for own in given)]
    card = replace(plan.model, spares_a_channel=True, needs_one_of=tuple(shared or names))
    return Plan(card, plan.optimization, replace(plan.augmentation, missing_channel=MISSING_CHANNEL_SHARE))


def _is_mr(channel: Channel) -> bool:
    return channel in MR_SEQUENCES or channel.name in ("mr", "mri")


def planned_network(architecture: str, device: Device) -> Network:
    return Network(architecture, preset_sizes(architecture, "medium" if device.is_gpu else "small"))


def _capacity(device: Device, classes: int) -> tuple[int, int]:
    """The largest patch's edge, and the voxels of a batch."""
    if not device.is_gpu:
        return 64, _CPU_BATCH_VOXELS
    memory = torch.cuda.get_device_properties(device.torch_device).total_memory
    voxels = (_USABLE_SHARE * memory - _WEIGHT_BYTES) / (
        _BYTES_PER_VOXEL + _BYTES_PER_VOXEL_AND_CLASS * classes
    )
    fitting = [edge for edge, least in _GPU_EDGES.items() if memory > least * 2**30 and 2 * edge**3 <= voxels]
    edge = max(fitting, default=32)
    return edge, 2 * edge**3


def _spacing(facts: Sequence[CaseFacts], extent: np.ndarray, edge: int) -> np.ndarray:
    """The median spacing, with its finest axes coarsened first. No axis is made finer: that adds nothing."""
    native = np.median([case.spacing for case in facts], axis=0)
    largest_case = max(case.size_mm.prod() for case in facts)
    labels = pooled(case.components for case in facts).values()

    def coarsened(finest: float) -> np.ndarray:
        return np.array([float(f"{length:.3g}") for length in np.maximum(native, finest)])

    finest = native.min()
    while np.prod(extent / coarsened(finest)) > _PATCHES_PER_CASE * edge**3:
        keeps_components = all(
            components.survive(coarsened(SPACING_MARGIN * finest)) for components in labels
        )
        if not keeps_components and largest_case / coarsened(finest).prod() < 0.9 * MAX_GRID_VOXELS:
            break
        finest *= 1.02
    return coarsened(finest)


def _ct_window(facts: Sequence[CaseFacts]) -> Normalization:
    low, high = fitted_window(*_SOFT_TISSUE_HU, facts)
    low = float(round(max(low, np.median([case.darkest for case in facts]), _AIR_HU)))
    return Normalization("intensity_window", low, max(high, low + 1))


def fitted_window(low: float, high: float, facts: Sequence[CaseFacts]) -> tuple[float, float]:
    """Narrowed to what every clipped scan shows, so that all look alike, then widened to what is labeled."""
    floors, ceilings = np.transpose([case.visible_range for case in facts])
    labeled = np.median([case.labeled_range for case in facts if case.labeled_range], axis=0).round()
    low = min(max(low, floors.max().round()), max(labeled[0], _AIR_HU))
    high = max(min(high, ceilings.min().round()), labeled[1], low + 1)
    return float(low), float(high)


def _numbered_labels(facts: Sequence[CaseFacts]) -> list[Label]:
    return [numbered_label(value) for value in sorted(set().union(*(c.values for c in facts)))]

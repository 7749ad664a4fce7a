"""The confidence of each structure: how clearly the network's scores tell it from all else."""

import torch
from torch import Tensor

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.volumetry import reported_totals


def structure_confidence(probabilities: Tensor, card: ModelCard) -> dict[str, float]:
    """From 0 to 1, by the name of each label and total that wins a voxel of `probabilities` (class, ...).

    It is the soft Dice between the structure's mask and its own scores. A wide border lowers it, and so do
    overlapping patches that disagree, since the scores are their weighted mean.
    """
    peaks, winners = (each.flatten() for each in probabilities.max(dim=0))
    sizes = torch.bincount(winners, minlength=len(probabilities)).tolist()
    masses = [float(each.sum()) for each in probabilities]
    within = torch.bincount(winners, peaks.double(), minlength=len(probabilities)).tolist()
    classes = {label.value: index for index, label in enumerate(card.labels, 1)}
    confidence = {
        label.name: 2 * within[index] / (sizes[index] + masses[index])
        for index, label in enumerate(card.labels, 1)
        if sizes[index]
    }
    for total in reported_totals(card):
        own = [classes[value] for value in total.values]
        if size := sum(sizes[index] for index in own):
            mask = torch.isin(winners, winners.new_tensor(own))
            inside = sum(float(probabilities[index].flatten()[mask].sum()) for index in own)
            confidence[total.name] = 2 * inside / (size + sum(masses[index] for index in own))
    return {name: round(value, 3) for name, value in confidence.items()}

"""Dice plus cross-entropy, with Dice also over unions of labels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ShuffleMixerCore.models.card import ModelCard

IGNORED = -1  # the class of voxels whose truth is unknown


class DiceCrossEntropy(nn.Module):
    """The soft Dice is taken over the whole batch, for each of the card's targets that occurs in it."""

    members: Tensor

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        values = [0, *(label.value for label in card.labels)]
        members = [[value in target.values for value in values] for target in card.targets()]
        self.register_buffer("members", torch.tensor(members, dtype=torch.float32))  # (target, class)

    def forward(self, logits: Tensor, classes: Tensor) -> Tensor:
        """`logits` is (B, class, W, W, W) and `classes` (B, W, W, W)."""
        log_scores = logits.movedim(1, -1).flatten(0, 3).float().log_softmax(dim=1)  # (voxel, class)
        classes = classes.flatten()
        known = classes != IGNORED
        entropy = F.nll_loss(log_scores, classes, ignore_index=IGNORED, reduction="sum") / known.sum().clamp(
            min=1
        )
        truth = torch.zeros_like(log_scores).scatter_(
            1, classes.clamp(min=0)[:, None], known[:, None].float()
        )
        confusion = truth.T @ log_scores.exp()  # (true class, predicted class)
        hits = ((self.members @ confusion) * self.members).sum(dim=1)
        true, predicted = self.members @ confusion.detach().sum(dim=1), self.members @ confusion.sum(dim=0)
        present = true > 0
        dice = (2 * hits + 1) / (true + predicted + 1)
        return entropy + ((1 - dice) * present).sum() / present.sum().clamp(min=1)

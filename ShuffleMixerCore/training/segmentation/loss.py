"""Dice plus cross-entropy, with Dice also over unions of labels."""

from typing import Any

import torch
from torch import Tensor, nn

from ShuffleMixerCore.models.card import ModelCard

IGNORED = -1  # the class of voxels whose truth is unknown
_BITS = 14  # classes that are told apart at once, when voxels are grouped by their candidates
_LEAST_LOGIT = -60.0  # below the largest, so that no likelihood is 0


class DiceCrossEntropy(nn.Module):
    """The soft Dice is taken over the whole batch, for each of the card's targets that occurs in it.

    In the cross-entropy, a voxel's weight is its class's number of voxels to the power of minus `balance`.
    """

    members: Tensor

    def __init__(self, card: ModelCard, balance: float = 0.0) -> None:
        super().__init__()
        self.balance = balance
        values = [0, *(label.value for label in card.labels)]
        members = [[value in target.values for value in values] for target in card.targets()]
        self.register_buffer("members", torch.tensor(members, dtype=torch.float32))  # (target, class)

    def forward(self, logits: Tensor, truth: Tensor) -> Tensor:
        """`logits` is (B, class, X, Y, Z). `truth` has classes (B, X, Y, Z), or else candidates."""
        terms = self._of_candidates if truth.ndim == logits.ndim else self._of_classes
        entropy, hits, true, predicted = terms(logits.transpose(0, 1), truth)
        present = true > 0
        dice = (2 * hits + 1) / (true + predicted + 1)
        return entropy + ((1 - dice) * present).sum() / present.sum().clamp(min=1)

    def _of_classes(self, logits: Tensor, classes: Tensor) -> tuple[Tensor, ...]:
        """The cross-entropy and, per target, the soft counts of hits, true and predicted voxels."""
        entropy, confusion = _EntropyAndConfusion.apply(logits, classes, self.balance)
        hits = ((self.members @ confusion) * self.members).sum(dim=1)
        return (
            entropy,
            hits,
            self.members @ confusion.detach().sum(dim=1),
            self.members @ confusion.sum(dim=0),
        )

    def _of_candidates(self, logits: Tensor, candidates: Tensor) -> tuple[Tensor, ...]:
        """The marginal loss (Shi et al., 2021): a voxel's candidates count as one class.

        A target's Dice leaves out the voxels that have candidates both in it and outside it.
        """
        flat = candidates.transpose(0, 1).flatten(1)  # (class, voxel)
        kinds, rows = _kinds(flat)
        known, counts = ~rows.all(dim=1), rows.float() @ self.members.T  # (kind), (kind, target)
        inside = (counts == rows.sum(dim=1, keepdim=True)) & known[:, None]
        weights = _voxel_weights(kinds, known[kinds], len(known), self.balance)
        entropy, sums = _MarginalEntropyAndSums.apply(logits, flat, kinds, weights, len(known))
        scores = sums @ self.members.T
        hits, true = ((each * inside).sum(dim=0) for each in (scores, sums.detach().sum(dim=1, keepdim=True)))
        return entropy, hits, true, hits + (scores * (counts == 0)).sum(dim=0)


def _voxel_weights(kinds: Tensor, known: Tensor, count: int, balance: float) -> Tensor:
    """They sum to 1, unless no voxel is `known`. `kinds` has each voxel's class, which is below `count`."""
    weights = known.float()
    if balance:
        sizes = weights.new_zeros(count).index_add_(0, kinds.flatten(), weights.flatten())
        weights *= sizes.clamp(min=1).pow(-balance)[kinds]
    return weights / weights.sum().clamp(min=1e-9)


def _kinds(candidates: Tensor) -> tuple[Tensor, Tensor]:
    """Groups the voxels of (class, voxel) by their candidates: each one's kind, and bool (kind, class)."""
    kinds = candidates.new_zeros(candidates.shape[1], dtype=torch.long)
    for group in candidates.split(_BITS):
        for row in group:
            kinds.mul_(2).add_(row)
        kinds = _ranks(kinds)
    voxels = torch.arange(len(kinds), device=kinds.device)
    examples = kinds.new_zeros(int(kinds.max()) + 1).scatter_(0, kinds, voxels)
    return kinds, candidates[:, examples].T


def _ranks(values: Tensor) -> Tensor:
    """For each value, the number of distinct smaller ones."""
    if values.is_cpu:
        return ((torch.bincount(values) > 0).cumsum(dim=0) - 1)[values]
    # `bincount` and `unique` would make the host wait for the size of their output.
    ordered, order = values.sort()
    ranks = (ordered.diff(prepend=ordered[:1]) > 0).cumsum(dim=0)
    return torch.empty_like(values).scatter_(0, order, ranks)


class _MarginalEntropyAndSums(torch.autograd.Function):
    """As `_EntropyAndConfusion`, with a kind of voxel in place of each true class."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, candidates: Tensor, kinds: Tensor, voxel_weights: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        scores = logits.to(torch.float32, memory_format=torch.contiguous_format, copy=True).flatten(1)
        scores.sub_(scores.amax(dim=0)).clamp_(min=_LEAST_LOGIT).exp_()
        scores.div_(scores.sum(dim=0))
        shares = scores * candidates
        likelihood = shares.sum(dim=0)
        by_slice = scores.view(len(scores), -1, logits.shape[-1])
        sums = scores.new_zeros(len(scores), count, logits.shape[-1])
        sums.scatter_add_(1, kinds.view(by_slice.shape[1:]).expand_as(by_slice), by_slice)
        ctx.save_for_backward(scores, shares.div_(likelihood), kinds, voxel_weights)
        ctx.shape = logits.shape
        return -(likelihood.log() * voxel_weights).sum(), sums.sum(dim=2).T

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None, None]:
        by_entropy, by_sums = gradients
        scores, shares, kinds, voxel_weights = ctx.saved_tensors
        # In place of a one-hot truth stand the candidates' shares of their summed score.
        gradient = by_sums.T.gather(1, kinds.expand_as(scores)).mul_(scores)
        weights = by_entropy * voxel_weights
        gradient.addcmul_(scores, weights - gradient.sum(dim=0))
        return gradient.addcmul_(shares, -weights).view(ctx.shape), None, None, None, None


class _EntropyAndConfusion(torch.autograd.Function):
    """The mean cross-entropy, and the softmax scores summed by (true class, predicted class).

    Autograd would make a dozen tensors of the logits' size. This makes two and works on them in place.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, classes: Tensor, balance: float) -> tuple[Tensor, Tensor]:
        """`logits` is (class, B, X, Y, Z) and `classes` (B, X, Y, Z)."""
        classes = classes.flatten(0, 2)[None]  # (1, row, Z)
        known = classes != IGNORED
        classes = classes.clamp(min=0)
        voxel_weights = _voxel_weights(classes, known, len(logits), balance)
        scores = logits.to(torch.float32, memory_format=torch.contiguous_format, copy=True).flatten(1, 3)
        true_logits = scores.sub_(scores.amax(dim=0)).gather(0, classes)
        totals = scores.exp_().sum(dim=0)
        scores.mul_(known / totals)  # the softmax, and 0 where the truth is unknown
        # Each slice along Z has its own sums: one running sum over the batch would lose the small scores.
        sums = scores.new_zeros(len(scores), len(scores), scores.shape[2])
        sums.scatter_add_(1, classes.expand_as(scores), scores)
        ctx.save_for_backward(scores, classes, voxel_weights)
        ctx.shape = logits.shape
        return ((totals.log() - true_logits) * voxel_weights).sum(), sums.sum(dim=2).T

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        by_entropy, by_confusion = gradients
        scores, classes, voxel_weights = (saved.flatten(1) for saved in ctx.saved_tensors)
        # The softmax turns the scores' gradient g into scores * (g - sum(scores * g)).
        # The cross-entropy adds (scores - one-hot truth) * weight.
        gradient = by_confusion.T.gather(1, classes.expand_as(scores)).mul_(scores)
        weights = by_entropy * voxel_weights
        gradient.addcmul_(scores, weights - gradient.sum(dim=0))
        return gradient.scatter_add_(0, classes, -weights).view(ctx.shape), None, None

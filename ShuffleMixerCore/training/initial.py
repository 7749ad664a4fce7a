"""The weights that a run starts from: fresh ones, or another model's."""

import torch
from torch import Tensor, nn

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.weights import Model, new_network
from ShuffleMixerCore.training.learning import Learning


def _head_prefix(network: nn.Module) -> str:
    """What the names of the output layer's weight and bias start with."""
    return [name for name, _ in network.named_parameters() if name.endswith(".bias")][-1].removesuffix("bias")


def head_of(network: nn.Module) -> tuple[Tensor, Tensor]:
    """The output layer's weight and bias."""
    weights, head = network.state_dict(), _head_prefix(network)
    return weights[head + "weight"], weights[head + "bias"]


def initial_network(card: ModelCard, learning: Learning, seed: int, source: Model | None = None) -> nn.Module:
    """`source` gives every layer before the head, and the outputs that the task inherits.

    Raises ValueError when the card's network cannot be built, or is not the source's.
    """
    torch.manual_seed(seed)
    network = new_network(card)
    weights, head = network.state_dict(), _head_prefix(network)
    learning.initialize_head(*head_of(network))
    if source is None:
        return network
    fresh, trained = ((c.network, c.patch_size, len(c.channels)) for c in (card, source.card))
    if fresh != trained:
        raise ValueError(
            f"fine-tuning keeps the network, the patch size and the channels of {source.card.name}"
        )
    outputs = learning.inherited_outputs(card, source.card)
    for name, tensor in source.network.state_dict().items():
        if name.startswith(head):
            weights[name][list(outputs)] = tensor[list(outputs.values())]
        else:
            weights[name].copy_(tensor)
    return network

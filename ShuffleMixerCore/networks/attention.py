"""Window attention on slices: equations 1, 2 and 9."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ShuffleMixerCore.networks.convolutions import trains_on_cpu
from ShuffleMixerCore.networks.layout import window_partition, window_reverse

_MAX_FUSED_WINDOWS = (
    65_535  # CUDA's limit for an axis of a kernel's grid; older torch does not split the batch
)


def _fused_attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    if len(query) <= _MAX_FUSED_WINDOWS:
        return F.scaled_dot_product_attention(query, key, value, attn_mask=bias)
    parts = zip(*(each.split(_MAX_FUSED_WINDOWS) for each in (query, key, value)), strict=True)
    return torch.cat([F.scaled_dot_product_attention(q, k, v, attn_mask=bias) for q, k, v in parts])


class WindowAttention(nn.Module):
    """W-MSA with relative position bias (equations 1 and 2). (N, S, S, C) in and out."""

    offset_index: Tensor

    def __init__(self, width: int, heads: int, attention_window: int, shuffle: bool) -> None:
        super().__init__()
        self.heads, self.attention_window, self.shuffle = heads, attention_window, shuffle
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        span = 2 * attention_window - 1
        self.position_bias = nn.Parameter(0.02 * torch.randn(heads, span * span))
        tokens = torch.cartesian_prod(
            torch.arange(attention_window), torch.arange(attention_window)
        )  # (M^2, 2)
        offsets = tokens[:, None] - tokens[None] + attention_window - 1
        self.register_buffer("offset_index", offsets[..., 0] * span + offsets[..., 1], persistent=False)

    def forward(self, slices: Tensor, encoder_keys_values: Tensor | None = None) -> Tensor:
        """`encoder_keys_values`, (N, S, S, 2 C) from `CrossMerge`, is added to the keys and values."""
        query, key, value = self._split(
            self.qkv(window_partition(slices, self.attention_window, self.shuffle)), 3
        )
        if encoder_keys_values is not None:
            skipped = self._split(
                window_partition(encoder_keys_values, self.attention_window, self.shuffle), 2
            )
            key, value = key + skipped[0], value + skipped[1]
        bias = self.position_bias[None, :, self.offset_index]  # (1, heads, M^2, M^2)
        scale = query.shape[-1] ** -0.5
        # On windows this small, the CPU's fused kernel is slower than plain products: Benchmarks/attention.py
        if query.is_cuda:
            attended = _fused_attention(query, key, value, bias.to(query.dtype))
        elif self.training:
            # The softmax and its gradient are fastest in the bias's float32, with the keys as the rows.
            scores = torch.add(bias.mT, (key @ query.mT).to(bias.dtype), alpha=scale)
            attended = scores.softmax(dim=-2).to(value.dtype).mT @ value
        else:
            attended = (query @ key.mT * scale + bias.to(query.dtype)).softmax(dim=-1) @ value
        windows = self.project(attended.transpose(1, 2).flatten(2))
        return window_reverse(windows, slices.shape[1], self.attention_window, self.shuffle)

    def _split(self, windows: Tensor, parts: int) -> tuple[Tensor, ...]:
        """(W, M^2, parts C) -> `parts` of (W, heads, M^2, C / heads)."""
        split = windows.unflatten(2, (parts, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # One copy here saves a copy in each matrix product, forward and backward.
        return (split.contiguous() if trains_on_cpu(self, windows) else split).unbind()


class CrossMerge(nn.Linear):
    """The encoder's half of equation 9: a point-wise map from its slices to keys and values."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 2 * width)

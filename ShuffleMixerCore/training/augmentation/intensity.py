"""Making a patch look as if another scanner, protocol or contrast phase had produced it."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ShuffleMixerCore.imaging.tensors import to_device
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.training.augmentation.interpolation import upsampled
from ShuffleMixerCore.training.planning.plan import Plan

UNENHANCED_HU = 40.0  # soft tissue without contrast agent
ENHANCED_HU = 200.0  # above this, mostly bone
_CLIPPED_LOW_HU, _CLIPPED_HIGH_HU = (-80, -25), (140, 220)


def vary_intensity(image: Tensor, classes: Tensor, plan: Plan, rng: np.random.Generator) -> Tensor:
    """`image` (channel, R, A, S) holds the card's first channels, normalized. Air stays 0."""
    card, amounts = plan.model, plan.augmentation
    channels = len(image)
    windows = [each.intensity_window() for each in card.normalizations[:channels]]

    def uniform(*shape: int) -> Tensor:
        return to_device(rng.uniform(-1, 1, shape).astype(np.float32), image.device)

    content = image != 0
    if amounts.contrast_agent and any(windows) and rng.random() < 0.6:
        factor, pairs = rng.uniform(0.25, 1.2) ** 2, zip(image, windows, strict=True)
        image = torch.stack(
            [_change_enhancement(own, window, factor) if window else own for own, window in pairs]
        )
    if amounts.label_shift and rng.random() < 0.5:
        shifts = uniform(channels, len(card.labels) + 1) * amounts.label_shift
        shifts[:, 0] = 0
        # Blurred, or the step at each label's edge would give the answer away.
        image = image + blurred(
            blurred(shifts.index_select(1, classes.clamp(min=0).flatten()).view(image.shape))
        )
    if amounts.gamma and rng.random() < 0.5:
        # The gamma curve leaves 0 and this intensity unchanged.
        levels = np.array([0.5 if window else 1.0 for window in windows], np.float32)
        level = to_device(levels, image.device)[:, None, None, None]
        image = (
            image.sign() * level * (image.abs() / level) ** (1 + amounts.gamma) ** uniform(channels, 1, 1, 1)
        )
    bias_field = amounts.bias_field * uniform(channels, 3, 3, 3)
    gain, shift = 1 + amounts.gain * uniform(channels, 1, 1, 1), amounts.shift * uniform(channels, 1, 1, 1)
    image = upsampled(bias_field + shift, image.shape[1:], align_corners=False).addcmul_(image, gain)
    if amounts.noise and rng.random() < 0.5:
        image.add_(_noise_like(image, rng), alpha=amounts.noise * rng.random())
    if amounts.noise and rng.random() < 0.5:  # from soft to sharp reconstruction kernels
        image = torch.lerp(image, blurred(image), rng.uniform(-1.5, 0.7))
    if amounts.thickest_slice_mm > card.spacing_mm[2] and rng.random() < 0.3:
        image = _thick_slices(image, rng.uniform(1, amounts.thickest_slice_mm / card.spacing_mm[2]))
    image = image.where(content, 0)
    if amounts.missing_channel and rng.random() < amounts.missing_channel:
        image.masked_fill_(_dropped_channels(image, card, rng)[:, None, None, None], 0)
    for channel, window in zip(image, windows, strict=True):
        if window:
            channel.clamp_(0, 1)
    return image


def clipped(image: Tensor, card: ModelCard, rng: np.random.Generator) -> Tensor:
    """As a CT that was stored in a narrow soft-tissue window, where fat and air look alike."""
    limits_hu, image = (rng.uniform(*_CLIPPED_LOW_HU), rng.uniform(*_CLIPPED_HIGH_HU)), image.clone()
    for channel, normalization in zip(image, card.normalizations, strict=False):
        if window := normalization.intensity_window():
            channel.clamp_(*((hu - window[0]) / (window[1] - window[0]) for hu in limits_hu))
    return image


def _noise_like(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Standard normal. A GPU draws its own, from a seed that `rng` gives."""
    if image.is_cpu:
        return torch.from_numpy(rng.standard_normal(image.shape, np.float32))
    generator = torch.Generator(image.device).manual_seed(int(rng.integers(2**63)))
    return torch.randn(image.shape, generator=generator, device=image.device)


def _dropped_channels(image: Tensor, card: ModelCard, rng: np.random.Generator) -> Tensor:
    """bool (channel): some of the patch's channels without which the model still runs. Fewer are likelier.

    The choice is made in tensors, so that the host need not wait to learn which channels are empty.
    """
    present, channels = image.flatten(1).any(dim=1), torch.arange(len(image), device=image.device)
    if not card.needs_one_of:
        return (channels == int(rng.integers(len(image)))) & present.all()
    suffices = to_device(np.array([each.name in card.needs_one_of for each in card.channels]), image.device)
    kept, goes_on = present, present.any()
    for index in rng.permutation(len(image)).tolist():
        others = kept & (channels != index)
        drops = goes_on & kept[index] & (others & suffices).any()
        kept = others.where(drops, kept)
        if rng.random() < 0.5:
            goes_on = goes_on & ~drops
    return ~kept


def _change_enhancement(image: Tensor, intensity_window: tuple[float, float], factor: float) -> Tensor:
    """Scale what contrast agent adds to soft tissue. Fat, muscle and dense bone stay as they are."""
    low, high = intensity_window
    plain, bright = ((hu - low) / (high - low) for hu in (UNENHANCED_HU, ENHANCED_HU))
    enhancement = (image - plain).clamp(0, bright - plain)
    not_bone = ((1 - image) / max(1 - bright, 1e-3)).clamp(0, 1)
    return image + (factor - 1) * enhancement * not_bone


def blurred(image: Tensor) -> Tensor:
    """The kernel (1, 2, 1) / 4 along each spatial axis, with the border repeated."""
    image = image / 4**3
    for axis in (1, 2, 3):
        last, total = image.shape[axis] - 1, 2 * image
        total.narrow(axis, 1, last).add_(image.narrow(axis, 0, last))
        total.narrow(axis, 0, last).add_(image.narrow(axis, 1, last))
        for border in (0, last):
            total.select(axis, border).add_(image.select(axis, border))
        image = total
    return image


def _thick_slices(image: Tensor, factor: float) -> Tensor:
    size = image.shape[-1]
    thick = F.interpolate(
        torch.eye(size, device=image.device)[None], max(round(size / factor), 1), mode="area"
    )
    return image @ F.interpolate(thick, size, mode="linear")[0]

from dataclasses import replace

import pytest
import torch
from Support import equations
from torch.testing import assert_close

from ShuffleMixerCore.networks.attention import CrossMerge, WindowAttention
from ShuffleMixerCore.networks.block import (
    ChannelEnhance,
    ShuffleMixerBlock,
    SliceLayer,
    SliceMixing,
    SpatialEnhance,
    ViewAggregator,
)
from ShuffleMixerCore.networks.config import ShuffleMixerConfig

CONFIG = ShuffleMixerConfig(widths=(4,), depths=(1,), decoder_depths=(), heads=(2,), attention_window=2)


@pytest.fixture(autouse=True)
def _seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def scrambled(module):
    """No zero bias or unit scale is left that could hide a missing term."""
    for name, tensor in module.double().state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(*((0.5, 1.5) if name.endswith("running_var") else (-0.5, 0.5)))
    return module.eval()


def tokens(*shape):
    return torch.randn(*shape, dtype=torch.float64)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("size", "window"), [(6, 2), (6, 3), (8, 4)])
def test_window_attention_follows_equations_1_and_2(size, window, shuffle):
    layer, slices = scrambled(WindowAttention(6, 2, window, shuffle)), tokens(2, size, size, 6)
    expected = equations.window_attention(layer, slices[1])
    assert_close(layer(slices)[1], expected)
    assert_close(layer.train()(slices)[1], expected)  # through torch's own attention


@pytest.mark.parametrize("ases", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_slice_layer_follows_equation_3_and_with_ases_equation_6(shuffle, ases):
    layer, slices = scrambled(SliceLayer(replace(CONFIG, ases=ases), 0, 6, shuffle)), tokens(2, 6, 6, 4)
    assert layer.depthwise.kernel_size == (5, 5)
    assert (layer.spatial_enhance is not None) == (layer.channel_enhance is not None) == ases
    assert_close(layer(slices)[1], equations.slice_layer(layer, slices[1]))


def test_slice_mixing_follows_equation_4():
    layer, stacks = scrambled(SliceMixing(5, 3, 2)), tokens(6, 3, 3, 3, 5)
    assert_close(layer(stacks.flatten(0, 1))[12:15], equations.slice_mixing(layer, stacks[4]))


def test_the_view_aggregator_follows_equation_5():
    layer, views = scrambled(ViewAggregator(5)), tokens(3, 2, 3, 3, 3, 5)
    assert_close(layer(views.flatten(0, 2))[1], equations.view_aggregator(layer, views[:, 1]))


def test_spatial_enhancement_follows_equation_7():
    layer, slices = scrambled(SpatialEnhance()), tokens(2, 5, 5, 4)
    assert_close(layer(slices)[1], equations.spatial_enhance(layer, slices[1]))


def test_channel_enhancement_follows_equation_8():
    layer, slices = scrambled(ChannelEnhance(4)), tokens(2, 5, 5, 4)
    assert_close(layer(slices)[1, 0, 0], equations.channel_enhance(layer, slices[1]))


def test_cross_merge_follows_equation_9():
    layer, merge = scrambled(WindowAttention(6, 2, 2, shuffle=False)), scrambled(CrossMerge(6))
    decoder, encoder = tokens(2, 2, 6, 6, 6)
    expected = equations.window_attention(layer, decoder[1], encoder[1], merge)
    assert_close(layer(decoder, merge(encoder))[1], expected)


def test_a_whole_block_follows_figure_2_with_one_set_of_weights_for_all_views():
    layer, volumes = scrambled(ShuffleMixerBlock(CONFIG, 0, 4)), tokens(2, 4, 4, 4, 4)
    assert (layer.plain.attention.shuffle, layer.shuffled.attention.shuffle) == (False, True)
    assert_close(layer(volumes)[0][1], equations.block(layer, volumes[1]))


def test_views_that_see_the_same_slices_give_the_same_features():
    volume = tokens(1, 4, 4, 4, 4)
    orders = [(1, 2, 3), (1, 3, 2), (2, 1, 3), (2, 3, 1), (3, 1, 2), (3, 2, 1)]
    symmetric = sum(volume.permute(0, *order, 4) for order in orders)
    layer = scrambled(ShuffleMixerBlock(CONFIG, 0, 4))
    first, second, third = layer(symmetric)[1].chunk(3)
    assert_close(first, second)
    assert_close(first, third)
    assert not torch.allclose(*layer(volume)[1].chunk(3)[:2])

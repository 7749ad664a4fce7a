"""The networks from MONAI. Swin UNETR is left out, since its smallest patch takes a CPU too long."""

import pytest
import torch

from ShuffleMixerCore.networks.build import build_network, preset_sizes
from ShuffleMixerCore.networks.freezing import frozen

SIZES = {
    "dynunet": preset_sizes("dynunet", "small"),
    "unetr": preset_sizes("unetr", "small"),
    "segresnet": {"filters": 8, "blocks_down": [1, 1], "blocks_up": [1]},
    "residual-unet": {"channels": [4, 8], "residual_units": 1},
}


@pytest.mark.parametrize("architecture", SIZES)
def test_a_frozen_network_computes_what_it_does_on_the_cpu(gpu, architecture):
    torch.manual_seed(0)
    patch_size = (32, 32, 32)
    network = build_network(architecture, SIZES[architecture], 1, 2, patch_size).eval()
    patch = torch.rand(1, 1, *patch_size)
    with torch.no_grad():
        expected = network(patch)
        with gpu.autocast():
            result = frozen(network, gpu.torch_device, gpu.precision)(patch.cuda())
    assert (result.cpu() - expected).norm() < 0.1 * expected.norm()

"""The limits of a GPU: its memory, the size of a kernel's grid, and the errors that tell of them."""

from dataclasses import replace

import pytest
import torch
from Support.cards import changed
from Support.phantoms import CARD, phantom

from ShuffleMixerCore.models.card import Label
from ShuffleMixerCore.models.weights import Model, new_network
from ShuffleMixerCore.networks.attention import WindowAttention
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.segmentation.pipeline import segment
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.survey import survey
from ShuffleMixerCore.training.planning import automatic
from ShuffleMixerCore.training.segmentation.loss import DiceCrossEntropy

NO_ENGINE = "FIND was unable to find an engine to execute this computation"


def organs(count):
    return tuple(Label(value, f"organ {value}", (0, 0, 0)) for value in range(1, count + 1))


def test_attention_takes_more_windows_than_a_kernels_grid(gpu):
    layer, slices = WindowAttention(8, 1, 2, shuffle=False).eval(), torch.randn(65_536 + 9, 2, 2, 8)
    with torch.no_grad():
        expected = layer(slices)
        torch.testing.assert_close(layer.cuda()(slices.cuda()).cpu(), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("message", [NO_ENGINE, "Unable to find a valid cuDNN algorithm to run convolution"])
def test_the_cpu_takes_over_when_no_algorithm_of_cudnn_has_room(gpu, message):
    class Crowded(torch.nn.Conv3d):
        def forward(self, patches):
            if patches.is_cuda:
                raise RuntimeError(message)
            return super().forward(patches)

    result = segment({"ct": phantom()[0]}, Model(CARD, Crowded(1, 3, 1)), gpu)
    assert not result.device.is_gpu
    assert any("with the CPU" in warning for warning in result.warnings)


@pytest.mark.parametrize(("message", "remedy"), [(NO_ENGINE, "lack kernels"), ("out of memory", "Close the")])
def test_a_test_kernel_without_an_engine_is_not_blamed_on_memory(gpu, monkeypatch, message, remedy):
    def fail(*_):
        raise RuntimeError(message)

    monkeypatch.setattr(torch.nn.functional, "conv3d", fail)
    assert remedy in choose_device().remedy


@pytest.mark.parametrize(
    ("gigabytes", "labels", "edge"),
    [(8, 13, 96), (8, 104, 64), (12, 104, 96), (24, 104, 128), (24, 250, 96), (4, 13, 64), (4, 250, 48)],
)
def test_the_plans_patch_shrinks_with_the_number_of_labels(simulate, ball_data, gigabytes, labels, edge):
    dataset = find_dataset(ball_data)
    case = survey([dataset], SILENT)["case0"]
    facts = [replace(case, extent=case.spacing * 200)]
    with simulate(gigabytes):
        plan = automatic.derive_plan(
            replace(dataset, labels=organs(labels)), facts, choose_device(), "shuffle-mixer"
        )
    assert (plan.model.patch_size, plan.optimization.batch) == ((edge,) * 3, 2)


@pytest.mark.scores
def test_the_plans_bytes_per_voxel_cover_a_pass_with_104_partial_labels(simulate):
    with simulate():
        gpu = choose_device()
        card = changed(CARD, network=automatic.planned_network("shuffle-mixer", gpu), patch_size=32)
        card = replace(card, labels=organs(104))
        network, loss = new_network(card).cuda(), DiceCrossEntropy(card).cuda()
        peaks = []
        for batch in (2, 3):
            torch.cuda.reset_peak_memory_stats()
            candidates = torch.ones(batch, 105, *card.patch_size, dtype=torch.bool, device="cuda")
            with gpu.autocast():
                logits = network(torch.ones(batch, 1, *card.patch_size, device="cuda"))
            torch.autograd.grad(loss(logits, candidates), logits)  # memory only falls after this
            peaks.append(torch.cuda.max_memory_allocated())
            del candidates, logits
    planned = automatic._BYTES_PER_VOXEL + 105 * automatic._BYTES_PER_VOXEL_AND_CLASS
    assert 0.7 * planned < (peaks[1] - peaks[0]) / 32**3 < planned

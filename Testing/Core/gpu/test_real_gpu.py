import pytest
import torch
from Support.phantoms import dice

from ShuffleMixerCore.commands.demo import example_scan
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.pipeline import segment

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def liver(device, progress):
    result = segment({"ct": read_volume(example_scan())}, load_model(find_model("abdomen")), device, progress)
    return result.labels.voxels == 6, result.device


def test_the_gpu_finds_the_same_liver_as_the_cpu():
    mask, device = liver(choose_device(), Progress())
    assert device.is_gpu
    assert dice(mask, liver(choose_device("cpu"), Progress())[0]) > 0.99


def test_a_gpu_that_is_really_full_hands_over_to_the_cpu():
    device, warnings = choose_device("cuda"), []
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(20e6 / torch.cuda.get_device_properties(0).total_memory)
    try:
        mask, finisher = liver(device, Progress(warn=warnings.append))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert mask.any()
    assert not finisher.is_gpu
    assert any("with the CPU" in warning for warning in warnings)


def test_training_on_the_gpu_learns(cli, ball_data, recipe, tmp_path):
    result = cli("train", "--data", ball_data, "--output", tmp_path, "--recipe", recipe, "--steps", 120)
    assert "GPU (" in result.out
    assert min(read_card(tmp_path).provenance.dice.values()) > 0.85

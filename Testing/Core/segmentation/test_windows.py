import numpy as np
import pytest
import torch
from monai.inferers import sliding_window_inference
from Support.phantoms import CARD

from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import RunError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.windows import predict

CPU = Device(torch.device("cpu"), torch.float32, "for a test")


class PretendedGpu(Device):
    is_gpu = True


class Cramped(torch.nn.Conv3d):
    """Runs out of GPU memory on more than `room` windows, until it is moved to the CPU."""

    room = 99

    def forward(self, windows):
        if len(windows) > self.room:
            raise torch.cuda.OutOfMemoryError("no room")
        return super().forward(windows)

    def cpu(self):
        self.room = 99
        return self


def model(kernel):
    torch.manual_seed(0)
    return Model(CARD, Cramped(1, 3, kernel, padding="same"))


def image(*shape):
    return np.random.default_rng(0).uniform(0.1, 1, (1, *shape)).astype(np.float32)


def test_blending_agrees_with_monai():
    blurring, voxels = model(5), image(32, 24, 40)
    # Handed over as a map, since MONAI raises the tails of its own Gaussian to a floor.
    bell = torch.signal.windows.gaussian(16, std=2)
    with torch.no_grad():
        expected = sliding_window_inference(
            torch.from_numpy(voxels)[None],
            roi_size=16,
            sw_batch_size=4,
            predictor=lambda windows: blurring.network(windows).softmax(1),
            overlap=0.5,
            roi_weight_map=bell[:, None, None] * bell[:, None] * bell,
        )
    assert np.allclose(predict(blurring, voxels, CPU, 0.5, SILENT).values, expected[0], atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_each_voxel_gets_its_own_scores_whatever_the_shape_and_overlap(seed):
    rng, pointwise = np.random.default_rng(seed), model(1)
    voxels = image(*rng.integers(3, 45, 3))
    expected = pointwise.network(torch.from_numpy(voxels)).softmax(0).detach()
    assert np.allclose(
        predict(pointwise, voxels, CPU, rng.uniform(0, 0.7), SILENT).values, expected, atol=1e-5
    )


def test_empty_space_is_background():
    voxels = image(90, 20, 20)
    voxels[:, :4] = voxels[:, 10:80] = 0
    scores = predict(model(1), voxels, CPU, 0.5, SILENT).values
    assert np.allclose(scores.sum(axis=0), 1, atol=1e-5)
    assert np.allclose(scores[0, [0, 45]], 1)


@pytest.mark.parametrize(("room", "ends_on_gpu"), [(5, True), (0, False)])
def test_without_gpu_memory_batches_shrink_and_then_the_cpu_takes_over(room, ends_on_gpu):
    cramped, voxels, warnings = model(3), image(40, 40, 40), []
    expected = predict(cramped, voxels, CPU, 0.5, SILENT).values
    cramped.network.room = room
    scores = predict(cramped, voxels, PretendedGpu(**vars(CPU)), 0.5, Progress(warn=warnings.append))
    assert np.allclose(scores.values, expected, atol=0.02)
    assert scores.device.is_gpu == ends_on_gpu
    assert "16 windows" in warnings[0]
    assert ("4 windows" if ends_on_gpu else "with the CPU") in warnings[-1]


def test_nan_from_the_network_is_an_error_and_not_an_empty_mask():
    broken = model(1)
    broken.network.bias.data[1] = torch.nan
    with pytest.raises(RunError, match="NaN"):
        predict(broken, image(16, 16, 16), CPU, 0.5, SILENT)

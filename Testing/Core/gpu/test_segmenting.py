"""Segmentation and growth on a GPU, against the same job on the CPU."""

from dataclasses import replace
from typing import get_args, get_type_hints

import numpy as np
import pytest
import torch
from Support import nnunets
from Support.cards import changed
from Support.heads import made_up_head
from Support.phantoms import CARD, dice, phantom, reoriented

from ShuffleMixerCore.growth.prediction import predict_growth
from ShuffleMixerCore.inference.quality import QUALITIES
from ShuffleMixerCore.models.cache import cached_model, free_gpu
from ShuffleMixerCore.models.card import Channel, Region
from ShuffleMixerCore.models.library import GROWTH_MODEL, find_model
from ShuffleMixerCore.models.stages import Crop, Mask, Normalization, Register, Trim
from ShuffleMixerCore.models.weights import Model, load_model
from ShuffleMixerCore.preprocessing.normalization import normalize
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.head import examine_head
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.pipeline import segment

CPU = choose_device("cpu")
SCAN = reoriented(phantom(7, (34, 32, 16), (1.5, 1.5, 2.5))[0], (1, 0, 2), (True, False, False))
SMALL = {"ct": phantom(7, (22, 16, 10), (2.3, 2.3, 2.3))[0]}
RIGHT_HALF = np.array([[15, 0, 0, 15], [0, 30, 0, 0], [0, 0, 30, 0], [0, 0, 0, 1.0]])
NNUNETS = {
    "folds and mirroring": {"folds": (0, 1), "mirror_axes": (1,)},
    "blended features": {"labels": tuple("abcdefg")},
    "regions": {"labels": {"background": 0, "whole": [1, 2], "core": 2}, "regions_class_order": [1, 2]},
}


def check_agreement(model, gpu, volumes=None, agreement=0.995, **options):
    volumes, options = volumes or {"ct": SCAN}, SegmentOptions(force=True, **options)
    expected, result = (segment(volumes, model, device, options=options) for device in (CPU, gpu))
    assert result.device.is_gpu
    assert np.mean(expected.labels.voxels > 0) > 1 - agreement
    assert np.mean(result.labels.voxels == expected.labels.voxels) > agreement
    assert result.confidence == pytest.approx(expected.confidence, abs=0.03)
    if options.uncertainty:
        assert np.abs(result.uncertainty.voxels.astype(int) - expected.uncertainty.voxels).mean() < 2


@pytest.fixture
def model(ball_model):
    """With every step after the network: mirroring, one component per label, filled cavities and a total."""
    model = load_model(ball_model)
    labels = tuple(replace(label, single=True, solid=label.value == 1) for label in model.card.labels)
    return replace(
        model, card=changed(model.card, labels=labels, mirror=True, totals=(Region("both", (1, 4)),))
    )


@pytest.fixture
def nnunet(cli, tmp_path):
    def imported(plans=None, **results):
        nnunets.write_results(tmp_path / "results", plans or nnunets.plans(), **results)
        assert cli("import-nnunet", tmp_path / "results", "--output", tmp_path / "model").code == 0
        return load_model(tmp_path / "model")

    return imported


@pytest.mark.parametrize("quality", QUALITIES)
def test_each_quality_with_its_uncertainty(gpu, model, quality):
    check_agreement(model, gpu, quality=quality, uncertainty=True)


def test_a_region(gpu, model):
    check_agreement(model, gpu, region=RIGHT_HALF, uncertainty=True)


def test_blended_logits_as_in_published_models(gpu, model):
    card = changed(model.card, mirror=False, average="logits", skip_empty=False, padding="replicate")
    check_agreement(replace(model, card=changed(card, restore="nearest")), gpu)


def test_every_stage(gpu, ball_model):
    network = torch.nn.Conv3d(2, 3, 1)  # draws by thresholds on the first channel
    network.weight.data.zero_()[:, 0, 0, 0, 0] = torch.tensor([0, 80, 40])
    network.bias.data = torch.tensor([0.0, -48, -18])
    inner = {"model": str(ball_model), "margin_mm": 6}
    card = replace(
        CARD,
        channels=(Channel("a", "A"), Channel("b", "B")),
        modality="other",
        preprocessing=(Register(), Trim(), Mask(**inner), Crop(**inner), *CARD.preprocessing),
    )
    scan = phantom(7, (40, 40, 32))[0]
    volumes = {"a": scan, "b": scan.with_voxels(-np.abs(scan.voxels - 250))}
    check_agreement(Model(card, network), gpu, volumes, agreement=0.998, stage_results=True)


@pytest.mark.parametrize("method", get_args(get_type_hints(Normalization)["method"]))
def test_every_normalization(gpu, method):
    limits = {"low": -100, "high": 200} if method in ("intensity_window", "min-max", "fixed_z-score") else {}
    normalization = Normalization(method, **limits, **({"mean": 5, "std": 9} if "fixed" in method else {}))
    values = torch.from_numpy((SCAN.voxels + 1000).astype(np.float32))
    result = normalize(normalization, values.to(gpu.torch_device))
    assert result.is_cuda
    torch.testing.assert_close(result.cpu(), normalize(normalization, values), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("kind", "quality"), list(zip(NNUNETS, ("best", "standard", "fast"), strict=True)))
def test_an_nnunet(gpu, nnunet, kind, quality):
    check_agreement(nnunet(**NNUNETS[kind]), gpu, SMALL, agreement=0.95, quality=quality, uncertainty=True)


def test_growth(gpu):
    patient, model = made_up_head(spacing=(2.5, 2.5, 5)), load_model(find_model(GROWTH_MODEL))
    head, mask = examine_head(patient.ct), patient.mask.voxels > 0
    expected, result = (predict_growth(head, mask, model, device, SILENT) for device in (CPU, gpu))
    assert result.device.is_gpu
    assert dice(result.scenario().mask, expected.scenario().mask) > 0.98


def test_an_idle_worker_frees_the_gpu(gpu, nnunet, tmp_path):
    nnunet()
    model = cached_model(tmp_path / "model")
    segment(SMALL, model, gpu, options=SegmentOptions(force=True, quality="fast"))
    assert all(weight.is_cuda for weight in model.network.parameters())
    free_gpu()
    assert all(weight.is_cpu for weight in model.network.parameters())


@pytest.mark.parametrize("kind", ["ours", "nnunet"])
def test_blending_moves_to_the_host_when_the_gpu_has_no_room_for_it(gpu, model, nnunet, kind, monkeypatch):
    monkeypatch.setattr(type(gpu), "free_bytes", lambda _: 10_000)
    if kind == "ours":
        check_agreement(replace(model, card=changed(model.card, mirror=False)), gpu, quality="best")
    else:
        check_agreement(nnunet(**NNUNETS["blended features"]), gpu, SMALL, agreement=0.95, uncertainty=True)


@pytest.mark.parametrize(("kilobytes", "on_gpu"), [(1500, True), (400, False), (10, False)])
def test_a_full_gpu_takes_smaller_batches_and_then_hands_over(simulate, model, kilobytes, on_gpu):
    expected, warnings = segment({"ct": SCAN}, model, CPU), []
    with simulate() as rules:
        device, rules.limit = choose_device("cuda"), 1000 * kilobytes
        result = segment({"ct": SCAN}, model, device, Progress(warn=warnings.append))
        assert rules.allocated == 0
    assert "ran out of memory" in warnings[0]
    assert result.device.is_gpu == on_gpu
    assert dice(result.labels.voxels > 0, expected.labels.voxels > 0) > 0.98

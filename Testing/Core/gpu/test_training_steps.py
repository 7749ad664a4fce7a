"""Training on a GPU: whole runs, and how often one step makes the host wait."""

from contextlib import closing
from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from Support.cards import changed
from Support.heads import made_up_head
from Support.phantoms import CARD, phantom, save, tiny_recipe
from torch.nn.utils import parameters_to_vector

from ShuffleMixerCore.commands.simulate import simulate as simulate_pairs
from ShuffleMixerCore.models.card import Channel, Label, Network, read_card
from ShuffleMixerCore.models.weights import new_network
from ShuffleMixerCore.networks.build import preset_sizes
from ShuffleMixerCore.training import loop
from ShuffleMixerCore.training.data.cached_case import CachedCase
from ShuffleMixerCore.training.growth.learning import GrowthLearning
from ShuffleMixerCore.training.optimizer import make_optimizers
from ShuffleMixerCore.training.planning.plan import Augmentation, Optimization, Plan
from ShuffleMixerCore.training.segmentation.learning import SegmentationLearning
from ShuffleMixerCore.training.trainer import Trainer

EVERY_AUGMENTATION = Augmentation(
    **{field.name: field.default or (True if field.type is bool else 0.7) for field in fields(Augmentation)}
    | {"thickest_slice_mm": 8}
)
TWO_CHANNELS = replace(CARD, channels=(*CARD.channels, Channel("late", "Late")), spares_a_channel=True)
MANY_LABELS = replace(
    TWO_CHANNELS,
    labels=tuple(Label(value, f"organ {value}", (0, 0, 0)) for value in range(1, 31)),
    needs_one_of=("ct",),
)


def cached(folder, channels=2, candidates=None):
    scan, truth = phantom()
    image = np.stack([(scan.voxels + 125).clip(0, 400) / 400] * channels)
    classes = np.where(truth.voxels == 1, 1, 2 * (scan.voxels > -500)).astype(np.uint8)
    (case := CachedCase(folder)).write(image, classes, candidates)
    return [case]


@pytest.fixture(params=["full labels", "partial labels", "growth"])
def task(request, tmp_path):
    """The task's `Learning`, a card and the cases."""
    if request.param == "growth":
        # Like a growth model, this card has two inputs and three outputs.
        return GrowthLearning(), TWO_CHANNELS, cached(tmp_path, channels=7)
    if request.param == "full labels":
        return SegmentationLearning(), TWO_CHANNELS, cached(tmp_path)
    candidates = np.eye(31, dtype=bool)
    candidates[0, 3:] = True
    return SegmentationLearning(), MANY_LABELS, cached(tmp_path, candidates=candidates)


@pytest.mark.parametrize(("batch", "precision"), [(1, torch.float16), (32, None)])
def test_a_step_with_its_sampling_waits_at_most_twice(gpu, count_waits, task, batch, precision):
    (learning, card, cases), device = task, replace(gpu, precision=precision or gpu.precision)
    plan = Plan(card, Optimization(batch=batch), EVERY_AUGMENTATION)
    trainer = Trainer(new_network(card), learning.loss(plan), plan.optimization, device)
    sampler = learning.sampler(cases, plan, gpu.torch_device)
    with count_waits() as waits:
        loss = trainer.step(*sampler.batch(0), 0.5)
    assert np.isfinite(loss)
    assert len(waits) == 1 + (card is MANY_LABELS), waits


def test_the_gpu_cuts_the_patches_that_the_cpu_cuts_and_finds_the_same_loss(gpu, task):
    learning, card, cases = task
    alike = replace(EVERY_AUGMENTATION, noise=0, fading=0, lesions=0)  # these take other random numbers there
    plan = Plan(card, Optimization(batch=3, class_balance=0.5), alike)
    outputs, results = torch.randn(3, card.output_count(), *card.patch_size), []
    for torch_device in (torch.device("cpu"), gpu.torch_device):
        with closing(learning.sampler(cases, plan, torch_device).batches_from(4)) as batches:
            images, truth = next(batches)
        loss = learning.loss(plan).to(torch_device)(outputs.to(torch_device), truth)
        results.append((images.cpu(), loss.item()))
    assert images.is_cuda
    assert (results[0][0] - results[1][0]).abs().mean() < 1e-3
    assert results[0][1] == pytest.approx(results[1][1], rel=1e-3)


def test_a_step_whose_gradients_overflow_changes_no_weight_and_lowers_the_scale(gpu, tmp_path):
    learning, plan = SegmentationLearning(), Plan(TWO_CHANNELS)
    device = replace(gpu, precision=torch.float16)
    trainer = Trainer(new_network(plan.model), learning.loss(plan), plan.optimization, device)
    batch = learning.sampler(cached(tmp_path), plan, gpu.torch_device).batch(0)
    for scale, learns in ((2.0**40, False), (1.0, True)):
        before = parameters_to_vector(trainer.network.parameters())
        trainer.scaler = torch.amp.GradScaler("cuda", scale)
        trainer.step(*batch, 0.5)
        assert torch.equal(parameters_to_vector(trainer.network.parameters()), before) != learns
        assert trainer.scaler.get_scale() == (scale if learns else scale / 2)


def test_muon_takes_few_operations(simulate):
    card = changed(
        CARD, network=Network("shuffle-mixer", preset_sizes("shuffle-mixer", "medium")), patch_size=32
    )
    with torch.device("meta"):  # nothing is computed
        network = new_network(card)
    muon = make_optimizers(network, Optimization(), torch.bfloat16)[1]
    for weight in network.parameters():
        weight.grad = torch.empty_like(weight)
    muon.step()
    with simulate() as rules:
        for weight, state in muon.state.items():
            for tensor in (weight, weight.grad, state["momentum"]):
                rules.allocate(tensor)
        muon.step()
    assert len(muon.state) < rules.operations.total() < 700


def test_a_run_stops_resumes_and_is_scored(gpu, cli, ball_data, recipe, tmp_path, monkeypatch):
    tuned = []

    def stopping(self, images, truth, fraction, step=Trainer.step):
        tuned.append(torch.backends.cudnn.benchmark)
        if len(tuned) == 2:
            raise KeyboardInterrupt
        return step(self, images, truth, fraction)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_VALIDATION_BATCHES", 1)
    monkeypatch.setattr(Trainer, "step", stopping)
    options = ("train", "--data", ball_data, "--output", tmp_path)
    assert cli(*options, "--recipe", recipe, "--steps", 3).code == 1
    result = cli(*options, "--resume")
    assert (result.code, "GPU (" in result.out) == (0, True), result.err
    assert read_card(tmp_path).provenance.scored_on
    assert tuned == [True] * 4
    assert not torch.backends.cudnn.benchmark


def test_a_growth_model_trains_and_is_scored(gpu, cli, tmp_path, monkeypatch):
    head = made_up_head(radii=None, spacing=(2.5, 2.5, 4)).ct
    simulate_pairs([save(head, tmp_path / f"{name}.nii") for name in "ab"], ["b"], (1, 1), tmp_path)
    monkeypatch.setattr(loop, "_VALIDATION_BATCHES", 1)
    options = ("--recipe", tiny_recipe(tmp_path / "tiny.json"), "--steps", 2, "--output", tmp_path / "run")
    result = cli("train", "--data", tmp_path / "pairs.csv", *options)
    assert (result.code, "GPU (" in result.out) == (0, True), result.err
    assert read_card(tmp_path / "run").provenance.scored_on

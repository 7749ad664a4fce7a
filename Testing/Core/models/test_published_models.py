"""The published cards, against MONAI's own pipeline on random weights in the publisher's architecture."""

import functools
import os
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from monai.transforms import Compose
from scipy import ndimage
from Support import phantoms
from Support.cards import changed
from Support.monai_pipelines import PIPELINES, swin_unetr
from Support.windows import IS_WINDOWS

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models import library
from ShuffleMixerCore.models.card import Network, read_card, write_card
from ShuffleMixerCore.models.installation import import_model
from ShuffleMixerCore.models.source import SOURCE_FILE
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.preprocessing.network_input import network_input
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.records import write_json
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.pipeline import segment

FULL_SIZE = bool(os.environ.get("SHUFFLEMIXER_FULL_SIZE"))
# In patches. Each scan needs several along one axis and padding along another.
EXTENTS = {"monai-spleen": (1.9, 1.2, 0.8), "monai-brats": (1, 1, 155 / 160) if FULL_SIZE else (1.4, 1, 0.9)}
# Under Wine one small class differs from MONAI's, by about as much as one tie that rounding decides.
LEAST_VOXELS = 205 if IS_WINDOWS else 100


def scan(name, card, patch_size):
    """A body of blotches, stored as LPS. A CT is finer than the model's grid in-plane and coarser across."""
    rng = np.random.default_rng(0)
    spacing = np.multiply(card.spacing_mm, (0.613, 0.613, 1.37) if card.modality == "CT" else 1)
    shape = np.round(np.multiply(EXTENTS.get(name, (1.4, 0.9, 0.8)), patch_size) * card.spacing_mm / spacing)
    right, anterior, _ = np.meshgrid(*(np.linspace(-1, 1, int(size)) for size in shape), indexing="ij")
    inside, volumes = np.hypot(right - 0.08, anterior) < 0.88, {}
    for channel in card.channels:
        texture = ndimage.gaussian_filter(rng.normal(size=inside.shape), 2)
        texture /= texture.std()
        if card.modality == "CT":
            voxels = np.where(inside, 40 + 110 * texture, -1000)
        else:  # with a vessel that is far brighter than our own z-score lets through
            voxels = np.where(inside, 500 + 100 * texture.clip(-4) + 2000 * (texture > 2.8), 0)
        affine = np.diag([*spacing * (-1, -1, 1), 1])
        volumes[channel.name] = Volume(voxels.astype(np.int16), affine, channel.name)
    return volumes


def balanced(network, logits):
    """Random weights mostly favor one class. This shifts the last bias so that all have the same chance."""
    bias = [tensor for name, tensor in network.named_parameters() if name.endswith("bias")][-1]
    shift = logits.flatten(1).median(dim=1).values
    bias.data -= shift
    return logits - shift[:, None, None, None]


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """Imports a file of random weights under the real card, and has MONAI segment a scan with them."""

    @functools.cache
    def run(name):
        theirs, card, folder = (
            PIPELINES[name],
            read_card(library.CATALOG / name),
            tmp_path_factory.mktemp(name),
        )
        patch_size = theirs.patch_size if FULL_SIZE else theirs.small_patch_size
        sizes = theirs.sizes | ({} if FULL_SIZE else theirs.small_sizes)
        torch.manual_seed(0)
        network, volumes = theirs.build(patch_size, **sizes), scan(name, card, patch_size)
        labels = theirs.labels(balanced(network, theirs.logits(network, patch_size, volumes)), volumes)
        torch.save(theirs.as_file(network.state_dict()), folder / "file.pt")

        source = library.published_source(name)
        card = changed(card, network=Network(card.network.architecture, sizes), patch_size=patch_size)
        # Random weights draw implausible organs, which would start the long orientation search.
        write_card(replace(card, expects=replace(card.expects, structures={})), folder / name)
        write_json(folder / name / SOURCE_FILE, asdict(replace(source, md5=None)))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(library, "CATALOG", folder)
            patch.setenv("SHUFFLEMIXER_MODELS", str(folder / "installed"))
            model = load_model(import_model(name, folder / "file.pt"))
        return SimpleNamespace(model=model, volumes=volumes, labels=labels, network=network)

    return run


def ours(model, volumes, **options):
    return segment(volumes, model, choose_device("cpu"), options=SegmentOptions(force=True, **options))


def dice_per_class(found, expected):
    values, counts = np.unique(expected, return_counts=True)
    return [phantoms.dice(found == value, expected == value) for value in values[counts >= LEAST_VOXELS]]


def test_the_five_cards_have_the_publishers_sizes_and_say_that_they_are_untried():
    assert [name for name in library.published_names() if name.startswith("monai")] == list(PIPELINES)
    for name, theirs in PIPELINES.items():
        card, source = read_card(library.CATALOG / name), library.published_source(name)
        assert (card.network.sizes, card.patch_size) == (theirs.sizes, theirs.patch_size)
        assert source.url.startswith("https://developer.download.nvidia.com/")
        assert source.caveat == "not yet run with the published weights"
        assert source.caveat in card.provenance.limits
        assert all(label.terminology and not label.single for label in card.labels)


@pytest.mark.parametrize(
    ("name", "least_classes"), list(zip(PIPELINES, (4, 2, 12, 12, 40), strict=True)), ids=list(PIPELINES)
)
def test_our_result_is_that_of_monais_own_pipeline(trial, name, least_classes):
    case = trial(name)
    dice = dice_per_class(ours(case.model, case.volumes).labels.voxels, case.labels)
    print(f"{name}: {len(dice)} classes, lowest Dice {min(dice):.4f}")
    assert len(dice) >= least_classes
    assert min(dice) >= 0.99


@pytest.mark.parametrize("spacing", [1.5, 3.0])
def test_voxels_of_exactly_0_hu_are_scaled_for_the_whole_body_model_as_monai_does(spacing):
    name, rng = "monai-whole-body", np.random.default_rng(0)
    voxels = np.pad(rng.integers(-5, 5, (41, 37, 33)), 4, constant_values=-1000).astype(np.int16)
    volumes = {"ct": Volume(voxels, np.diag([spacing, spacing, spacing, 1]))}
    theirs = PIPELINES[name].prepared(volumes, Compose(PIPELINES[name].steps))["image"].as_tensor()
    differs = (network_input(volumes, read_card(library.CATALOG / name))[0] - theirs).abs() > 1e-4
    assert differs.sum() < 0.3 * (voxels == 0).mean() * differs.numel()


def setting(**changes):
    return lambda card: changed(card, **changes)


MISTAKES = {
    "channel order": ("monai-brats", lambda card: replace(card, channels=card.channels[::-1])),
    "orientation": ("monai-brats", setting(axes="RAS")),
    "region order": ("monai-brats", setting(nested=((2, 4), (1, 1), (0, 2)))),
    "HU range": (
        "monai-spleen",
        lambda card: changed(card, normalization=replace(card.normalization, low=-175)),
    ),
    "overlap": ("monai-spleen", setting(overlap=0.25)),
    "blending": ("monai-spleen", setting(blending="gaussian")),
    "crop": ("monai-unetr-btcv", setting(crop_to_content=False)),
    "padding": ("monai-whole-body", setting(padding="constant")),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_wrong_card_fails_that_comparison(trial, mistake):
    name, change = MISTAKES[mistake]
    case = trial(name)
    wrong = replace(case.model, card=change(case.model.card))
    assert min(dice_per_class(ours(wrong, case.volumes).labels.voxels, case.labels)) < 0.99


def test_todays_swin_unetr_takes_the_weights_and_computes_something_else(trial):
    case = trial("monai-swin-unetr-btcv")
    today = swin_unetr(None, **case.model.card.network.sizes, merging_of_2023=False)
    today.load_state_dict(case.network.state_dict())
    image = torch.rand(1, 1, 32, 32, 32)
    with torch.no_grad():
        new, old, own = (each.eval().swinViT(image)[1] for each in (today, case.network, case.model.network))
    torch.testing.assert_close(own, old)
    assert (new - old).abs().mean() > 0.1


@pytest.mark.parametrize("name", ["monai-brats", "monai-spleen"])
def test_the_order_in_which_a_scan_is_stored_does_not_matter(trial, name):
    case, turn = (
        trial(name),
        functools.partial(phantoms.reoriented, order=(2, 0, 1), flips=(True, True, False)),
    )
    volumes = {channel: turn(volume) for channel, volume in case.volumes.items()}
    expected = turn(replace(next(iter(case.volumes.values())), voxels=case.labels)).voxels
    assert min(dice_per_class(ours(case.model, volumes).labels.voxels, expected)) >= 0.99


@pytest.mark.parametrize(("name", "edge"), [("monai-brats", 24), ("monai-spleen", 32)])
def test_inside_a_region_the_result_and_its_uncertainty_are_those_of_a_whole_run(trial, name, edge):
    case, patches = trial(name), []
    model = replace(case.model, card=changed(case.model.card, patch_size=edge))
    region = next(iter(case.volumes.values())).affine @ [
        [6, 0, 0, 14],
        [0, 6, 0, 24],
        [0, 0, 4, 14],
        [0, 0, 0, 1],
    ]
    with model.network.register_forward_pre_hook(lambda _, batch: patches.append(len(batch[0]))):
        whole = ours(model, case.volumes, uncertainty=True)
        all_patches = sum(patches)
        part = ours(model, case.volumes, uncertainty=True, region=region)
    inside = np.s_[9:20, 19:30, 11:18]
    assert len(np.unique(part.labels.voxels[inside])) > 1
    assert (part.labels.voxels[inside] == whole.labels.voxels[inside]).mean() > 0.999
    np.testing.assert_allclose(
        part.uncertainty.voxels[inside], whole.uncertainty.voxels[inside].astype(int), atol=1
    )
    assert sum(patches) - all_patches < all_patches


def test_the_whole_body_model_refuses_mr_and_warns_of_a_clipped_ct(trial):
    case = trial("monai-whole-body")
    ct = case.volumes["ct"]
    for voxels, words in ((ct.voxels.clip(-125, 275), "is clipped"), (ct.voxels.clip(0) * 4, "needs a CT")):
        small = replace(ct, voxels=voxels[:50])
        assert words in " ".join(ours(case.model, {"ct": small}, quality="fast").warnings)

import dataclasses
import sys

import pytest
import slicer
from Host import application, echo_worker
from Host.user import Panel, scratchFolders

from ShuffleMixerCore.models import library
from ShuffleMixerCore.models.card import (
    Channel,
    Code,
    Label,
    ModelCard,
    Network,
    Provenance,
    Terminology,
    write_card,
)
from ShuffleMixerCore.models.channels import MR_SEQUENCES
from ShuffleMixerCore.models.inference import Inference, cube
from ShuffleMixerCore.models.stages import Normalization, standard_stages

MODULE = application.loadModule()  # before the test files, which import qt and ShuffleMixerSegLib

LIVER = Terminology(Code("123037004", "Anatomical Structure"), Code("10200004", "Liver"))
ORGANS = ModelCard(
    name="organs",
    title="Organs",
    modality="CT",
    network=Network("none", {}),
    channels=(Channel("ct", "CT"),),
    labels=(
        Label(1, "Liver", (255, 0, 0), LIVER),
        Label(2, "Aorta", (0, 255, 0)),
        Label(4, "Spleen", (0, 0, 255)),
    ),
    provenance=Provenance(trained_on="<10 blocks>"),
    preprocessing=standard_stages((1, 1, 1), Normalization("z-score")),
    inference=Inference(patch_size=cube(8)),
)
TUMOR = dataclasses.replace(ORGANS, name="tumor", title="Tumor", modality="MR", channels=MR_SEQUENCES)


@pytest.fixture(autouse=True)
def swallowedErrors(monkeypatch):
    """Slicer only prints an error in a slot or an observer. Here it fails the test, like a leftover scan."""
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda _kind, error, _trace: errors.append(error))
    yield errors
    slicer.mrmlScene.Clear()
    slicer.app.userSettings().clear()
    application.settle()
    if errors:
        raise errors[0]
    application.waitUntil(lambda: scratchFolders() == [])  # a cancelled job waits for its worker


@pytest.fixture
def module():
    return MODULE


@pytest.fixture
def catalog(monkeypatch, tmp_path):
    """Two cards with made-up weights as the built-in models, and the echo worker to run them."""
    folder = tmp_path / "catalog"
    for card in (ORGANS, TUMOR):
        (folder / card.name).mkdir(parents=True)
        write_card(card, folder / card.name)
        (folder / card.name / "weights.safetensors").write_text("first")
    monkeypatch.setattr(library, "CATALOG", folder)
    monkeypatch.setenv("ECHO_CATALOG", str(folder))
    monkeypatch.setattr("ShuffleMixerSegLib.Worker.Place.WORKER_ARGUMENTS", [echo_worker.__file__])
    return folder


@pytest.fixture
def logic(catalog):
    logic = sys.modules["ShuffleMixerSeg"].ShuffleMixerSegLogic()
    yield logic
    logic.close()


@pytest.fixture
def panel(catalog):
    panel = Panel(application.openPanel(MODULE))
    yield panel
    application.closePanel(panel.widget)

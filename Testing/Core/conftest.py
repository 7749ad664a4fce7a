import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from Support import phantoms

from ShuffleMixerCore.commands.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SHUFFLEMIXER_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real scans are absent: set SHUFFLEMIXER_TEST_DATA")
    return folder


@pytest.fixture
def cli(capfd):
    """Runs the command line in this process, and also catches what C libraries print."""

    def run(*arguments):
        capfd.readouterr()
        code = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def ball_data(tmp_path_factory):
    return phantoms.decathlon(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    return phantoms.tiny_recipe(tmp_path_factory.mktemp("recipe") / "tiny.json")


@pytest.fixture(scope="session")
def ball_model(tmp_path_factory, ball_data, recipe):
    """The folder of a finished run. Tests copy it before they change it."""
    folder = tmp_path_factory.mktemp("model") / "balls"
    options = ["--data", ball_data, "--output", folder, "--recipe", recipe, "--steps", 120, "--device", "cpu"]
    assert main(["train", *map(str, options)]) == 0
    return folder


@pytest.fixture
def scan_file(tmp_path):
    return phantoms.save(phantoms.phantom(9)[0], tmp_path / "scan.nii.gz")

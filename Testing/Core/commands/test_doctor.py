import re
import subprocess
import sys
from importlib.metadata import version

import pytest
import torch

from ShuffleMixerCore.runtime.diagnostics import report

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


def test_doctor_names_the_versions_and_the_device(cli):
    result = cli("doctor", "--device", "cpu")
    text = " ".join(result.out.split())
    assert (result.code, "Remedy" in text) == (0, False)
    assert f"torch {version('torch')}" in text
    assert "Decodes JPEG, JPEG-LS, JPEG 2000" in text
    assert "as requested" in text


def test_doctor_lists_every_dependency(root):
    lines = (root / "ShuffleMixerCore" / "requirements.txt").read_text().splitlines()
    needed = [line for line in lines if line and not line.startswith("#")]
    listed = {entry.split()[0] for entry in dict(report([], "cpu"))["Packages"].split(", ")}
    assert listed == {requirement.partition(">")[0] for requirement in needed}


@pytest.mark.parametrize(
    ("package", "version", "supported"),
    [
        ("torch", "2.5.0", False),
        ("torch", "2.5.1+cu121", True),
        ("torch", "2.9.0", False),
        ("torch", "2.9.1+cu128", False),
        ("torch", "2.10.0.dev20251001", True),
        ("highdicom", "0.27.0", False),
        ("SimpleITK", "2.3.1", False),
        ("SimpleITK", "2.4.0", True),
    ],
)
def test_doctor_says_when_an_installed_version_is_excluded(
    monkeypatch, tmp_path, package, version, supported
):
    (tmp_path / f"{package}-0.dist-info").mkdir()
    (tmp_path / f"{package}-0.dist-info" / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    entries = dict(report([], "cpu"))
    assert ("Unsupported" not in entries) == supported
    if not supported:
        assert entries["Unsupported"].startswith(f"{package} {version}. ")
        assert f'install "{package}>=' in entries["Remedy"]


def test_doctor_names_the_package_of_a_missing_decoder(root):
    script = "import sys; sys.modules['PIL'] = None; from ShuffleMixerCore.commands.cli import main; main()"
    text = subprocess.run(
        [sys.executable, "-c", script, "doctor"], cwd=root, capture_output=True, text=True
    ).stdout
    text = " ".join(text.split())
    assert "Cannot decode JPEG 2000, HTJ2K" in text
    assert 'install "pillow" --upgrade' in text


@without_gpu
@pytest.mark.parametrize(
    ("built", "announced", "cause", "remedy"),
    [
        (False, False, "no CUDA support", "install a CUDA build"),
        (True, False, "working driver", "nvidia-smi"),
        (True, True, "a test kernel failed", "may lack kernels for the GPU"),
    ],
)
def test_each_reason_for_the_cpu_has_its_remedy(monkeypatch, built, announced, cause, remedy):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: announced)
    entries = dict(report([]))
    assert cause in entries["Device"]
    assert remedy in entries["Remedy"]


def test_doctor_runs_with_every_package_missing(root):
    command = [sys.executable, "-S", "-m", "ShuffleMixerCore", "doctor"]  # -S hides site-packages
    text = " ".join(
        subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout.split()
    )
    assert "torch missing" in text
    assert re.search('pip install ("[^"]+" )*"torch>=', text)
    assert "PyTorch does not load" in text

"""The report of `make gpu-check`."""

import getpass
import importlib.util
import platform
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import torch
from Support.simulated_gpu import simulated_gpu

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


@pytest.fixture
def gpu_check(root, tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("gpu_check", root / "Benchmarks" / "gpu_check.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(module.shutil, "which", lambda _: None)
    return module


def report_of(gpu_check, monkeypatch, **scripts):
    commands = {title: [sys.executable, "-u", "-c", script] for title, script in scripts.items()}
    monkeypatch.setattr(gpu_check, "commands", lambda: commands)
    with simulated_gpu():
        return gpu_check.main([]), Path("gpu-check.txt").read_text("utf-8")


def test_without_a_gpu_it_says_why_writes_the_file_and_fails(gpu_check, capsys):
    assert gpu_check.main([]) == 1
    text = Path("gpu-check.txt").read_text("utf-8")
    for told in (capsys.readouterr().out, text):
        assert "CUDA" in told.partition("GPU: FAILED")[2].splitlines()[0]
        assert "no test or benchmark was run" in told
    assert f"torch {version('torch')}" in text


def test_with_a_gpu_it_holds_each_result(gpu_check, monkeypatch):
    code, text = report_of(gpu_check, monkeypatch, Speed="print('3 \\u00b5s')")
    assert code == 0
    assert all(part in text for part in ("GPU (simulated", "8.0 GB", "Speed: ok", "== Speed ==\n3 \u00b5s"))
    assert "did not finish" not in text


def test_a_step_that_fails_is_reported_and_the_next_one_runs(gpu_check, monkeypatch):
    code, text = report_of(gpu_check, monkeypatch, A="raise OSError('no kernel')", B="")
    assert code == 1
    assert all(part in text for part in ("A: FAILED, exit code 1", "OSError: no kernel", "B: ok"))


def test_a_step_that_hangs_is_stopped(gpu_check, monkeypatch):
    monkeypatch.setattr(gpu_check, "STEP_MINUTES", 0.005)
    code, text = report_of(gpu_check, monkeypatch, A="import time; time.sleep(60)")
    assert (code, "A: FAILED, stopped after" in text) == (1, True)


def test_the_file_names_no_user_computer_or_folder_of_theirs(gpu_check, monkeypatch, root):
    monkeypatch.setattr(Path, "home", lambda: Path(r"C:\Users\Ana Ruiz"))
    monkeypatch.setattr(getpass, "getuser", lambda: "aruiz")
    monkeypatch.setattr(platform, "node", lambda: "ward7.clinic.example")
    lines = [
        r"C:\Users\Ana Ruiz\a.py",
        r"'c:\\users\\ana ruiz\\b'",
        "C:/Users/Ana Ruiz/c",
        "pytest-of-aruiz/d",
    ]
    lines += ["on ward7", "on ward7.clinic.example", f"{root}/e.py", f"{sys.prefix}/f.py"]
    text = report_of(gpu_check, monkeypatch, Paths=f"print(*{lines!r}, sep='\\n')")[1]
    assert text.partition("== Paths ==\n")[2].splitlines() == [
        *(r"<home>\a.py", r"'<home>\\b'", "<home>/c", "pytest-of-<user>/d"),
        *("on <host>", "on <host>", "<checkout>/e.py", "<python>/f.py"),
    ]


def test_every_command_names_a_file_that_exists(gpu_check, root):
    paths = [next(word for word in command[1:] if "/" in word) for command in gpu_check.commands().values()]
    assert len(paths) >= 3
    assert [path for path in paths if not (root / path).exists()] == []

"""`train.py` under plain Python, under Slicer's conditions, and under torchrun."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch
from Support.launching import FREQUENT_CHECKPOINTS

from ShuffleMixerCore.models.card import read_card

# As Slicer does it: exec in __main__, a relative __file__, and streams that can only write and flush.
SLICER = """
import os, sys
class Redirector:
    def __init__(self, stream): self.write, self.flush = stream.write, stream.flush
    def isatty(self): return False
sys.stdout, sys.stderr = Redirector(sys.stdout), Redirector(sys.stderr)
sys.argv = sys.argv[1:]
__file__ = sys.argv[0]
sys.path[0] = os.path.dirname(__file__)
try:
    exec(compile(open(__file__, encoding="ascii").read(), __file__, "exec"))
except Exception:
    pass
os._exit(99)  # Slicer would stay open
"""


@pytest.fixture
def script(root):
    return root / "ShuffleMixerCore" / "train.py"


def in_slicer(script, folder, *arguments, flags=()):
    name = os.path.relpath(script, folder) if script.drive == folder.drive else script
    command = [sys.executable, *flags, "-c", SLICER, name, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_the_script_trains_under_slicers_conditions(script, ball_data, recipe, tmp_path):
    result = in_slicer(
        script, tmp_path, "--data", ball_data, "--output", "run", "--recipe", recipe, "--steps", 2
    )
    assert result.returncode == 0, result.stderr
    assert read_card(tmp_path / "run").provenance.scored_on == "1 validation case"


@pytest.mark.parametrize(
    ("arguments", "flags", "code", "told"),
    [
        ("--help", ["-S"], 0, "--resume"),
        ("--data d", ["-S"], 2, "--output"),
        ("-- --data absent --output o", [], 2, "no file or folder absent"),
        ("--data d --output o", ["-S"], 1, "package is missing"),  # -S hides site-packages
    ],
)
def test_the_script_always_ends_slicer_with_a_fitting_code(script, tmp_path, arguments, flags, code, told):
    result = in_slicer(script, tmp_path, *arguments.split(), flags=flags)
    assert result.returncode == code
    assert told in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


def test_no_option_is_one_that_slicer_or_qt_would_take(script, tmp_path):
    taken = (
        "name title session style stylesheet reverse display geometry icon plugin visual platform launch cmd"
    )
    shown = in_slicer(script, tmp_path, "--help").stdout.replace("[", " ").split()
    assert "--data" in shown
    assert not {f"--{name}" for name in taken.split()} & set(shown)


@pytest.mark.scores
@pytest.mark.skipif(sys.platform != "linux", reason="finds torchrun's children through /proc")
@pytest.mark.scores
def test_two_processes_killed_midway_resume_to_the_weights_of_an_unbroken_run(
    root, script, ball_data, recipe, tmp_path
):
    (tmp_path / "frequent.py").write_text(FREQUENT_CHECKPOINTS)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    options = ["--data", ball_data, "--recipe", recipe, "--steps", "30", "--device", "cpu", "--output"]
    settings = {"env": os.environ | {"PYTHONPATH": str(root), "GLOO_SOCKET_IFNAME": "lo"}, "cwd": tmp_path}
    unbroken = subprocess.run(
        [*torchrun, script, *options, "unbroken"], check=True, capture_output=True, text=True, **settings
    )
    assert unbroken.stdout.count("2 processes") == 1

    with subprocess.Popen([*torchrun, "frequent.py", "train", *options, "broken"], **settings) as launcher:
        while launcher.poll() is None and not (tmp_path / "broken/log.csv").exists():
            time.sleep(0.02)
        for child in Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
    assert not (tmp_path / "broken/model.json").exists()
    subprocess.run([*torchrun, script, *options, "broken", "--resume"], check=True, **settings)
    weights = [
        safetensors.torch.load_file(tmp_path / name / "checkpoint.safetensors")
        for name in ("broken", "unbroken")
    ]
    torch.testing.assert_close(*weights, rtol=0, atol=0)

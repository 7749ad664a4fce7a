"""A killed run leaves nothing locked or mapped that would keep Windows from resuming it."""

import shutil
import subprocess
import sys
import time

import safetensors.torch
import torch
from Support.launching import FREQUENT_CHECKPOINTS
from Support.windows import open_in_excel


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one_while_its_log_is_open(
    cli, root, ball_data, recipe, tmp_path
):
    home = tmp_path / "Zoë 李"
    data = shutil.copytree(ball_data, home / "données")
    killed, unbroken = home / "tué", home / "unbroken"
    train = ["train", "--data", data, "--recipe", recipe, "--steps", "30", "--device", "cpu", "--output"]
    with subprocess.Popen([sys.executable, "-c", FREQUENT_CHECKPOINTS, *train, killed], cwd=root) as process:
        while process.poll() is None and not (killed / "log.csv").exists():
            time.sleep(0.02)
        process.kill()
    assert (killed / "checkpoint.safetensors").exists()
    assert not (killed / "model.json").exists()

    with open_in_excel(killed / "log.csv"):
        resumed = cli(*train, killed, "--resume")
    assert (resumed.code, "Cannot update log.csv" in resumed.err) == (0, True), resumed.err
    assert not [*killed.glob("cache"), *killed.glob(".draft-*")]
    assert cli(*train, unbroken).code == 0
    weights = [
        safetensors.torch.load((run / "weights.safetensors").read_bytes()) for run in (killed, unbroken)
    ]
    torch.testing.assert_close(*weights, rtol=0, atol=0)

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from Support.phantoms import dice, phantom


class Client:
    def __init__(self, root):
        command = [sys.executable, "-m", "ShuffleMixerCore.commands.worker"]
        self.process = subprocess.Popen(
            command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send(self, **request):
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def event(self):
        return json.loads(self.process.stdout.readline())

    def ending(self):
        while (event := self.event())["type"] in ("progress", "warning"):
            pass
        return event


@pytest.fixture
def client(root):
    client = Client(root)
    with client.process:
        yield client


@pytest.fixture
def request_for(ball_model, tmp_path):
    model = shutil.copytree(ball_model, tmp_path / "modèle")

    def build(scan):
        np.save(tmp_path / "ct.npy", scan.voxels.T)
        inputs = {
            "ct": {"path": str(tmp_path / "ct.npy"), "ijk_to_ras": scan.affine.tolist(), "name": "CT ü"}
        }
        return {
            "type": "segment",
            "model": str(model),
            "inputs": inputs,
            "output": str(tmp_path / "labels.npy"),
        }

    return build


def test_the_worker_keeps_its_model_through_errors_and_cancels_until_the_model_changes(client, request_for):
    scan, truth = phantom(9)
    request = request_for(scan)
    client.send(id=1, **request)
    assert client.ending()["model_loaded"]
    assert dice(np.load(request["output"]).T == 4, truth.voxels == 4) > 0.85

    client.send(id=2, **request | {"inputs": {}})
    assert client.ending() == {
        "id": 2,
        "type": "error",
        "message": "The model balls also needs ct. Give a volume for each.",
    }
    client.send(nonsense=True)
    assert client.ending()["type"] == "error"
    client.send(id=3, **request_for(phantom(9, (26, 24, 4000))[0]))
    while client.event()["stage"] != "Segmenting":
        pass
    client.send(id=3, type="cancel")
    assert client.ending() == {"id": 3, "type": "cancelled"}

    client.send(id=4, **request_for(scan))
    assert not client.ending()["model_loaded"]
    os.utime(f"{request['model']}/weights.safetensors")
    client.send(id=5, **request)
    assert client.ending()["model_loaded"]
    client.process.stdin.close()
    assert client.process.wait(60) == 0


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_step_that_cannot_be_interrupted_ends_with_the_process(client, request_for):
    request = request_for(phantom()[0])
    path = Path(request["inputs"]["ct"]["path"])
    path.unlink()
    os.mkfifo(path)  # reading it waits forever
    client.send(id=1, **request)
    with path.open("wb"):  # returns once the worker reads
        client.send(id=1, type="cancel")
        assert client.ending() == {"id": 1, "type": "cancelled", "exiting": True}
        assert client.process.wait(60) == 0

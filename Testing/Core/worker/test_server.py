import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from Support.phantoms import dice, phantom
from Support.windows import endless_file

from ShuffleMixerCore.worker import messages


class Client:
    def __init__(self, process):
        self.process, self.requests = process, {}

    def write(self, line):
        print(line, file=self.process.stdin, flush=True)

    def submit(self, request):
        request_id = len(self.requests)
        self.requests[request_id] = request
        self.write(messages.encode(request_id, request))
        return request_id

    def cancel(self, request_id):
        self.write(messages.encode(request_id, messages.Cancel()))

    def event(self):
        return messages.decode_event(self.process.stdout.readline(), self.requests)[1]

    def final_event(self):
        while not isinstance(event := self.event(), messages.FinalEvent):
            pass
        return event

    def run(self, request):
        self.submit(request)
        return self.final_event()


@contextmanager
def started(root, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *arguments], cwd=root, text=True, **pipes) as process:
        yield Client(process)


@pytest.fixture
def client(root):
    with started(root, "-m", "ShuffleMixerCore.worker") as client:
        yield client


@pytest.fixture
def request_for(ball_model, tmp_path):
    model = shutil.copytree(ball_model, tmp_path / "modèle")

    def build(scan):
        np.save(tmp_path / "ct.npy", scan.voxels.T)
        ct = messages.VolumeFile(str(tmp_path / "ct.npy"), scan.affine.tolist(), "CT ü")
        return messages.SegmentRequest(str(model), {"ct": ct}, str(tmp_path / "labels.npy"))

    return build


def test_the_worker_keeps_its_models_through_errors_and_cancels_until_their_files_change(
    client, request_for, ball_model
):
    scan, truth = phantom(9)
    request = request_for(scan)
    assert client.run(request).model_loaded
    assert dice(np.load(request.output).T == 4, truth.voxels == 4) > 0.85
    assert client.run(replace(request, model=str(ball_model))).model_loaded

    refusal = messages.ErrorEvent("The model balls also needs ct. Give a volume for each.")
    assert client.run(replace(request, inputs={})) == refusal
    nowhere = replace(request.inputs["ct"], ijk_to_ras=np.full((4, 4), np.nan).tolist())
    assert "CT ü has no usable voxel size" in client.run(replace(request, inputs={"ct": nowhere})).message
    long_run = client.submit(request_for(phantom(9, (26, 24, 4000))[0]))
    while client.event().stage != "Segmenting":
        pass
    client.cancel(long_run)
    assert client.final_event() == messages.CancelledEvent()

    assert not client.run(request_for(scan)).model_loaded
    assert not client.run(replace(request, model=str(ball_model))).model_loaded
    os.utime(f"{request.model}/weights.safetensors")
    assert client.run(request).model_loaded
    client.process.stdin.close()
    assert client.process.wait(60) == 0


@pytest.mark.parametrize("entry", ["ShuffleMixerCore.worker", "ShuffleMixerCore.commands.worker"])
def test_without_any_package_the_worker_survives_bad_lines_and_says_what_is_missing(root, entry):
    with started(root, "-S", "-m", entry) as client:
        client.write("not JSON")
        assert "must be a JSON object" in client.process.stdout.readline()
        assert "'device' must be text" in client.run(messages.DeviceRequest(0)).message
        assert "lacks contourpy" in client.run(messages.DeviceRequest()).message
        assert "torch missing" in dict(client.run(messages.DoctorRequest()).report)["Packages"]


def test_a_step_that_cannot_be_interrupted_ends_with_the_process(client, tmp_path):
    with endless_file(tmp_path) as (path, wait_for_reader):
        ct = messages.VolumeFile(path, np.eye(4).tolist(), "CT")
        request_id = client.submit(messages.OutlineRequest(ct, (0, 0, 0), str(tmp_path)))
        wait_for_reader()
        client.cancel(request_id)
        assert client.final_event() == messages.CancelledEvent(exiting=True)
        assert client.process.wait(60) == 0

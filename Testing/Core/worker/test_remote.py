"""The other computer's side of a connection that falls silent, and what the relay accepts from it."""

import io
import os
import subprocess
import sys
import time

import pytest

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.remote import frames
from ShuffleMixerCore.worker.remote.address import Address
from ShuffleMixerCore.worker.remote.frames import Frame
from ShuffleMixerCore.worker.remote.parcel import Parcel

IMPATIENT = "from ShuffleMixerCore.worker.remote import host; host.IDLE_SECONDS = 0.5; host.main()"
on_posix = pytest.mark.skipif(os.name == "nt", reason="the other computer runs Linux or macOS")


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@on_posix
def test_nothing_is_made_for_a_slicer_that_hangs_up_after_the_greeting(root, tmp_path):
    os.utime(tmp_path, (0, 0))
    command = [sys.executable, "-m", "ShuffleMixerCore.worker.remote.host"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(command, cwd=root, env=environment, input=b"", capture_output=True, check=True)
    assert frames.MARK in done.stdout
    assert tmp_path.stat().st_mtime == 0


@on_posix
@pytest.mark.parametrize("finished", [False, True])
def test_a_connection_that_dies_unnoticed_leaves_nothing(root, tmp_path, finished):
    sent = io.BytesIO()
    Frame({"kind": "begin", "model": "model-1"}).write(sent)
    for name in ("model-1/weights.safetensors", "scans/1.npy"):
        next(frames.file_frames(io.BytesIO(b"voxels"), name)).write(sent)
    if finished:
        request = messages.SegmentRequest("./model-1", {}, f"{frames.RESULTS}/labels.npy")
        frames.message_frame(messages.encode(1, request)).write(sent)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", IMPATIENT], cwd=root, env=environment, **pipes) as host:
        host.stdin.write(sent.getvalue())
        host.stdin.flush()
        wait_until(lambda: list(tmp_path.glob("*/files/model-1/*")))
        wait_until(lambda: not list(tmp_path.glob("*/files/*")))
        if finished:
            assert host.poll() is None  # it still serves the next click
        else:
            assert host.wait(60) == 1
    assert list(tmp_path.glob("ShuffleMixer*")) == []


@pytest.mark.parametrize("name", ["../x.npy", "/x.npy", "a\\x.npy", "C:x.npy", "x.py", ".npy"])
def test_the_other_computer_cannot_write_outside_the_jobs_arrays(tmp_path, name):
    (tmp_path / "job").mkdir()
    parcel = Parcel(messages.SegmentRequest("abdomen", {}, str(tmp_path / "job" / "labels.npy")))
    with pytest.raises(InputError, match="a file that no job writes"):
        parcel.receive(next(frames.file_frames(io.BytesIO(b"x"), name)), None)
    assert [path.name for path in tmp_path.rglob("*")] == ["job"]


@pytest.mark.parametrize(
    "name", ["../x.json", "/x.json", "a/../../x.json", "a\\x.json", "C:x.json", "x.py", ".lock"]
)
def test_nor_outside_the_files_of_a_run(tmp_path, name):
    parcel = Parcel(messages.TrainRequest(str(tmp_path), str(tmp_path / "runs" / "new-taught-1"), "cpu"))
    with pytest.raises(InputError, match="a file that no job writes"):
        parcel.receive(next(frames.file_frames(io.BytesIO(b"x"), name)), None)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ['a "b" \\1', "王 [scan 2]", "[results]"])
def test_any_name_comes_back_as_it_was(tmp_path, name):
    scans = {key: messages.VolumeFile("x", (), text) for key, text in (("t1", name), ("t2", "other"))}
    parcel = Parcel(messages.SegmentRequest("abdomen", scans, str(tmp_path / "labels.npy")))
    warning = messages.WarningEvent(" and ".join(each.name for each in parcel.request.inputs.values()))
    line = parcel.restored(messages.encode(1, warning).encode())
    assert messages.decode_event(line, {1: parcel.request})[1].message == f"{name} and other"


@pytest.mark.parametrize(
    ("host", "arguments"),
    [
        ("gpu", ["--", "gpu"]),
        ("ann@clinic.org@gpu-2.lab:2222", ["-p", "2222", "--", "ann@clinic.org@gpu-2.lab"]),
        ("[::1]:22", ["-p", "22", "--", "::1"]),
    ],
)
def test_a_host_is_one_argument_after_the_options(host, arguments):
    *_, command = given = Address(host, "~/my env/python").ssh_arguments()
    assert given[-1 - len(arguments) : -1] == arguments
    assert command.startswith("'./my env/python' -m ")

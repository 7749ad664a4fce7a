"""Another computer: the real relay, ssh, sshd and worker, on loopback."""

import io
import json
import os
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import slicer
from Host.application import waitUntil
from Host.growth_user import addHead
from Host.screenshot import loadExampleCt
from Host.user import addSegmentation, addSequence, draw, maskOf, segmentNames
from isal import isal_zlib
from ShuffleMixerSegLib.Logic import ShuffleMixerSegLogic
from ShuffleMixerSegLib.Scene.Record import readRecord
from ShuffleMixerSegLib.Scene.Scans import localIjkToRas
from Support.heads import made_up_head
from Support.sshd import ROOT, SSHD, Lab, descendants

from ShuffleMixerCore.models.card import read_card, write_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.noise import model_sha256
from ShuffleMixerCore.models.stage_models import model_files
from ShuffleMixerCore.models.stages import Crop
from ShuffleMixerCore.worker.remote.frames import read_frame

pytestmark = pytest.mark.skipif(not SSHD, reason="there is no sshd; .ci/system-packages installs it")


@pytest.fixture
def lab(tmp_path_factory, monkeypatch):
    with Lab(tmp_path_factory.mktemp("lab")).running() as lab:
        monkeypatch.setenv("PATH", f"{lab.bin}{os.pathsep}{os.environ['PATH']}")
        yield lab
        waitUntil(lambda: not list(lab.scratch.glob("ShuffleMixer*")), patience=60)


@pytest.fixture
def logic(lab):
    logic = ShuffleMixerSegLogic()
    yield logic
    logic.close()


def smallCt(name="Doe^Jane"):
    """The liver's side of the example CT's lowest slices."""
    scan = loadExampleCt()
    slicer.util.updateVolumeFromArray(scan, slicer.util.arrayFromVolume(scan)[:10, 28:102, 60:115].copy())
    scan.SetName(name)
    return scan


def masks(result, scan):
    return {
        name: maskOf(result.segmentation, name, scan).tobytes() for name in segmentNames(result.segmentation)
    }


def received(lab):
    """The frames' headers and messages as text, and the names of the files."""
    stream, text, names = io.BytesIO((lab.folder / "received").read_bytes()), "", []
    while stream.tell() < len(stream.getbuffer()):
        frame = read_frame(stream)
        content = isal_zlib.decompress(frame.payload) if frame.kind == "file" else frame.payload
        text += json.dumps(frame.header) + content.decode("latin-1")
        names += [frame.header["name"]] if frame.kind == "file" else []
    return text, names


def ownModel(folder):
    """A run's folder, whose stage runs a model that lies elsewhere."""
    first, second = (
        shutil.copytree(find_model("abdomen"), folder / name) for name in ("Doe first", "Doe run")
    )
    card = read_card(first)
    card = replace(card, inference=replace(card.inference, overlap=0.0))  # for speed
    write_card(card, first)
    write_card(
        replace(card, preprocessing=(Crop(model=str(first), margin_mm=20), *card.preprocessing)), second
    )
    (second / "run.json").write_text('{"cases": ["Doe"]}')
    return second


def test_results_equal_the_local_ones_while_no_name_leaves_and_nothing_stays(logic, lab, tmp_path):
    scan, model = smallCt(), ownModel(tmp_path)
    here = [logic.segment(scan, each, uncertainty=True) for each in ("abdomen", model)]
    python = lab.python("my python; $(touch x) 'y'", before="printf 'Welcome to the lab'", tapped=True)
    logic.runOn(python, "lab", agreed=True)
    for local, each in zip(here, ("abdomen", model), strict=True):
        remote = logic.segment(scan, each, uncertainty=True)
        assert "liver" in masks(remote, scan)
        assert masks(remote, scan) == masks(local, scan)
        assert np.array_equal(*(slicer.util.arrayFromVolume(one.uncertainty) for one in (local, remote)))
        assert (remote.warnings, remote.confidence) == (local.warnings, local.confidence)
        assert any("Doe^Jane" in warning for warning in remote.warnings)
        assert readRecord(remote.segmentation).modelSha256 == model_sha256(find_model(each))
        assert not [path for path in lab.files() if path.suffix == ".npy"]

    voxels = slicer.util.arrayFromVolume(scan)
    proxy, _ = addSequence([voxels, voxels], "Doe beats", ijkToRas=localIjkToRas(scan))
    frames = logic.segment(proxy, model, everyFrame=True)
    assert (frames.modelLoaded, frames.framesMl["0.5"]) == (False, pytest.approx(here[1].volumesMl))
    logic.export(remote.segmentation, tmp_path / "report.json", patientDetails=True)
    assert "Doe^Jane" in (tmp_path / "report.json").read_text()

    text, names = received(lab)
    assert not [private for private in ("Doe", str(tmp_path), slicer.app.temporaryPath) if private in text]
    assert sum(name.endswith("model.json") for name in names) == 2  # each of the two went once
    assert (lab.folder / "received").stat().st_size < 0.9 * len(text)
    assert len(lab.sessions()) == 1


@pytest.mark.scores
def test_bleeds_are_outlined_predicted_and_compared_there(logic, lab):
    logic.runOn(lab.python(tapped=True), "lab", agreed=True)
    before, after = made_up_head(spacing=(2, 2, 5)), made_up_head(spacing=(2, 2, 5), radii=(17, 22, 15))
    scans = addHead(before, "Doe day 0"), addHead(after, "Doe day 1")
    first, second = (
        logic.growth.outline(ct, head.point) for ct, head in zip(scans, (before, after), strict=True)
    )
    prediction = logic.growth.predict(scans[0], first.segmentation, first.segmentId)
    assert prediction.figures().baseline_ml == pytest.approx(before.mask.voxels.sum() * 0.02, rel=0.15)
    comparison = logic.growth.compare(prediction, scans[1], second.segmentation, second.segmentId)
    assert comparison.record.followUpMl == pytest.approx(after.mask.voxels.sum() * 0.02, rel=0.15)

    sent = received(lab)
    changes = logic.compare(first.segmentation, second.segmentation, patientDetails=True).changes
    assert changes.structures[0].change_ml > 1
    assert received(lab) == sent  # two dates are compared here
    assert ("Doe" in sent[0], lab.files()) == (False, [])


def otherVersion(lab):
    copy = shutil.copytree(ROOT / "ShuffleMixerCore", lab.folder / "copy" / "ShuffleMixerCore")
    with (copy / "segmentation" / "pipeline.py").open("a") as file:
        file.write("# changed\n")
    return lab.python(root=copy.parent)


@pytest.mark.parametrize(
    ("host", "python", "words"),
    [
        (
            "stranger",
            Lab.python,
            'does not know the key of stranger, so nothing was sent. Run "ssh stranger"',
        ),
        ("impostor", Lab.python, "key of impostor is not the one that ssh knows"),
        ("locked", Lab.python, "locked did not accept your key"),
        ("off", Lab.python, "off cannot be reached"),
        ("lab", lambda _: "~/no such/python", 'There is no Python "~/no such/python" on lab'),
        (
            "lab",
            lambda lab: lab.python(root=lab.bin, options="-S"),
            "has no ShuffleMixer, or an older version",
        ),
        ("lab", lambda lab: lab.python(options="-S"), r"on lab lacks contourpy.* run .* -m pip install"),
        ("lab", otherVersion, r"lab has ShuffleMixer \S+ \(\w+\), and Slicer has"),
    ],
)
def test_each_obstacle_is_explained_before_anything_is_sent(logic, lab, host, python, words):
    logic.runOn(python(lab), host, agreed=True)
    scan = smallCt()
    for _ in range(2):
        with pytest.raises(RuntimeError, match=words):
            logic.segment(scan, "abdomen")
    assert list(lab.scratch.iterdir()) == []


def killSshd(logic, lab, job):
    (session,) = lab.sessions()
    for pid in [session, *descendants(session)][:-2]:  # the last two are ours
        os.kill(pid, signal.SIGKILL)


def killed(position):
    return lambda logic, lab, job: os.kill(list(descendants(*lab.sessions()))[position], signal.SIGKILL)


def test_however_a_run_ends_the_files_go_and_the_next_click_works(logic, lab, tmp_path):
    logic.runOn(lab.python(), "lab", agreed=True)
    scan, model = smallCt(), ownModel(tmp_path)
    for end, words in (
        (killSshd, "The connection to lab broke"),
        (killed(-1), "The run on lab stopped unexpectedly"),
        (lambda logic, lab, job: job.cancel(), "The run was cancelled"),
        (lambda logic, lab, job: logic.close(), "The run was cancelled"),
    ):
        job = logic.startSegment(scan, model)
        waitUntil(lambda job=job: job.stage == "Starting PyTorch" or job.message)
        assert {path.suffix for path in lab.files()} == {".npy", ".json", ".safetensors"}
        end(logic, lab, job)
        job.wait()
        assert job.message.startswith(words)
        waitUntil(lambda: not lab.files() and not lab.sessions(), patience=60)

    job = logic.startSegment(scan, model)
    waitUntil(lambda: job.stage == "Starting PyTorch" or job.message)
    killed(-2)(logic, lab, job)  # it cannot clean up, so the next connection does
    job.wait()
    assert (job.result, bool(lab.files())) == (None, True)
    assert logic.segment(scan, "abdomen", quality="fast").volumesMl["liver"] > 100
    assert lab.files() == []


@pytest.mark.scores
def test_a_run_there_sends_its_checkpoints_here_and_resumes_with_nothing_left_there(logic, lab, tmp_path):
    logic.runOn(lab.python(tapped=True), "lab", agreed=True)
    folder, scan = tmp_path / "Doe set", smallCt()
    for shift in range(2):
        slicer.util.updateVolumeFromArray(scan, slicer.util.arrayFromVolume(scan) + shift)
        node = addSegmentation(scan)
        draw(node, "bone", slicer.util.arrayFromVolume(scan) > 200, scan)
        logic.training.keep(folder, node, ["bone"])
    job = logic.training.startTrain(folder, ownModel(tmp_path), 30)
    run = folder / "runs" / "abdomen-taught-1"
    waitUntil(lambda: (run / "checkpoint.safetensors").exists() or job.message)
    job.cancel()
    job.wait()
    assert job.message == "The run was cancelled."
    waitUntil(lambda: not lab.files() and not lab.sessions(), patience=60)

    plan = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(plan | {"budget": {"minutes": 0.01}}))  # so that it ends at once
    shutil.rmtree(tmp_path / "Doe first")
    rows = {row.name: row for row in logic.training.resume(folder).scores.rows}
    assert (rows["bone"].cases, rows["liver"].agreement > 0.8) == (1, True)
    assert [stage.stage for stage in read_card(run).preprocessing] == ["crop", "normalize", "resample"]
    assert len(model_files(run)) == 4
    assert (lab.files(), "Doe" in " ".join(received(lab)[1])) == ([], False)
    assert str(tmp_path) not in received(lab)[0]

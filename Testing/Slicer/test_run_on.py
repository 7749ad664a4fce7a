"""The section Run on, and another Python on this computer."""

import os
import sys
from pathlib import Path

import pytest
import qt
import slicer
from Host import application, echo_worker
from Host.application import LAUNCHER_VARIABLE, waitUntil
from Host.user import Panel, addScan, saveAndReopen
from Host.widgets import ctkMessageBox
from ShuffleMixerSegLib.Logic import ShuffleMixerSegLogic
from ShuffleMixerSegLib.Worker import Packages

from ShuffleMixerCore.runtime.errors import InputError


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture(autouse=True)
def noSsh(monkeypatch, tmp_path):
    """These tests name hosts that do not exist, so nothing may try to reach them."""
    (tmp_path / "bin").mkdir()
    program(tmp_path / "bin" / "ssh", "exit 255")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(ctkMessageBox, "_questions", [])


def test_another_python_does_every_job_without_slicers_environment_or_packages(panel, tmp_path, monkeypatch):
    monkeypatch.setattr(Packages, "REQUIREMENTS", ("absent-package",))
    python = program(
        tmp_path / "my python; $(x)",
        f'echo "[${LAUNCHER_VARIABLE}]" >> {tmp_path}/starts\nexec {sys.executable} "$@"',
    )
    assert panel.shown("place") == ""
    panel.runOn("python", python=python)
    assert panel.shown("place") == f"Runs in {python}."
    assert panel.segment(addScan()) is not None
    assert panel.measured().table(3)["Liver"] == "1 ± 0"
    assert (tmp_path / "starts").read_text().split() == ["[]", "[]"]
    assert ShuffleMixerSegLogic().place.python == python

    panel.runOn("slicer")
    assert (panel.shown("place"), panel.logic.missingPackages()) == ("", ["absent-package"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("echo Python was not found >&2; exit 9", "cannot run ShuffleMixer. .* Python was not found"),
        (f"exec {sys.executable} -S -m ShuffleMixerCore.worker", r"lacks contourpy>=.* -m pip install "),
    ],
)
def test_an_unfit_python_is_explained_and_the_next_click_works(logic, tmp_path, text, words):
    logic.runOn(program(tmp_path / "python", text))
    with pytest.raises(RuntimeError, match=words.replace(" .* ", "(?s:.*)")):
        logic.segment(addScan(), "organs")
    logic.runOn(program(tmp_path / "python", f"exec {sys.executable} {echo_worker.__file__}"))
    assert logic.segment(addScan(), "organs").volumesMl["Liver"] == pytest.approx(12)


def test_apply_says_whether_the_place_works_and_an_old_error_goes(panel, tmp_path, monkeypatch):
    section = panel.runOn("python", python=program(tmp_path / "broken", "exit 9"))
    application.waitUntil(lambda: "cannot run ShuffleMixer" in section.shown("status"))
    assert panel.segment(addScan()) is None
    monkeypatch.setenv("HOME", str(tmp_path))
    program(tmp_path / "python", f"exec {sys.executable} {echo_worker.__file__}")
    panel.runOn("python", python='"~/python"')
    application.waitUntil(lambda: section.shown("status").startswith("It works. Device: "))
    assert (panel.shown("status"), panel.logic.place.python) == ("", str(tmp_path / "python"))


def test_a_python_that_is_not_there_is_refused_also_when_it_goes_later(panel, tmp_path):
    assert "There is no program" in panel.runOn("python", python=str(tmp_path)).shown("status")
    assert panel.shown("place") == ""
    panel.runOn("python", python=program(tmp_path / "python", f'exec {sys.executable} "$@"'))
    panel.logic.close()
    (tmp_path / "python").unlink()
    assert panel.segment(addScan()) is None
    assert "There is no program" in panel.shown("status")


def test_each_host_is_agreed_to_once_and_is_shown_beside_every_button_that_sends(panel):
    ctkMessageBox._answers.append(qt.QMessageBox.Cancel)
    section = panel.runOn("host", host="ann@gpu")
    assert (panel.shown("place"), section.ui.runOnSection.text) == ("", "Run on: this Slicer's Python")
    ctkMessageBox._answers.append(qt.QMessageBox.Ok)
    panel.runOn("host", host="ann@gpu")
    panel.runOn("slicer")
    panel.runOn("host", host="ann@gpu", python="~/env/bin/python")
    assert [question.splitlines()[0] for question in ctkMessageBox._questions] == [
        "Send scans to ann@gpu?"
    ] * 2
    assert section.ui.runOnSection.text == "Run on: ann@gpu"
    for name in ("Segment", "Compare", "Growth"):
        assert panel.tab(name).shown("place") == "Runs on ann@gpu, to which the scan is sent."
    assert "ann@gpu" in panel.tab("Growth").ui.comparePlaceLabel.text
    with pytest.raises(InputError, match="would be sent to other"):
        panel.logic.runOn(host="other")

    restarted = Panel(application.openPanel(application.loadModule()))
    assert restarted.shown("place").startswith("Runs on ann@gpu")
    application.closePanel(restarted.widget)


def test_a_host_in_the_settings_gets_nothing_without_the_agreement(catalog):
    slicer.app.userSettings().setValue("ShuffleMixer/RunOn1", '{"host": "gpu", "python": "python3"}')
    with pytest.raises(InputError, match="not agreed to send scans to gpu"):
        ShuffleMixerSegLogic().segment(addScan(), "organs")


def test_a_scene_neither_holds_a_host_nor_chooses_one(panel, tmp_path):
    panel.segment(addScan())
    panel.logic.runOn("/opt/secret/python", "secret-host", agreed=True)
    application.settle()
    slicer.mrmlScene.Commit(str(tmp_path / "scene.mrml"))
    assert "secret" not in (tmp_path / "scene.mrml").read_text()
    saveAndReopen()
    assert panel.logic.place.host == "secret-host"


@pytest.mark.parametrize(
    "host", ["-oProxyCommand=x", "a b", "a;b", "$(x)", "`x`", "-l@a", "a@-b", "a:0", "a\nb"]
)
def test_a_host_that_is_more_than_a_name_is_refused_before_any_question(panel, host):
    with pytest.raises(InputError, match="not the name of a computer"):
        panel.logic.runOn(host=host, agreed=True)
    assert "not the name of a computer" in panel.runOn("host", host=host).shown("status")


def test_a_batch_is_turned_off_with_its_reason_on_another_computer(panel, tmp_path):
    panel.open("batch")
    panel.ui.batchFolderEdit.text = panel.ui.batchOutputEdit.text = str(tmp_path)
    panel.logic.runOn(host="gpu", agreed=True)
    assert "reads this computer's folders" in panel.shown("batchOff")
    assert not panel.ui.batchButton.enabled
    with pytest.raises(InputError, match="not sent to gpu"):
        panel.logic.batch(tmp_path, "organs", tmp_path)
    panel.logic.runOn()
    assert (panel.shown("batchOff"), panel.ui.batchButton.enabled) == ("", True)


def test_the_place_cannot_change_under_a_run(panel):
    addScan("slow")
    panel.click()
    assert "A run is in progress" in panel.runOn("python", python=sys.executable).shown("status")
    panel.press("cancelButton")
    waitUntil(lambda: not panel.ui.progressBar.visible)
    panel.runOn("python", python=sys.executable)
    assert Path(panel.logic.place.python) == Path(sys.executable)

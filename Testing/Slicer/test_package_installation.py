"""First use. The installer, pip and uv are real, and get made-up wheels from a folder."""

import os
import platform
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import qt
import uv
from Host.application import waitUntil
from Host.user import addScan
from Host.widgets import ctkMessageBox
from ShuffleMixerSegLib.Worker import InstallJob, Packages, WorkersLogic
from ShuffleMixerSegLib.Worker.Place import Place
from Support.environments import Environment, wheel

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.installing import into_slicer, own_python

# light-the-torch is pip with PyTorch's own index added.
AS_PIP = ("light_the_torch/__main__.py", "import runpy; runpy.run_module('pip', run_name='__main__')")


class Site(Environment):
    """A Slicer's Python with pip alone, and with a space in its path."""

    def __init__(self, folder):
        super().__init__(folder / "my Slicer", "pip", "packaging")
        self.wheels = folder / "wheels"
        self.wheels.mkdir()
        self.offer("light-the-torch", "0.8", files=[AS_PIP])
        self.offer("torchvision", "1", "torch")

    def offer(self, *arguments, **options):
        return wheel(self.wheels, *arguments, **options)

    def has(self, name, version):
        (self.site / f"{name}-{version}.dist-info").mkdir()
        text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        (self.site / f"{name}-{version}.dist-info" / "METADATA").write_text(text)

    def installed(self):
        return {name: each for name, each in super().installed().items() if name not in ("pip", "packaging")}


@pytest.fixture
def site(monkeypatch, tmp_path):
    site = Site(tmp_path)

    class RealWorkerThere(Place):
        def command(self):
            return [str(site.python), "-m", "ShuffleMixerCore.worker"], super().command()[1]

    monkeypatch.setattr(InstallJob, "Place", RealWorkerThere)
    monkeypatch.setattr(Packages, "REQUIREMENTS", ("torch>=2.3,!=2.9.*", "helper>=1"))
    monkeypatch.setattr(Packages, "WORKER_REQUIREMENTS", ())
    monkeypatch.setattr(Packages, "workerFolder", lambda: site.site / "worker")
    monkeypatch.setattr(Packages, "searchPath", lambda: [str(site.site)])
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)  # this machine's wheels stay out
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(site.wheels))
    monkeypatch.setattr(ctkMessageBox, "_questions", [])
    return site


def test_the_first_click_asks_installs_and_segments_leaving_numpy_as_it_is(site, panel):
    site.has("numpy", "2")
    site.offer("numpy", "99")
    for name in ("torch", "helper"):
        site.offer(name, "3", "numpy")
        site.offer(name, "4", "numpy>=99")
    assert "not known yet" in panel.shown("device")
    ctkMessageBox._answers.append(qt.QMessageBox.Ok)
    addScan()
    panel.click()
    assert (panel.ui.progressBar.visible, panel.ui.cancelButton.enabled) == (True, True)
    with pytest.raises(InputError, match="are being installed"):
        panel.logic.startInstall()
    assert panel.finish() is not None
    assert "torch>=2.3,!=2.9.*, helper>=1" in ctkMessageBox._questions[0]
    assert site.installed() == {"numpy": "2", "torch": "3", "torchvision": "1", "helper": "3"}
    panel.segment()
    assert len(ctkMessageBox._questions) == 1


def test_a_newer_pydicom_goes_to_the_worker_and_slicers_own_stays_as_does_its_torch(site, logic, monkeypatch):
    monkeypatch.setattr(Packages, "WORKER_REQUIREMENTS", ("pydicom>=3",))
    site.has("pydicom", "2.4")
    site.has("torch", "3")
    site.offer("torch", "4")
    site.offer("pydicom", "3.0.1", "numpy>=99")
    site.offer("helper", "1", "torch>=3")
    site.offer("helper", "2", "pydicom>=3")
    site.offer("helper", "3", "torch>=4")
    assert logic.missingPackages() == ["helper>=1", "pydicom>=3"]
    logic.installPackages()
    assert (site.installed(), logic.missingPackages()) == (
        {"pydicom": "2.4", "torch": "3", "helper": "1"},
        [],
    )
    assert (Packages.workerFolder() / "pydicom-3.0.1.dist-info").is_dir()


def test_cancel_ends_a_stalled_download_and_the_next_click_installs(site, panel, monkeypatch):
    site.has("torch", "3")
    site.offer("helper", "1")
    addScan()
    with socket.create_server(("127.0.0.1", 0)) as server, monkeypatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        url = f"http://127.0.0.1:{server.getsockname()[1]}/helper-1-py3-none-any.whl"
        (site.site / "links.html").write_text(f'<!DOCTYPE html><a href="{url}">helper</a>')
        patch.setenv("PIP_FIND_LINKS", (site.site / "links.html").as_uri())
        ctkMessageBox._answers.append(qt.QMessageBox.Ok)
        panel.click()
        waitUntil(lambda: panel.shown("status") == "Downloading helper" or not panel.ui.progressBar.visible)
        server.settimeout(60)
        with server.accept()[0] as download:
            panel.press("cancelButton")
            assert panel.finish() is None
            download.settimeout(60)
            while download.recv(4096):  # it ends with pip
                pass
    assert panel.shown("status") == "The run was cancelled. You can start the installation again at any time."
    ctkMessageBox._answers.append(qt.QMessageBox.Ok)
    assert panel.segment() is not None


@pytest.mark.parametrize("broken", ["helper", "deep"])
def test_a_package_that_was_cut_off_while_unpacking_counts_as_missing_and_is_mended(site, logic, broken):
    site.has("torch", "3")
    offers = {
        name: site.offer(name, "1", *needs, files=[(f"{name}.py", "whole = True")])
        for name, needs in (("helper", ["deep"]), ("deep", []))
    }
    whole = offers[broken].read_bytes()
    offers[broken].write_bytes(whole.replace(b"whole = True", b"whole = Nope"))
    with pytest.raises(InputError, match=r"helper>=1 could not be installed.*\n(.*\n)*.*CRC"):
        logic.installPackages()
    assert (broken in site.installed(), logic.missingPackages()) == (True, ["helper>=1"])
    offers[broken].write_bytes(whole)
    logic.installPackages()
    assert [(site.site / f"{name}.py").read_text() for name in offers] == ["whole = True"] * 2
    assert (logic.missingPackages(), site.installed()["torch"]) == ([], "3")


def test_declining_installs_nothing(site, panel):
    ctkMessageBox._answers.append(qt.QMessageBox.Cancel)
    assert panel.segment(addScan()) is None
    assert (site.installed(), panel.ui.segmentButton.enabled) == ({}, True)
    assert panel.shown("status").startswith("Nothing was installed")


def test_a_failed_installation_is_explained_and_frees_the_button(site, panel):
    ctkMessageBox._answers.append(qt.QMessageBox.Ok)
    assert panel.segment(addScan()) is None
    assert panel.shown("status").startswith("torch>=2.3,!=2.9.*, helper>=1 could not be installed.")
    assert "No matching distribution found for torch" in panel.shown("status")
    assert panel.ui.segmentButton.enabled


def test_a_script_is_told_what_to_install(site, logic):
    with pytest.raises(InputError, match=r"lacks torch.*, helper>=1\. Call installPackages"):
        logic.segment(addScan(), "organs")


@pytest.mark.parametrize("version", ["2.1", "2.9.1"])
def test_an_unfit_torch_is_not_replaced_behind_other_extensions(site, logic, version):
    site.has("torch", version)
    with pytest.raises(InputError, match=rf'PyTorch {version} is installed.*"Run on"'):
        logic.installPackages()


def test_the_intel_build_for_macos_is_told_what_to_do_instead(monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with pytest.raises(InputError, match=r'Intel build for macOS\. Open "Run on"'):
        into_slicer.install(messages.InstallRequest(("torch>=99",), (), str(tmp_path / "worker")), SILENT)

    answer = subprocess.CompletedProcess([], 0, b"1\n")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: answer)
    assert "macos-aarch64" in own_python.python_request()
    answer.stdout = b""
    with pytest.raises(InputError, match="Intel processor"):
        own_python.python_request()


def test_the_panel_sets_up_another_python_also_after_a_failed_attempt(site, panel, monkeypatch, tmp_path):
    monkeypatch.setattr(WorkersLogic, "REQUIREMENTS", ("helper>=1",))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "my data"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).resolve().parent}{os.pathsep}{os.environ['PATH']}")
    for name, value in {"OFFLINE": 1, "FIND_LINKS": site.wheels, "CACHE_DIR": tmp_path / "cache"}.items():
        monkeypatch.setenv(f"UV_{name}", str(value))
    site.offer("uv", "1", files=[("uv-1.data/scripts/uv", f'#!/bin/sh\nexec {uv.find_uv_bin()} "$@"\n')])
    section = panel.runOnSection()
    section.choose("place", "python")

    def setUp():
        ctkMessageBox._answers.append(qt.QMessageBox.Ok)
        section.press("setUpButton")
        waitUntil(lambda: not section.ui.progressBar.visible)
        return section.shown("status")

    assert "could not be set up" in setUp()
    assert panel.logic.place == Place()
    site.offer("helper", "1", files=[("helper.py", "print('there')")])
    assert setUp() == "The new Python is ready, and jobs now run in it."
    python = tmp_path / "my data" / "ShuffleMixer" / "python" / "bin" / "python"
    assert (panel.shown("place"), section.ui.pythonEdit.text) == (f"Runs in {python}.", str(python))
    assert subprocess.check_output([python, "-c", "import helper"]) == b"there\n"
    assert site.installed() == {}

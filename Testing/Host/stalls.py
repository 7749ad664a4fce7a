"""How long a run takes and holds the window: `PYTHONPATH=Testing python -m Host.stalls SCAN`."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PySide6 import QtCore
from Support.sshd import SSHD, Lab

from . import application
from .user import Panel


def seconds(step):
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def measureRun(panel):
    """The seconds until the segments exist, and the longest of them in which the window cannot answer."""
    application.settle()
    started, turns = time.perf_counter(), [seconds(panel.ui.segmentButton.click)]
    while panel.ui.progressBar.visible:
        time.sleep(0.005)
        turns.append(seconds(QtCore.QCoreApplication.processEvents))
    turns += [seconds(QtCore.QCoreApplication.processEvents) for _ in range(3)]
    whole = time.perf_counter() - started
    assert panel.shown("status").startswith("Done"), panel.shown("status")
    return whole, max(turns)


def throughSsh(panel):
    """Later clicks, in turn here and through an sshd on loopback. Both ends share this computer's cores."""
    runs = {"In turn, here": [], "In turn, through ssh": []}
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)).running() as lab:
        os.environ["PATH"] = f"{lab.bin}{os.pathsep}{os.environ['PATH']}"
        remote = Panel(application.openPanel(application.loadModule()))
        remote.logic.runOn(lab.python(), "lab", agreed=True)
        measureRun(remote)
        for _ in range(5):
            for measures, each in zip(runs.values(), (panel, remote), strict=True):
                measures.append(measureRun(each))
        application.closePanel(remote.widget)
    return runs


def main(scan):
    application.start()  # stands for Slicer's own start
    started = time.perf_counter()
    panel = Panel(application.openPanel(application.loadModule()))
    print(
        f"Opening the panel: {time.perf_counter() - started:.2f} s, torch imported: {'torch' in sys.modules}"
    )
    application.loadVolume(scan, "scan")
    runs = {"First click": [measureRun(panel)], "Later clicks": [measureRun(panel) for _ in range(3)]}
    panel.ui.uncertaintyBox.click()
    runs["With uncertainty"] = [measureRun(panel)]
    panel.ui.uncertaintyBox.click()
    if SSHD:
        runs |= throughSsh(panel)
    for title, measures in runs.items():
        whole, stalls = np.transpose(measures)
        print(f"{title}: {np.median(whole):.1f} s, longest stall {stalls.max():.2f} s", flush=True)
    application.closePanel(panel.widget)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

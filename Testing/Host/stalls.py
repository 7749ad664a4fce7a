"""How long a run holds the window: `PYTHONPATH=Testing python -m Host.stalls`.

It segments the example CT, enlarged to 512 x 512 x 300, twice with the real worker.
"""

import time

import numpy as np
import slicer
from PySide6 import QtCore
from scipy import ndimage

from . import application
from .screenshot import loadExampleCt
from .user import Panel

SHAPE = (300, 512, 512)


def enlarge(scan, order):
    voxels = slicer.util.arrayFromVolume(scan)
    zoom = np.divide(SHAPE, voxels.shape)
    scan.SetSpacing(*(scan.GetSpacing() / zoom[::-1]))
    slicer.util.updateVolumeFromArray(scan, ndimage.zoom(voxels, zoom, order=order))


def seconds(step):
    """On the clock, and of this thread's CPU time, which depends less on what else is running."""
    wall, cpu = time.perf_counter(), time.thread_time()
    step()
    return np.array([time.perf_counter() - wall, time.thread_time() - cpu])


def measureRun(panel, title):
    application.settle()
    click, turns = seconds(panel.ui.segmentButton.click), []
    while panel.ui.progressBar.visible:
        time.sleep(0.005)
        turns.append(seconds(QtCore.QCoreApplication.processEvents))
    turns += [seconds(QtCore.QCoreApplication.processEvents) for _ in range(3)]
    for step, (wall, cpu) in {"the click": click, "the longest turn after it": np.max(turns, axis=0)}.items():
        print(f"{title}, {step}: {wall:.2f} s ({cpu:.2f} s of CPU time)")
    print(panel.shown("status"))


def main():
    panel = Panel(application.openPanel(application.loadModule()))
    enlarge(loadExampleCt(), order=1)
    panel.choose("quality", "fast")
    measureRun(panel, "First run")
    panel.ui.uncertaintyBox.click()
    measureRun(panel, "Rerun with uncertainty")
    application.closePanel(panel.widget)


if __name__ == "__main__":
    main()

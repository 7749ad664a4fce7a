"""What the tab Train achieves on real scans: `PYTHONPATH=Testing python -m Host.teaching TRIAL FOLDER`.

Public labels stand in for a user's corrections. They are kept and trained on through the panel. The models
are scored with `evaluate` on their data sets' validation cases.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import slicer

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.files.writing import write_volume
from ShuffleMixerCore.training.data.discovery import find_dataset

from . import application
from .pythonqt import unwrap
from .train_user import TrainTab
from .user import addSegmentation, draw

DATA = Path(os.environ.get("SHUFFLEMIXER_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))


def shifted(folder):
    """The hippocampus crops with a darker contrast and noise: five to keep, and the validation."""
    dataset, rng, listed = find_dataset(DATA / "hippocampus"), np.random.default_rng(0), {}
    for split, most in (("training", 5), ("validation", None)):
        for case in [each for each in dataset.cases if each.split == split][:most]:
            scan = read_volume(case.images[0])
            voxels = np.clip(scan.voxels / np.percentile(scan.voxels, 99.5), 0, 1) ** 3
            noisy = np.hypot(voxels + rng.normal(0, 0.25, voxels.shape), rng.normal(0, 0.25, voxels.shape))
            write_volume(scan.with_voxels(np.float32(1000 * noisy)), path := folder / f"{case.name}.nii.gz")
            listed.setdefault(split, []).append({"image": str(path), "label": str(case.label)})
    labels = {label.name: label.value for label in dataset.labels}
    (folder / "dataset.json").write_text(json.dumps({"labels": labels, **listed}))
    return folder


def keepTrainingCases(tab, data):
    dataset = find_dataset(data)
    for case in (each for each in dataset.cases if each.split == "training"):
        slicer.mrmlScene.Clear()
        scan, labels = read_volume(case.images[0]), read_volume(case.label)
        volume = slicer.util.addVolumeFromArray(scan.voxels.T.copy(), scan.affine, case.name)
        node = addSegmentation(volume)
        for label in dataset.labels:
            draw(node, label.name, label.value == labels.voxels.T, volume)
        print(case.name, tab.keep(*(label.name for label in dataset.labels)), flush=True)


def score(model, data, folder):
    command = ["evaluate", "--model", model, "--data", data, "--output", folder / "scores"]
    subprocess.run([sys.executable, "-m", "ShuffleMixerCore", *command], check=True, capture_output=True)
    scores = json.loads((folder / "scores" / "metrics.json").read_text())
    each = ", ".join(f"{name} {own['dice']:.3f}" for name, own in scores["targets"].items())
    print(f"{Path(model).name} on {data.name}: mean {scores['mean']['dice']:.3f}; {each}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=("tumor", "tumor-from-nothing", "shifted"))
    parser.add_argument("folder", type=lambda text: Path(text).absolute(), help="a new one")
    parser.add_argument("--minutes", type=int, default=10)
    options = parser.parse_args()
    folder, model = options.folder, "hippocampus" if options.trial == "shifted" else "abdomen"
    data = shifted(folder / "shifted") if options.trial == "shifted" else DATA / "liver-tumor"
    tab = TrainTab(application.openPanel(application.loadModule()), folder / "set")
    keepTrainingCases(tab, data)
    tab.choose("model", model)
    tab.ui.fromNothingBox.checked, tab.ui.minutesBox.value = (
        options.trial == "tumor-from-nothing",
        options.minutes,
    )
    tab.press("trainButton")
    while tab.ui.progressBar.visible:  # rarely, so that waiting takes nothing from the run
        application.settle()
        time.sleep(0.2)
    print(tab.shown("status"), *tab.rows("scoreTable"), tab.shown("remarks"), sep="\n")
    tab.widget.parent.resize(520, tab.widget.panels["Train"].widget.sizeHint.height() + 80)
    application.settle()
    unwrap(tab.widget.parent).grab().save(str(folder / "train.png"))
    taught = tab.logic.training.lastRun(tab.folder).folder
    application.closePanel(tab.widget)
    score(taught, data, folder)
    if options.trial == "shifted":
        score(model, data, folder)
    if options.trial != "tumor-from-nothing":
        score(taught, DATA / ("hippocampus" if options.trial == "shifted" else "btcv"), folder)


if __name__ == "__main__":
    main()

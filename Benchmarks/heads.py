"""The scores of `brain`, `brain-tumor` and `hippocampi` on unseen scans, as a clinic would have them."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from measuring import DATA
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scoring import dice_per_target
from trial import Trial

from ShuffleMixerCore.evaluation.metrics import dice
from ShuffleMixerCore.files.reading import read_volume, volume_files
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.training.synthesis.head_sets import HELD_OUT_HEADS, painted_exam, read_head

DEGREES, MM = 10, 10


def print_scores(title: str, scores: list[list[float]]) -> None:
    means = np.nanmean(scores, axis=0)
    each = ", ".join("/".join(f"{value:.2f}" for value in case) for case in scores)
    print(f"{title}: {np.round(means, 3).tolist()}, mean {means.mean():.3f}; {each}", flush=True)


def moved(volume: Volume, rng: np.random.Generator) -> Volume:
    """The anatomy turned by DEGREES and shifted by MM within the same grid, as when the patient moves."""
    axis, direction = (each / np.linalg.norm(each) for each in rng.normal(size=(2, 3)))
    center = volume.affine[:3] @ (*ndimage.center_of_mass(volume.voxels > 0), 1)
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_rotvec(axis * DEGREES, degrees=True).as_matrix()
    motion[:3, 3] = center - motion[:3, :3] @ center + MM * direction
    return replace(volume, voxels=onto_grid(replace(volume, affine=motion @ volume.affine), volume, 0)[0])


def gliomas(trial: Trial, channels: tuple[str, ...]) -> None:
    scores = []
    for name, volumes, truth in trial.cases("glioma-with-skull"):
        result = trial.run(f"{name} {' '.join(channels)}", {each: volumes[each] for each in channels}, truth)
        scores.append([dice(result.labels.voxels > 0, truth > 0)])
    print_scores(f"Gliomas with skull, {', '.join(channels)}", scores)


def brats(trial: Trial, moves: bool) -> None:
    scores, rng, title = [], np.random.default_rng(0), "moved" if moves else "as published"
    for name, volumes, truth in trial.cases("brain-tumor"):
        given = {key: moved(each, rng) if moves and key != "t1" else each for key, each in volumes.items()}
        drawn = trial.run(f"{name} {title}", given, truth).labels.voxels
        scores.append(dice_per_target(trial.model.card, drawn, truth))
    print_scores(f"BraTS, {title}", scores)


def healthy(trial: Trial) -> None:
    rng = np.random.default_rng(1)
    for path in volume_files(DATA / "head-label-maps")[-HELD_OUT_HEADS:]:
        head = read_head(path)
        found = trial.run(head.name, painted_exam(head, (1, 2, 3, 4), rng)).volumes_ml
        print(f"{head.name}, simulated without a tumor: {sum(found.values()):.2f} mL", flush=True)


def as_scanned(trial: Trial) -> None:
    files = {"t1": "T1 AX", "t1ce": "T1 AX POST GAD", "t2": "T2 AX", "flair": "FLAIR AX"}
    volumes = {key: read_volume(DATA / "glioma-as-scanned" / f"{name}.nii.gz") for key, name in files.items()}
    result = trial.run("as scanned", volumes)
    pieces = ndimage.label(result.labels.voxels, np.ones((3, 3, 3)))[1]
    print(f"As scanned: {sum(result.volumes_ml.values()):.1f} mL in {pieces} pieces, {result.volumes_ml}")


def hippocampi(trial: Trial) -> None:
    scores, volumes_ml = [], {}
    for name, volumes, truth in trial.cases("brains"):
        result = trial.run(name, volumes, truth)
        scores.append(dice_per_target(trial.model.card, result.labels.voxels, truth))
        volumes_ml[name] = [*result.volumes_ml.values(), sum(result.volumes_ml.values())]
    print_scores("Hippocampi", scores)
    pairs = zip(volumes_ml["oasis1003"], volumes_ml["oasis1023"], strict=True)
    print("Rescan, left, right and both:", *(f"{abs(a - b) / fmean((a, b)):.1%}" for a, b in pairs))


def brain(trial: Trial, teacher: Path) -> None:
    for channel in ("t1", "t1ce", "flair"):
        scores = []
        for case in sorted((DATA / "glioma-with-skull" / "validation").iterdir()):
            truth = read_volume(teacher / f"{case.name}_t1.nii.gz").voxels
            scan = read_volume(case / f"{case.name}_{channel}.nii.gz")
            result = trial.run(f"{case.name} brain {channel}", {"mr": scan}, truth)
            scores.append([dice(result.labels.voxels > 0, truth > 0)])
        print_scores(f"Brain in {channel}", scores)


def main() -> None:
    trials = {
        "gliomas": ("brain-tumor", lambda trial: gliomas(trial, ("t1", "t1ce", "flair"))),
        "two-sequences": ("brain-tumor", lambda trial: gliomas(trial, ("t1ce", "flair"))),
        "flair": ("brain-tumor", lambda trial: gliomas(trial, ("flair",))),
        "t1ce": ("brain-tumor", lambda trial: gliomas(trial, ("t1ce",))),
        "brats": ("brain-tumor", lambda trial: brats(trial, moves=False)),
        "moved": ("brain-tumor", lambda trial: brats(trial, moves=True)),
        "healthy": ("brain-tumor", healthy),
        "as-scanned": ("brain-tumor", as_scanned),
        "hippocampi": ("hippocampi", hippocampi),
        "brain": ("brain", lambda trial: brain(trial, options.teacher)),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="+", choices=trials)
    parser.add_argument("--teacher", type=Path, help="for brain: deepbet's masks, named like their T1 scans")
    parser.add_argument("--pictures", type=Path, help="a folder that keeps a picture of each result")
    options = parser.parse_args()
    if "brain" in options.trials and not options.teacher:
        parser.error("brain needs --teacher")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.trials:
            model, run = trials[name]
            run(Trial(model, options.pictures or Path(scratch)))


if __name__ == "__main__":
    main()

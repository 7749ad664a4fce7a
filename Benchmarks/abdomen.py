"""The scores of `abdomen` on unseen scans: organs, livers with tumors, the heart, slabs, tilts and heads."""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from measuring import DATA
from scipy.spatial.transform import Rotation
from scoring import dice_per_target
from trial import Trial

from ShuffleMixerCore.commands.demo import example_scan
from ShuffleMixerCore.commands.synthesize_trunks import UNSEEN_HEADS
from ShuffleMixerCore.evaluation.metrics import dice
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.grids import cropped
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.training.data.discovery import find_dataset

SPLEEN, LIVER = 1, 6
SLABS_MM = (40, 70, 100)
TILTS = (("z", 25), ("z", 40), ("x", 30))  # about an axis of RAS, in degrees


def labeled(data: str, names: list[str]) -> list[tuple[str, Volume, np.ndarray]]:
    """The validation cases, or else those of `names`, with the set's own label values."""
    return [
        (case.name, read_volume(case.images[0]), read_volume(case.label).voxels)
        for case in find_dataset(DATA / data).cases
        if (case.name in names if names else case.split == "validation")
    ]


def organs(trial: Trial, options: argparse.Namespace) -> None:
    card, scores = trial.model.card, {}
    for name, scan, truth in labeled("btcv", options.cases):
        scores[name] = dice_per_target(card, trial.run(name, {"ct": scan}, truth).labels.voxels, truth)
    table = np.array(list(scores.values()))
    for label, own in zip(card.labels, table.T, strict=True):
        print(f"{label.name:26}{np.nanmean(own):.3f} ({np.nanmin(own):.2f} to {np.nanmax(own):.2f})")
    each = ", ".join(f"{name} {np.nanmean(own):.3f}" for name, own in scores.items())
    print(f"Mean {np.nanmean(table, axis=0).mean():.3f}; {each}", flush=True)


def livers(trial: Trial, options: argparse.Namespace) -> None:
    for name, scan, truth in labeled("liver-tumor", options.cases):
        liver = trial.run(name, {"ct": scan}, np.where(truth, LIVER, 0)).labels.voxels == LIVER
        tumor_ml, inside = np.count_nonzero(truth == 2) * scan.voxel_ml, liver[truth == 2].mean()
        print(
            f"{name}: liver {dice(liver, truth > 0):.3f}; {inside:.3f} of {tumor_ml:.0f} mL of tumor inside"
        )


def slabs(trial: Trial, options: argparse.Namespace) -> None:
    """Each slab is centered on the spleen of the whole scan's mask."""
    for name, scan, _ in labeled("btcv", options.cases):
        whole = trial.run(name, {"ct": scan}).labels.voxels
        middle = np.nonzero(whole == SPLEEN)[2].mean()
        for mm in SLABS_MM:
            count = round(mm / scan.spacing[2])
            first = max(round(middle - count / 2), 0)
            box = np.s_[0:, 0:, first : first + count]
            part = trial.run(f"{name} {mm} mm", {"ct": cropped(scan, box)}, whole[box]).labels.voxels
            liver, spleen = (dice(part == value, whole[box] == value) for value in (LIVER, SPLEEN))
            print(f"{name}, {mm} mm: liver {liver:.3f}, spleen {spleen:.3f}", flush=True)


def tilts(trial: Trial, options: argparse.Namespace) -> None:
    """The scan and its labels on a turned grid with a right header. The patient lies as before."""
    for name, scan, truth in labeled("btcv", options.cases):
        center = scan.affine[:3] @ (*np.divide(scan.voxels.shape, 2), 1)
        for axis, degrees in TILTS:
            turn = np.eye(4)
            turn[:3, :3] = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
            turn[:3, 3] = center - turn[:3, :3] @ center
            grid = Volume(scan.voxels, turn @ scan.affine)
            turned = grid.with_voxels(onto_grid(scan, grid, scan.voxels.min())[0])
            true = onto_grid(scan.with_voxels(truth), grid, 0, order=0)[0].astype(truth.dtype)
            title = f"{name} {degrees} about {axis}"
            drawn = trial.run(title, {"ct": turned}, true).labels.voxels
            print(f"{title}: {np.nanmean(dice_per_target(trial.model.card, drawn, true)):.3f}", flush=True)


def chests(trial: Trial, options: argparse.Namespace) -> None:
    print("slicerio:", trial.run("slicerio", {"ct": read_volume(example_scan())}).volumes_ml)
    scan, mask = (read_volume(options.diffdrr / name) for name in ("cxr.nii.gz", "mask.nii.gz"))
    with (options.diffdrr / "structures.csv").open() as file:
        values = {row["structure"]: int(row["id"]) for row in csv.DictReader(file)}
    drawn = trial.run("diffdrr", {"ct": scan}).labels.voxels
    in_heart = np.bincount(drawn[mask.voxels == values["heart"]], minlength=14) * scan.voxel_ml
    print(f"diffdrr: {in_heart[1:].sum():.1f} mL of organs in the heart: {in_heart[1:].round(1).tolist()}")
    for name, value in (("liver", LIVER), ("spleen", SPLEEN)):
        print(f"diffdrr: {name} {dice(drawn == value, mask.voxels == values[name]):.3f}")


def heads(trial: Trial, _: argparse.Namespace) -> None:
    paths = [DATA / "head-ct" / f"{name}.nii.gz" for name in UNSEEN_HEADS]
    for path in (*paths, DATA / "formats" / "head-ct-tilted"):
        found = trial.run(path.name, {"ct": read_volume(path)}).volumes_ml
        print(f"{path.name}: {sum(found.values()):.1f} mL of organs")


def main() -> None:
    trials = {each.__name__: each for each in (organs, livers, slabs, tilts, chests, heads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="+", choices=trials)
    parser.add_argument("--model", default="abdomen", help="a folder, in place of the built-in model")
    parser.add_argument("--cases", nargs="+", default=[], help="in place of the validation cases")
    parser.add_argument("--diffdrr", type=Path, help="for chests: the data folder of that package")
    parser.add_argument("--pictures", type=Path, help="a folder that keeps a picture of each result")
    options = parser.parse_args()
    if "chests" in options.trials and not options.diffdrr:
        parser.error("chests needs --diffdrr")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.trials:
            trials[name](Trial(options.model, options.pictures or Path(scratch)), options)


if __name__ == "__main__":
    main()

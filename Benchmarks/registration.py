"""The stage `register` on real heads: what it leaves alone, its error, and which failures are told."""

import argparse
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import DATA
from scipy.spatial.transform import Rotation

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.grids import affine_at, cropped
from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.expectations import Expectations
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.stages import Register
from ShuffleMixerCore.preprocessing.registration import register
from ShuffleMixerCore.preprocessing.steps import StagedScan
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.segmentation.checks.body import tissue_of
from ShuffleMixerCore.segmentation.checks.findings import Kind
from ShuffleMixerCore.segmentation.checks.inspection import check_scan

Volumes = dict[str, Volume]
Outcome = tuple[str, str, float | None]  # the trial, what happened, and a distance in mm
SEQUENCES = ("t1", "t1ce", "t2", "flair")
KINDS = (Kind.MIRRORED, Kind.MISALIGNED, Kind.LARGE_MOTION, Kind.PARTIAL)
BRAIN_TUMOR = read_card(find_model("brain-tumor"))
CARD = replace(
    BRAIN_TUMOR, preprocessing=(Register(), *BRAIN_TUMOR.preprocessing[-2:]), expects=Expectations()
)


def load(folder: Path, rng: np.random.Generator) -> Volumes:
    """In a random order, so that each sequence is the fixed one in some cases."""
    paths = {str(name): folder / f"{folder.name}_{name}.nii.gz" for name in rng.permutation(SEQUENCES)}
    return {name: read_volume(path) for name, path in paths.items() if path.exists()}


def run(volumes: Volumes) -> tuple[dict[str, np.ndarray], str]:
    """The transforms, and the kinds of the warnings that concern registration."""
    try:
        after, step = register(volumes, SILENT)
    except InputError:
        return {}, "refused"
    found = check_scan(StagedScan(volumes, (step,), (after,)), CARD, force=True).warnings
    return dict(step.transforms), " and ".join(
        k.name for k in KINDS if k in [f.kind for f in found]
    ) or "silent"


def tissue_points(volume: Volume) -> np.ndarray:
    indices = np.argwhere(tissue_of(volume))[::101]
    return volume.affine @ np.c_[indices, np.ones(len(indices))].T


def mean_shift_mm(transform: np.ndarray, volume: Volume) -> float:
    points = tissue_points(volume)
    return float(np.linalg.norm(transform @ points - points, axis=0).mean())


def random_motion(volume: Volume, degrees: float, mm: float, rng: np.random.Generator) -> np.ndarray:
    """About a random axis through the head's center, and in a random direction."""
    axis, direction = (each / np.linalg.norm(each) for each in rng.normal(size=(2, 3)))
    motion, center = np.eye(4), tissue_points(volume)[:3].mean(axis=1)
    motion[:3, :3] = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    motion[:3, 3] = center - motion[:3, :3] @ center + mm * direction
    return motion


def in_header(volume: Volume, motion: np.ndarray) -> Volume:
    return replace(volume, affine=motion @ volume.affine)


def in_voxels(volume: Volume, motion: np.ndarray) -> Volume:
    """The grid stays, so the head is interpolated and partly leaves the field of view."""
    air = float(np.median(volume.voxels[[0, -1]][:, [0, -1]]))
    return replace(volume, voxels=onto_grid(in_header(volume, motion), volume, air)[0])


def thick(volume: Volume, plane: int) -> Volume:
    """Averages slices across R, A or S (`plane` 0, 1 or 2) into ones of about 7 mm."""
    axis = Orientation.of(volume.affine).axes[plane]
    count = round(7 / volume.spacing[axis])
    whole = cropped(
        volume, tuple(slice(0, n - n % count * (a == axis)) for a, n in enumerate(volume.voxels.shape))
    )
    groups = np.split(whole.voxels.astype(np.float32), whole.voxels.shape[axis] // count, axis)
    voxels = np.stack([each.mean(axis) for each in groups], axis)
    return Volume(voxels, affine_at(whole, voxels.shape), volume.name)


def aligned(volumes: Volumes, *_: object) -> Iterator[Outcome]:
    transforms, told = run(volumes)
    yield "exams", told, None
    for name in list(transforms)[1:]:
        shift = mean_shift_mm(transforms[name], volumes[name])
        yield ("sequences that were moved", "moved", shift) if shift else ("sequences", "left alone", None)


def moved(volumes: Volumes, _: Volumes, rng: np.random.Generator) -> Iterator[Outcome]:
    """The error is against the data set's own alignment, so it holds that one's error too."""
    (first, fixed), (second, moving), *_rest = volumes.items()
    near, far = random_motion(fixed, 15, 15, rng), random_motion(fixed, 30, 30, rng)
    trials = {
        "15 degrees and 15 mm, voxels": (fixed, in_voxels(moving, near), near),
        "30 degrees and 30 mm, header": (fixed, in_header(moving, far), far),
    }
    if fixed.spacing.max() < 2:
        crossing = thick(in_voxels(moving, near), int(rng.integers(2)))
        trials["15 degrees and 15 mm, voxels, thick slices that cross"] = (thick(fixed, 2), crossing, near)
    for trial, (a, b, motion) in trials.items():
        transforms, told = run({first: a, second: b})
        yield trial, told, mean_shift_mm(transforms[second] @ motion, fixed) if transforms else None


def faulty(volumes: Volumes, stranger: Volumes, rng: np.random.Generator) -> Iterator[Outcome]:
    (first, fixed), (second, moving), *_ = volumes.items()
    other, centered = stranger.get(second, stranger["flair"]), np.eye(4)
    centered[:3, 3] = (tissue_points(fixed).mean(axis=1) - tissue_points(other).mean(axis=1))[:3]
    across, _, up = Orientation.of(moving.affine).axes
    half = round(20 / moving.spacing[up])
    slab = tuple(
        slice(n // 2 - half, n // 2 + half) if a == up else slice(0, n)
        for a, n in enumerate(moving.voxels.shape)
    )
    trials = {
        "another patient": in_header(other, centered),
        "mirrored": replace(moving, voxels=np.flip(moving.voxels, across)),
        "70 degrees and 50 mm": in_header(moving, random_motion(fixed, 70, 50, rng)),
        "a slab of 40 mm": cropped(moving, slab),
    }
    for trial, wrong in trials.items():
        yield trial, run({first: fixed, second: wrong})[1], None


def main() -> None:
    measures = {"aligned": aligned, "moved": moved, "faulty": faulty}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("data", nargs="+", help="folders of cases in the test data")
    parser.add_argument("--every", type=int, default=1, help="take only every nth case")
    parser.add_argument("--first", type=int, default=0, help="begin with this case, counted from 0")
    options = parser.parse_args()
    for data in options.data:
        folders, started = sorted((DATA / data).iterdir()), time.process_time()
        outcomes, distances = defaultdict(Counter), defaultdict(list)
        for index in range(options.first, len(folders), options.every):
            rng = np.random.default_rng(zlib.crc32(folders[index].name.encode()))
            if len(volumes := load(folders[index], rng)) < 2:
                continue
            for trial, outcome, mm in measures[options.measure](volumes, load(folders[index - 1], rng), rng):
                print(
                    folders[index].name,
                    *volumes,
                    "|",
                    trial,
                    "|",
                    outcome,
                    "" if mm is None else f"{mm:.2f} mm",
                )
                outcomes[trial][outcome] += 1
                distances[trial] += [] if mm is None else [mm]
        print(f"== {data}, {time.process_time() - started:.0f} s")
        for trial, counts in outcomes.items():
            mm = distances[trial]
            print(
                f"{trial}: {dict(counts)}",
                f"median {np.median(mm):.2f} mm, worst {max(mm):.2f}" if mm else "",
            )


if __name__ == "__main__":
    main()

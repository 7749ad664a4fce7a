"""Measuring 13 organs on a 512 x 512 x 300 CT, and the error of the figures on ellipsoids."""

import sys
import time
from pathlib import Path

import numpy as np
from measuring import DATA

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.imaging.grids import affine_at
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.reporting.measuring import measure

sys.path.append(str(Path(__file__).parents[1] / "Testing"))
from Support.shapes import ellipsoid, grid, segments_on

SHAPE = (512, 512, 300)
ELLIPSOIDS = 20


def enlarged(path: Path) -> Volume:
    volume = read_volume(path)
    indices = (np.arange(new) * old // new for old, new in zip(volume.voxels.shape, SHAPE, strict=True))
    return Volume(volume.voxels.T[np.ix_(*list(indices)[::-1])].T, affine_at(volume, SHAPE))


def print_times() -> None:
    scan, labels = (enlarged(min((DATA / "abdomen" / part).iterdir())) for part in ("imagesTr", "labelsTr"))
    card, tilted = read_card(find_model("abdomen")), grid(degrees=(20, 10, 0)).affine @ scan.affine
    for title, own_card, affine in (
        ("13 organs", card, scan.affine),
        ("13 organs, oblique", card, tilted),
        ("13 unnamed labels, each taken apart", None, scan.affine),
    ):
        clock, cpu = time.monotonic(), time.process_time()
        measure(Volume(scan.voxels, affine), SegmentSet.of_label_map(Volume(labels.voxels, affine), own_card))
        print(f"{title:38}{time.monotonic() - clock:6.2f} s{time.process_time() - cpu:6.2f} s of CPU time")


def print_errors() -> None:
    print(
        "Mean and largest error of the volume in %, and of the longest and the perpendicular diameter in mm"
    )
    rng = np.random.default_rng(0)
    for spacing, degrees in (((1, 1, 1), 0), ((0.7, 0.7, 5), 0), ((0.7, 0.7, 5), 20), ((2, 2, 3), 0)):
        scan, errors = grid(spacing, (degrees, 0, 0), 60), []
        for _ in range(ELLIPSOIDS):
            long, short, height = rng.uniform((30, 15, 20), (50, 25, 40))
            voxels = ellipsoid(scan, (long, short, height), rng.uniform(-3, 3, 3), rng.uniform(0, 180))
            (found,) = measure(scan, segments_on(scan, {"tumor": voxels})).structures
            volume = 100 * (found.volume_ml / (np.pi / 6000 * long * short * height) - 1)
            errors.append((volume, found.longest_diameter_mm - long, found.perpendicular_diameter_mm - short))
        figures = (f"{each.mean():+6.1f}{np.abs(each).max():5.1f}" for each in np.transpose(errors))
        print(f"{f'{spacing} mm, tilted by {degrees} degrees':42}", *figures)


if __name__ == "__main__":
    print_times()
    print_errors()

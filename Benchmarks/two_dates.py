"""How well `compare` registers two scans of one head, and whether it tells the pairs that do not fit."""

import argparse
from collections import Counter
from itertools import pairwise

import numpy as np
from measuring import DATA
from rescans import random_motion, resliced

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.reporting.comparison.alignment import align
from ShuffleMixerCore.segmentation.checks.body import tissue_of

SETS = {
    "CT": "bleeds/imagesTr/*",
    "FLAIR with skull": "glioma-with-skull/validation/*/*_flair.nii.gz",
    "stripped T1 with contrast": "brain-tumor/train/*/*_t1ce.nii.gz",
}
DEGREES, MM, TABLE_MM = 12, 5, (30, -60, 400)


def error_mm(scan: Volume, found: np.ndarray, true: np.ndarray) -> float:
    """The mean over the head."""
    indices = np.argwhere(tissue_of(scan))[::101]
    points = scan.affine @ np.c_[indices, np.ones(len(indices))].T
    return float(np.linalg.norm((found - true) @ points, axis=0).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=6, help="of each set")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    table = np.eye(4)
    table[:3, 3] = TABLE_MM
    for title, pattern in SETS.items():
        scans = [read_volume(path) for path in sorted(DATA.glob(pattern))[: options.cases]]
        errors, refused = [], Counter[str]()
        for scan, other in pairwise([*scans, scans[0]]):
            motion = random_motion(scan, DEGREES, MM, rng)
            later = Volume(resliced(scan, motion).voxels, table @ scan.affine)
            if (found := align(scan, later).to_current) is not None:
                errors.append(error_mm(scan, found, table @ motion))
            mirrored = later.with_voxels(np.flip(later.voxels, Orientation.of(later.affine).axes[0]))
            refused["mirrored"] += align(scan, mirrored).to_current is None
            refused["another patient"] += align(scan, other).to_current is None
        print(f"{title}, {len(scans)} cases: errors in mm {np.round(errors, 2)}; refused {dict(refused)}")


if __name__ == "__main__":
    main()

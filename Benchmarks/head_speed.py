"""`segment` on a raw four-sequence exam with `brain-tumor`, and on a whole head with `hippocampi`."""

import tempfile
from pathlib import Path

import numpy as np
from measuring import DATA, SHUFFLEMIXER, in_turn

from ShuffleMixerCore.files.reading import volume_files
from ShuffleMixerCore.files.writing import write_volume
from ShuffleMixerCore.imaging.grids import affine_at, shape_at
from ShuffleMixerCore.imaging.resampling import resize
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.training.synthesis.head_sets import painted_exam, read_head

FIELD_OF_VIEW = 256  # voxels of 1 mm along each axis


def write_exam(folder: Path) -> None:
    """A painted head at 1 mm in a full field of view, with noise in the air. Each sequence is shifted."""
    rng = np.random.default_rng(0)
    exam = painted_exam(read_head(volume_files(DATA / "head-label-maps")[-1]), (1,), rng)
    for index, (name, scan) in enumerate(exam.items()):
        shape = np.minimum(shape_at(scan, 1, refine=True), FIELD_OF_VIEW).tolist()
        room = [((FIELD_OF_VIEW - size) // 2, (FIELD_OF_VIEW - size + 1) // 2) for size in shape]
        voxels = np.pad(resize(scan.voxels, shape), room) + rng.uniform(0, 0.03, (FIELD_OF_VIEW,) * 3)
        affine = affine_at(scan, shape)
        affine[:3, 3] += 2 * index
        write_volume(Volume((400 * voxels).astype(np.int16), affine), folder / f"{name}.nii.gz")


def main() -> None:
    if not (DATA / "glioma-as-scanned").exists():
        print(f"The heads are skipped, since {DATA} has no glioma-as-scanned.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        write_exam(exam := Path(scratch, "exam"))
        jobs = {
            "brain-tumor, as scanned": (DATA / "glioma-as-scanned", "brain-tumor"),
            "brain-tumor, 4 x 256 cubed": (exam, "brain-tumor"),
            "hippocampi, 256 cubed": (exam / "t1.nii.gz", "hippocampi"),
            "brain, 256 cubed": (exam / "t1.nii.gz", "brain"),
        }
        output = Path(scratch, "mask.nii.gz")
        commands = {
            name: (*SHUFFLEMIXER, "segment", scan, "--model", model, "--output", output)
            for name, (scan, model) in jobs.items()
        }
        results = in_turn({"import torch": ("-c", "import torch"), **commands})
    print(f"{choose_device().describe()}. Medians of three.")
    for name, (seconds, gigabytes) in results.items():
        print(f"{name:28}{seconds:7.2f} s{gigabytes:7.2f} GB{seconds / results['import torch'][0]:7.1f} x")


if __name__ == "__main__":
    main()

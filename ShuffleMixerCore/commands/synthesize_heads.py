"""Writes the sets that the built-in models for heads learn from. A tool for their makers."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ShuffleMixerCore.files.reading import volume_files
from ShuffleMixerCore.files.writing import write_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.training.synthesis import head_sets
from ShuffleMixerCore.training.synthesis.head_sets import HELD_OUT_HEADS
from ShuffleMixerCore.training.synthesis.set_files import Entries, Example, write_examples, write_listing

SETS = ("brain", "hard-brain", "healthy", "hippocampi")


def synthesize_heads(kind: str, data: Path, teacher: Path | None, folder: Path) -> None:
    """`data` holds the data sets by their names. `teacher` holds brain masks, named like their T1 scans."""
    rng = np.random.default_rng(0)
    heads = [head_sets.read_head(path) for path in volume_files(data / "head-label-maps")]
    seen, unseen = heads[:-HELD_OUT_HEADS], heads[-HELD_OUT_HEADS:]
    if kind == "healthy":
        _write_exams(seen, folder / "train", rng)
        _write_exams(unseen, folder / "validation", rng)
    elif kind == "hippocampi":
        examples = (each for head in seen for each in head_sets.painted_hippocampi(head, rng))
        labels = {1: "left hippocampus", 2: "right hippocampus"}
        write_listing(folder, "T1", labels, _written(examples, folder), [])
    elif kind == "hard-brain":
        assert teacher
        write_listing(
            folder, "MR", {1: "brain"}, _written(_hard_brains(data, seen, teacher, rng), folder), []
        )
    else:
        assert teacher
        validation = [
            {"image": str(t1.resolve()), "label": str((teacher / t1.name).resolve())}
            for t1 in _taught(data / "glioma-with-skull" / "validation", teacher)
        ]
        training = _written(_brains(data, seen, teacher, rng), folder)
        write_listing(folder, "MR", {1: "brain"}, training, validation)


def _taught(cases: Path, teacher: Path) -> list[Path]:
    return [t1 for t1 in sorted(cases.glob("*/*_t1.nii.gz")) if (teacher / t1.name).exists()]


def _brains(
    data: Path, heads: Sequence[Volume], teacher: Path, rng: np.random.Generator
) -> Iterator[Example]:
    for head in heads:
        yield from head_sets.painted_brains(head, rng)
    for t1 in _taught(data / "glioma-with-skull" / "train", teacher):
        yield from head_sets.taught_brains(t1.parent, teacher / t1.name, rng)
    for index, case in enumerate(sorted((data / "brain-tumor" / "train").iterdir())):
        scans = [path for path in volume_files(case) if "_seg" not in path.name]
        yield from (head_sets.stripped_brain(scans[(index + step) % len(scans)]) for step in (0, 2))
    for ct in volume_files(data / "btcv" / "imagesTr")[:16]:
        yield head_sets.brainless(ct, rng)


def _hard_brains(
    data: Path, heads: Sequence[Volume], teacher: Path, rng: np.random.Generator
) -> Iterator[Example]:
    for head in heads:
        yield from head_sets.hard_painted_brains(head, rng)
    for t1 in _taught(data / "glioma-with-skull" / "train", teacher):
        yield from head_sets.hard_taught_brains(t1.parent, teacher / t1.name, rng)


def _scaled(scan: Volume) -> Volume:
    return Volume(np.rint(scan.voxels * (1000 / scan.voxels.max())).astype(np.int16), scan.affine)


def _written(examples: Iterable[Example], folder: Path) -> Entries:
    return write_examples(((name, _scaled(scan), labels) for name, scan, labels in examples), folder)


def _write_exams(heads: Sequence[Volume], folder: Path, rng: np.random.Generator) -> None:
    """As BraTS's case folders, with empty label maps."""
    for head in heads:
        exam, case = head_sets.painted_exam(head, (1, 2, 3, 4), rng), folder / head.name
        for sequence, scan in exam.items():
            write_volume(_scaled(scan), case / f"{head.name}_{sequence}.nii.gz")
        empty = exam["t1"].with_voxels(np.zeros(exam["t1"].voxels.shape, np.uint8))
        write_volume(empty, case / f"{head.name}_seg.nii.gz")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("output", type=Path)
    parser.add_argument("--teacher", type=Path, help="a folder of brain masks, named like their T1 scans")
    options = parser.parse_args()
    if options.set.endswith("brain") and not options.teacher:
        parser.error(f"the set {options.set} needs --teacher")
    synthesize_heads(options.set, options.data, options.teacher, options.output)


if __name__ == "__main__":
    main()

"""Writes the sets that the model abdomen learns from. A tool for its makers."""

import argparse
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ShuffleMixerCore.files.reading import volume_files, volume_stem
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.training.data.dataset import Case
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.synthesis.protocols import (
    in_phase,
    unclipped_head,
    unclipped_trunk,
    with_oral_contrast,
    with_surroundings,
)
from ShuffleMixerCore.training.synthesis.set_files import (
    Example,
    listed,
    read_in_ras,
    write_examples,
    write_listing,
)

UNSEEN_HEADS = ("ctich084", "ctich089", "ctich095")


def synthesize_trunks(data: Path, folder: Path, held_out: Collection[str] = ()) -> None:
    """`data` holds the data sets by their names. Cases that are `held_out` replace the validation cases."""
    btcv, rng = find_dataset(data / "btcv"), np.random.default_rng(0)
    names = {label.value: label.name for label in btcv.labels}
    training, validation = _split(btcv.cases, held_out)
    torso = [case for case in find_dataset(data / "abdomen").cases if case.name == "torso"]
    write_listing(folder / "organs", "CT", names, listed([*training, *torso]), listed(validation))

    own = folder / "repainted"
    repainted = write_examples(_repainted(training, names, rng), own)
    write_listing(own, "CT", names, repainted, write_examples(_repainted(validation[:1], names, rng), own))

    own, (training, validation) = (
        folder / "livers",
        _split(find_dataset(data / "liver-tumor").cases, held_out),
    )
    livers = [*listed(training), *write_examples(map(_unclipped, training), own)]
    write_listing(own, "CT", {1: "liver", 2: "liver tumor"}, livers, listed(validation))

    own, heads = folder / "heads", volume_files(data / "head-ct")
    seen = write_examples(_heads(path for path in heads if volume_stem(path) not in UNSEEN_HEADS), own)
    unseen = write_examples(_heads(path for path in heads if volume_stem(path) == UNSEEN_HEADS[0]), own)
    write_listing(own, "CT", names, seen, unseen)

    own = folder / "oral-contrast"
    drunk, checked = (write_examples(_drunk(part, names), own) for part in _split(btcv.cases, held_out))
    write_listing(own, "CT", names, drunk, checked[:1])


def _split(cases: Sequence[Case], held_out: Collection[str]) -> tuple[list[Case], list[Case]]:
    training = [case for case in cases if case.split != "validation" and case.name not in held_out]
    chosen = [case for case in cases if case.name in held_out]
    return training, chosen or [case for case in cases if case.split == "validation"]


def _repainted(cases: Sequence[Case], names: dict[int, str], rng: np.random.Generator) -> Iterator[Example]:
    """Each without contrast and in another phase. One of the two has arms and a table."""
    for index, case in enumerate(cases):
        scan, labels = read_in_ras(case.images[0]), read_in_ras(case.label).voxels
        for turn, phase in enumerate(("none", str(rng.choice(("arterial", "venous", "delayed"))))):
            voxels, own = in_phase(scan.voxels.astype(np.float32), labels, names, phase, rng), labels
            if (index + turn) % 2:
                voxels, own = with_surroundings(voxels, labels, scan.spacing, rng)
            yield f"{case.name}-{phase}", Volume(voxels, scan.affine), own


def _drunk(cases: Sequence[Case], names: dict[int, str]) -> Iterator[Example]:
    rng, stomach = np.random.default_rng(1), next(value for value in names if names[value] == "stomach")
    for case in cases:
        scan, labels = read_in_ras(case.images[0]), read_in_ras(case.label).voxels
        voxels = with_oral_contrast(scan.voxels.astype(np.float32), labels, stomach, scan.spacing, rng)
        yield f"{case.name}-oral", scan.with_voxels(voxels), labels


def _unclipped(case: Case) -> Example:
    scan = read_in_ras(case.images[0])
    return (
        f"{case.name}-unclipped",
        scan.with_voxels(unclipped_trunk(scan.voxels)),
        read_in_ras(case.label).voxels,
    )


def _heads(paths: Iterable[Path]) -> Iterator[Example]:
    for path in paths:
        head = read_in_ras(path)
        for name, voxels in (("clipped", head.voxels), ("unclipped", unclipped_head(head.voxels))):
            yield f"{volume_stem(path)}-{name}", head.with_voxels(voxels), np.zeros(voxels.shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("output", type=Path)
    parser.add_argument("--held-out", nargs="+", default=(), help="training cases that validate instead")
    options = parser.parse_args()
    synthesize_trunks(options.data, options.output, options.held_out)


if __name__ == "__main__":
    main()

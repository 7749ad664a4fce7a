"""Dice of `abdomen` or `brain-tumor` on their validation cases, changed as other hospitals' scans differ."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from measuring import DATA, SETS
from scipy import ndimage
from scoring import dice_per_target

from ShuffleMixerCore.commands.demo import example_scan
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.orientation import Orientation
from ShuffleMixerCore.imaging.resampling import resize
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import Model, load_model
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.segmentation.pipeline import segment
from ShuffleMixerCore.training.data.binding import bind
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.synthesis.protocols import PHASES, body_of, in_phase, with_surroundings

TUBES = (5, 8, 9)  # the esophagus, the aorta and the vena cava go on beyond the labeled slices
UNKNOWN = 255
Scan = tuple[list[np.ndarray], np.ndarray, np.ndarray]  # channels and truth in RAS, and the spacing


def in_ras(volume: Volume) -> tuple[np.ndarray, np.ndarray]:
    orientation = Orientation.of(volume.affine)
    return orientation.to_ras(volume.voxels).astype(np.float32), volume.spacing[list(orientation.axes)]


def each(change: Callable[[np.ndarray], np.ndarray], scan: Scan) -> Scan:
    return [change(channel) for channel in scan[0]], scan[1], scan[2]


def sliced(scan: Scan, mm: float) -> Scan:
    channels, truth, spacing = scan
    count = round(truth.shape[2] * spacing[2] / mm)
    nearest = ((np.arange(count) + 0.5) * truth.shape[2] / count).astype(int)
    resized = [resize(channel, (*truth.shape[:2], count)) for channel in channels]
    return resized, truth[:, :, nearest], spacing * (1, 1, truth.shape[2] / count)


def with_chest_and_pelvis(scan: Scan) -> Scan:
    """The example CT's upper half above, and the lower half of the training scan `torso` below."""
    (ct,), truth, spacing = scan
    parts = []
    for path, half in ((DATA / "abdomen/imagesTr/torso.nii.gz", 0), (example_scan(), 1)):
        voxels, own = in_ras(read_volume(path))
        voxels = np.array_split(voxels, 2, axis=2)[half]
        parts.append(resize(voxels, (*ct.shape[:2], round(voxels.shape[2] * own[2] / spacing[2]))))
    below, above = (np.full(part.shape, UNKNOWN) for part in parts)
    return [np.dstack([parts[0], ct, parts[1]])], np.dstack([below, truth, above]), spacing


def ct_changes(scan: Scan, names: dict[int, str], rng: np.random.Generator) -> Iterator[tuple[str, Scan]]:
    (ct,), truth, spacing = scan
    yield (
        "air at -1000, bone at 800 HU",
        ([np.select([~body_of(ct), ct >= 275], [-1000, 800], ct)], truth, spacing),
    )
    yield from ((f"slices of {mm} mm", sliced(scan, mm)) for mm in (0.6, 2.5, 10))
    yield "noise of 30 HU", each(lambda values: values + rng.normal(0, 30, values.shape), scan)
    for phase in PHASES:
        yield f"contrast: {phase}", ([in_phase(ct, truth, names, phase, rng)], truth, spacing)
    wider, wider_truth = with_surroundings(ct, truth, spacing, rng)
    yield "arms and table", ([wider], wider_truth, spacing)
    yield "chest and pelvis", with_chest_and_pelvis(scan)


def mr_changes(scan: Scan, rng: np.random.Generator) -> Iterator[tuple[str, Scan]]:
    def biased(strength: float, values: np.ndarray) -> np.ndarray:
        field = ndimage.zoom(rng.normal(size=(3, 3, 3)), 8, order=2)
        field = resize(field, values.shape)
        field -= field[values > 0].mean()
        return values * (1 + strength) ** (field / np.abs(field[values > 0]).max())

    yield "8 bits", each(lambda values: np.ceil(255 * values / values.max()), scan)
    yield from ((f"bias field of {s:.0%}", each(partial(biased, s), scan)) for s in (0.2, 0.4))
    yield from ((f"slices of {mm} mm", sliced(scan, mm)) for mm in (3, 5))


def dice(model: Model, scan: Scan) -> list[float]:
    channels, truth, spacing = scan
    volumes = {
        c.name: Volume(v, np.diag([*spacing, 1])) for c, v in zip(model.card.channels, channels, strict=True)
    }
    drawn = segment(volumes, model, choose_device()).labels.voxels
    drawn[(truth == UNKNOWN) & np.isin(drawn, TUBES)] = 0
    return dice_per_target(model.card, drawn, truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=("abdomen", "brain-tumor"))
    parser.add_argument("--model", help="a folder, in place of the built-in model")
    parser.add_argument("--most", type=int, help="take only this many validation cases")
    options = parser.parse_args()
    model = load_model(find_model(options.model or options.data))
    dataset = find_dataset(DATA / SETS.get(options.data, options.data))
    card, rng, rows = model.card, np.random.default_rng(7), dict[str, list[list[float]]]()
    names, is_ct = {label.value: label.name for label in card.labels}, card.modality == "CT"
    for case in [case for case in dataset.cases if case.split == "validation"][: options.most]:
        volumes, truth = bind(dataset, card).load(case)
        true, spacing = in_ras(Volume(truth, next(iter(volumes.values())).affine))
        scan = [in_ras(volume)[0] for volume in volumes.values()], true.astype(np.uint8), spacing
        changes = ct_changes(scan, names, rng) if is_ct else mr_changes(scan, rng)
        rows.setdefault("unchanged", []).append(dice(model, scan))
        for name, changed in changes:
            rows.setdefault(name, []).append(dice(model, changed))
    print(" " * 30, *(f"{target.name[:7]:>7}" for target in card.targets()), "   mean")
    for name, cases in rows.items():
        means = np.nanmean(cases, axis=0)
        print(f"{name:30}", *(f"{value:7.3f}" for value in (*means, means.mean())))


if __name__ == "__main__":
    main()

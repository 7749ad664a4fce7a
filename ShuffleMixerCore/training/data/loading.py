"""Reading one case, and finding everything that is wrong with it."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ShuffleMixerCore.files.label_maps import dicom_seg_at, is_dicom_seg, read_label_map
from ShuffleMixerCore.files.reading import read_stack, read_volume
from ShuffleMixerCore.files.segments import whole_numbers
from ShuffleMixerCore.files.source import Source
from ShuffleMixerCore.imaging.grids import affine_of_box
from ShuffleMixerCore.imaging.masks import Mask, union
from ShuffleMixerCore.imaging.measures import count_values
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.preprocessing.network_input import MIN_CHANNEL_OVERLAP
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress
from ShuffleMixerCore.segmentation.checks.refusals import repeated_channels
from ShuffleMixerCore.training.data.dataset import Case, Dataset

_MIN_SHARE_INSIDE = 0.9  # of the labeled voxels, which must lie within the image


class FaultsError(InputError):
    def __init__(self, faults: list[str]) -> None:
        super().__init__(faults)
        self.faults = faults

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return self.faults[0]
        return f"The data has {len(self.faults)} faults:" + "".join(f"\n- {fault}" for fault in self.faults)


@dataclass(frozen=True)
class LoadedCase:
    """`labels` holds the data set's values, which `values` lists without the background and `ignore`."""

    volumes: dict[str, Volume]
    labels: Volume
    values: frozenset[int]

    def labels_on(self, grid: Volume) -> np.ndarray:
        if self.labels.shares_grid(grid):
            return self.labels.voxels
        return onto_grid(self.labels, grid, outside=0, order=0)[0].astype(self.labels.voxels.dtype)


def load_case(case: Case, dataset: Dataset, progress: Progress = SILENT) -> LoadedCase:
    """Raises FaultsError with all of the case's faults."""
    faults: list[str] = []
    volumes: list[Volume] = []
    for path in case.images:
        try:
            volumes += (
                read_stack(path, progress) if len(case.images) == 1 else [read_volume(path, None, progress)]
            )
        except InputError as error:
            faults.append(str(error))
    names = dataset.channels_of(case)
    if not faults and len(volumes) != len(names):
        faults.append(
            f"{case.images[0]} comes with {len(volumes)} channels, but the data set has {len(names)} "
            f"({', '.join(names)}). Give every case the same channels, and name them in a dataset.json."
        )
    broken = {v.name for v in volumes if v.voxels.dtype.kind == "f" and not np.isfinite(v.voxels).all()}
    faults += [
        f"{name} has NaN or infinite voxels. Replace them with the value of air." for name in sorted(broken)
    ]
    try:
        labels = read_labels(case, progress, volumes[0] if volumes else None)
    except InputError as error:
        raise FaultsError([*faults, str(error)]) from error
    if volumes:
        labels = labels.matched_to(volumes[0])
    values = frozenset(count_values(labels.voxels)) - {0, dataset.ignored}
    if dataset.labels and (unknown := values - {label.value for label in dataset.labels}):
        known = ", ".join(str(label.value) for label in dataset.labels)
        faults.append(
            f"{case.label} holds the stray value {', '.join(map(str, sorted(unknown)[:10]))}; the labels are "
            f"{known}. Correct the file, or name the value as a label."
        )
    if len(volumes) == len(names):
        faults += repeated_channels(dict(zip(names, volumes, strict=True)))
        misplaced, placement_warnings = _placement(labels, volumes, drawn_in_slicer=case.segments is not None)
        faults += misplaced
        for warning in placement_warnings:
            progress.warn(warning)
    if faults:
        raise FaultsError(faults)
    return LoadedCase(dict(zip(names, volumes, strict=True)), labels, values)


def _placement(labels: Volume, volumes: list[Volume], drawn_in_slicer: bool) -> tuple[list[str], list[str]]:
    """The faults and the warnings about where the files' headers put them."""
    first, faults = volumes[0], []
    warnings: list[str] = []
    remedy = "Check that the two belong together, and their headers."
    if (share := _share_inside(labels, first)) < _MIN_SHARE_INSIDE:
        faults.append(
            f"{labels.name} does not overlap {first.name}: {1 - share:.0%} of its labels lie outside. "
            + remedy
        )
    elif (
        not drawn_in_slicer
        and labels.voxels.shape == first.voxels.shape
        and not any(map(labels.shares_grid, volumes))
    ):
        # A label map of its image's shape was nearly always made on it, so the headers should agree.
        corners = np.array(
            [[*corner, 1] for corner in product(*((0, size - 1) for size in first.voxels.shape))]
        )
        moved = corners @ (np.linalg.inv(first.affine) @ labels.affine).T
        apart = np.abs(moved[:, None] - corners).max(axis=-1)  # in voxels, from each corner to each
        if apart.min(axis=1).max() > 0.5:
            faults.append(
                f"{labels.name} has the shape of {first.name}, but its header puts it elsewhere. {remedy}"
            )
        elif apart.diagonal().max() > 0.5:
            warnings.append(
                f"{labels.name} is flipped against {first.name}, and placed by its header. {remedy}"
            )
    for other in volumes[1:]:
        if not other.shares_grid(first):
            content = replace(first, voxels=first.voxels > first.voxels.min())
            if (share := _share_inside(content, other)) < MIN_CHANNEL_OVERLAP:
                faults.append(f"{other.name} covers only {share:.0%} of {first.name}. {remedy}")
    return faults, warnings


def read_labels(case: Case, progress: Progress = SILENT, scan: Volume | None = None) -> Volume:
    if case.segments is not None:
        if is_dicom_seg(case.label):
            drawn = _dicom_seg_masks(case, scan)
            grid = _grid_for(list(drawn.values()), scan, str(case.label))
            masks = [(drawn[part.stored_value].filling(grid), part.value) for part in case.segments]
        else:
            layers = read_stack(case.label)
            grid = layers[0]
            masks = [(layers[part.layer].voxels == part.stored_value, part.value) for part in case.segments]
        voxels = np.zeros(grid.voxels.shape, np.uint16, order="F")
        # Where segments overlap the smaller one wins, as a tumor does within its organ.
        for mask, value in sorted(masks, key=lambda item: -item[0].sum()):
            voxels[mask] = value
        return replace(grid, voxels=voxels)
    labels = read_label_map(case.label, progress)
    return replace(labels, voxels=whole_numbers(labels))


def _dicom_seg_masks(case: Case, scan: Volume | None) -> dict[int, Mask]:
    file = dicom_seg_at(case.label)
    if scan and (series := Source.at(case.images[0]).series):
        file.check_belongs_to(series)
    return file.masks(scan)


def _grid_for(masks: list[Mask], scan: Volume | None, name: str) -> Volume:
    """A DICOM SEG has no bounds of its own. It gets the scan's if it fits there, or else its segments'."""
    whole = union(masks)
    if scan and whole.lines_up_with(scan.affine) and whole.clipped_to(scan).count == whole.count:
        return Volume(scan.voxels, scan.affine, name)
    box = tuple(slice(-1, size + 1) for size in whole.voxels.shape)
    return Volume(np.pad(whole.voxels, 1), affine_of_box(whole.affine, box), name)


def _share_inside(labels: Volume, image: Volume) -> float:
    if labels.shares_grid(image):
        return 1.0
    indices = np.argwhere(labels.voxels)
    if not len(indices):
        return 1.0
    to_image = np.linalg.inv(image.affine) @ labels.affine
    positions = indices[:: len(indices) // 100_000 + 1] @ to_image[:3, :3].T + to_image[:3, 3] + 0.5
    return float(((positions >= 0) & (positions <= image.voxels.shape)).all(axis=1).mean())

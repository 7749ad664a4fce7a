"""A folder of images beside a folder of label maps, as BTCV's `img` and `label`."""

from collections import defaultdict
from pathlib import Path

from ShuffleMixerCore.files.label_maps import is_dicom_seg
from ShuffleMixerCore.files.reading import is_dicom, volume_files, volume_stem
from ShuffleMixerCore.training.data.dataset import Case, Dataset
from ShuffleMixerCore.training.data.naming import UNNAMED, pairing_key

_IMAGE_FOLDERS = ("img", "image", "images", "imagestr")
_LABEL_FOLDERS = ("label", "labels", "labelstr", "mask", "masks")


def read_paired_folders(folder: Path) -> Dataset | None:
    children = {child.name.casefold(): child for child in folder.iterdir() if child.is_dir()}
    images, labels = (
        [children[n] for n in names if n in children] for names in (_IMAGE_FOLDERS, _LABEL_FOLDERS)
    )
    if not images or not labels:
        return None
    series = [path for path in sorted(images[0].glob("[!.]*")) if is_dicom(path)]
    segs = [path for path in sorted(labels[0].glob("[!.]*")) if is_dicom_seg(path)]
    return pair_files(folder, volume_files(images[0]) + series, volume_files(labels[0]) + segs)


def pair_files(source: Path, images: list[Path], labels: list[Path]) -> Dataset:
    """`img0001` goes with `label0001`, and `anna` with `anna_seg`."""
    groups: dict[tuple[str, ...], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for side, paths in enumerate((images, labels)):
        for path in paths:
            groups[pairing_key(_stem(path))][side].append(path)
    cases, faults = [], []
    for own_images, own_labels in groups.values():
        files = " and ".join(map(str, own_images + own_labels))
        if len(own_images) == len(own_labels) == 1:
            cases.append(Case(_stem(own_images[0]), (own_images[0],), own_labels[0]))
        elif own_images and own_labels:
            faults.append(f"Cannot tell how {files} pair up. Give each case a name of its own.")
        else:
            missing = "label file" if own_images else "image"
            faults.append(f"{files} has no {missing} of a matching name. Add it, or move this file away.")
    return Dataset(source, (UNNAMED,), tuple(cases), faults=tuple(faults))


def _stem(path: Path) -> str:
    return volume_stem(path) or path.name.removesuffix(".dcm")

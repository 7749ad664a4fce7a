"""Telling which layout a folder or a file has."""

from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.models.channels import MR_SEQUENCES
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.data.brats import read_brats
from ShuffleMixerCore.training.data.dataset import SPLIT_WORDS, Dataset, patient_leaks
from ShuffleMixerCore.training.data.described import DESCRIPTION_FILE, read_described
from ShuffleMixerCore.training.data.kept_set import read_kept_set
from ShuffleMixerCore.training.data.naming import UNNAMED
from ShuffleMixerCore.training.data.paired import read_paired_folders
from ShuffleMixerCore.training.data.rows import TABLE_ENDINGS
from ShuffleMixerCore.training.data.segments import read_slicer_folder, with_segments
from ShuffleMixerCore.training.data.table import read_table
from ShuffleMixerCore.training.kept.index import INDEX_FILE

_REMEDY = (
    "Give a folder with a dataset.json, with img and label folders, with BraTS case folders or with volumes "
    "and their .seg.nrrd files, or a CSV file of cases."
)


def find_dataset(path: Path) -> Dataset:
    """The cases come sorted by name, so that their order does not depend on how they were listed."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    dataset = _read_folder(path) if path.is_dir() else _read_file(path)
    if dataset is None or not (dataset.cases or dataset.faults):
        raise InputError(f"Found no labeled cases in {path}. {_REMEDY}")
    cases = tuple(sorted(dataset.cases, key=lambda case: case.name))
    found = with_segments(replace(dataset, cases=cases, faults=(*dataset.faults, *_leaks(dataset))))
    return replace(found, warnings=tuple(dict.fromkeys((*dataset.warnings, *found.warnings))))


def _leaks(dataset: Dataset) -> list[str]:
    members = [(case.patient, case.split, case.name) for case in dataset.cases if case.patient]
    return patient_leaks(members, dataset.source, "cases")


def _read_file(path: Path) -> Dataset | None:
    if path.name == INDEX_FILE:
        return read_kept_set(path.parent)
    if path.suffix.lower() != ".json":
        return read_table(path) if path.suffix.lower() in TABLE_ENDINGS else None
    described = read_described(path)
    if described.cases or (found := _read_layout(path.parent)) is None:
        return described
    channels = described.channels if found.channels == (UNNAMED,) else found.channels
    named = described if described.labels else found
    return replace(
        found,
        channels=channels,
        labels=named.labels,
        regions=named.regions,
        ignored=described.ignored,
        names_are_assumed=named.names_are_assumed,
    )


def _read_folder(folder: Path) -> Dataset | None:
    if (folder / INDEX_FILE).exists():
        return read_kept_set(folder)
    return (
        _read_file(folder / DESCRIPTION_FILE)
        if (folder / DESCRIPTION_FILE).exists()
        else _read_layout(folder)
    )


def _read_layout(folder: Path) -> Dataset | None:
    for read in (_read_split_folders, read_paired_folders, read_slicer_folder, read_brats):
        if dataset := read(folder):
            return dataset
    tables = [path for path in folder.glob("[!.]*") if path.suffix.lower() == ".csv"]
    return read_table(tables[0]) if len(tables) == 1 else None


def _read_split_folders(folder: Path) -> Dataset | None:
    """Subfolders such as `train` and `validation`, each in any layout."""
    parts = []
    for child in sorted(folder.iterdir()):
        if child.is_dir() and (split := SPLIT_WORDS.get(child.name.casefold())):
            if (part := _read_folder(child)) is None:
                raise InputError(f"Found no labeled cases in {child}. {_REMEDY}")
            parts.append(replace(part, cases=tuple(replace(case, split=split) for case in part.cases)))
    if not parts:
        return None
    if all(part.names_are_assumed for part in parts):  # BraTS's case folders, which each name their own
        shared = tuple(each for each in MR_SEQUENCES if any(each in part.channels for part in parts))
        parts = [replace(part, channels=shared) for part in parts]
    if len({(part.channels, part.labels, part.ignored) for part in parts}) > 1:
        raise InputError(
            f"The subfolders of {folder} differ in their channels or labels. Give them the same."
        )
    cases = tuple(case for part in parts for case in part.cases)
    faults = tuple(fault for part in parts for fault in part.faults)
    warnings = tuple(warning for part in parts for warning in part.warnings)
    return replace(parts[0], source=folder, cases=cases, faults=faults, warnings=warnings)

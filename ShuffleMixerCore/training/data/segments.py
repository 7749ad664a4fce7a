"""Segmentations from Slicer or as DICOM SEG. Their segments match by name or terminology, never by number."""

import re
from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.files.label_maps import (
    DescribedSegment,
    described_segments,
    has_named_segments,
    is_slicer_segmentation,
)
from ShuffleMixerCore.files.reading import volume_files
from ShuffleMixerCore.models.card import Label
from ShuffleMixerCore.models.channels import MR_SEQUENCES, channel_named
from ShuffleMixerCore.models.label_names import name_key, same_label, same_name
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.data.dataset import Case, Dataset, StoredSegment
from ShuffleMixerCore.training.data.naming import UNNAMED
from ShuffleMixerCore.training.data.paired import pair_files


def _contents(folder: Path) -> tuple[list[Path], list[Path]]:
    files = volume_files(folder)
    segmentations = list(filter(is_slicer_segmentation, files))
    return [path for path in files if path not in segmentations], segmentations


def read_slicer_folder(folder: Path) -> Dataset | None:
    """Either files named alike in one folder, or a folder per case."""
    if _contents(folder)[1]:
        return pair_files(folder, *_contents(folder))
    found = {child: _contents(child) for child in sorted(folder.glob("[!.]*")) if child.is_dir()}
    found = {child: files for child, files in found.items() if any(files)}
    if not any(labels for _, labels in found.values()):
        return None
    # Several volumes in every case are MR sequences, told apart by their names.
    named = [
        {channel_named(MR_SEQUENCES, path.name): path for path in images} for images, _ in found.values()
    ]
    sequences = tuple(channel for channel in MR_SEQUENCES if any(channel.name in names for names in named))
    several = len(sequences) > 1 and any(len(images) > 1 for images, _ in found.values())
    cases, faults = [], []
    for (child, (images, labels)), names in zip(found.items(), named, strict=True):
        ordered = [names[s.name] for s in sequences if s.name in names] if several else images[:1]
        if len(labels) == 1 and len(ordered) == len(images) == (len(sequences) if several else 1):
            cases.append(Case(child.name, tuple(ordered), labels[0]))
        else:
            wanted = (
                f"one volume for each of {', '.join(s.name for s in sequences)}" if several else "one volume"
            )
            faults.append(
                f"{child} holds {len(images)} volumes and {len(labels)} .seg.nrrd files. "
                f"Keep {wanted} and one segmentation there, or list the cases in a CSV file."
            )
    return Dataset(folder, sequences if several else (UNNAMED,), tuple(cases), faults=tuple(faults))


def with_segments(dataset: Dataset) -> Dataset:
    """Give the segments of all files one set of label values: the data set's own, if it has any."""
    by_case: dict[Case, list[DescribedSegment]] = {}
    faults = list(dataset.faults)
    for case in dataset.cases:
        # A file that cannot be read is reported when the case is loaded.
        if has_named_segments(case.label) and (segments := described_segments(case.label)) is not None:
            by_case[case] = segments
    if not by_case:
        return dataset
    if not dataset.labels and (
        plain := [case for case in dataset.cases if not has_named_segments(case.label)]
    ):
        raise InputError(
            f"{plain[0].label} has numbers only, while other cases have named segments. "
            "Save all as .seg.nrrd, or name the numbers in a dataset.json."
        )
    labels = dataset.labels or _distinct(list(by_case.values()))
    placed, warnings = {}, []
    for case, segments in by_case.items():
        stored = []
        for layer, label in segments:
            match = same_label(label, labels)
            numbered = re.fullmatch(r"segment[_ ]?\d+", label.name.casefold()) and not label.terminology
            if match is None or (numbered and len(labels) > 1):
                cause = "has only a number for a name" if match else "is not among the data set's labels"
                faults.append(f"In {case.label}, the segment '{label.name}' {cause}. Rename it in Slicer.")
            else:
                stored.append(StoredSegment(layer, label.value, match.value))
                if not same_name(label, match):
                    warnings.append(
                        f"'{label.name}' and '{match.name}' have one terminology, and count as one label."
                    )
        placed[case] = replace(case, segments=tuple(stored))
    cases = tuple(placed.get(case, case) for case in dataset.cases)
    return replace(
        dataset, cases=cases, labels=labels, faults=tuple(faults), warnings=tuple(dict.fromkeys(warnings))
    )


def _distinct(files: list[list[DescribedSegment]]) -> tuple[Label, ...]:
    """One label per structure. A code that one file gives to two names, such as Mass, does not merge them."""
    shared = {
        a.terminology.identity()
        for segments in files
        for _, a in segments
        for _, b in segments
        if a.terminology and b.terminology and name_key(a.name) != name_key(b.name)
        if a.terminology.identity() == b.terminology.identity()
    }
    labels: list[Label] = []
    for _, label in (segment for segments in files for segment in segments):
        vague = label.terminology is not None and label.terminology.identity() in shared
        if same_label(replace(label, terminology=None) if vague else label, labels) is None:
            labels.append(label)
    labels.sort(key=lambda label: label.name.casefold())
    return tuple(replace(label, value=value) for value, label in enumerate(labels, 1))

"""Which cases train and which validate."""

import hashlib
from collections.abc import Mapping, Sequence

from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.training.data.dataset import Dataset, Split

_VALIDATION_SHARE = 0.2
_MAX_VALIDATION_CASES = 50


def patients_of(dataset: Dataset) -> dict[str, str]:
    """Each case's patient, by case name. A patient is identified by the name of their first case."""
    first: dict[str, str] = {}
    for case in sorted(dataset.cases, key=lambda case: case.name):
        first.setdefault(case.patient, case.name)
    return {case.name: first[case.patient] if case.patient else case.name for case in dataset.cases}


def split_cases(dataset: Dataset) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """All cases of a patient fall on the same side."""
    patients = patients_of(dataset)
    training, validation = map(set, split_names({patients[case.name]: case.split for case in dataset.cases}))
    return (
        tuple(name for name, patient in patients.items() if patient in training),
        tuple(name for name, patient in patients.items() if patient in validation),
    )


def split_sets(datasets: Sequence[Dataset], progress: Progress) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Each set is split on its own. Where there are several, a case's name starts with that of its set."""
    splits = [split_cases(dataset) for dataset in datasets]
    training, validation = (tuple(name for split in splits for name in split[side]) for side in (0, 1))
    trained = {name.partition("/")[2]: name for name in training} if len(datasets) > 1 else {}
    if twins := [(name, trained[own]) for name in validation if (own := name.partition("/")[2]) in trained]:
        progress.warn(
            f"{len(twins)} validation cases are named like training cases of another set, such as "
            f"{' and '.join(twins[0])}. If they are the same patients, the scores will flatter the model."
        )
    return training, validation


def split_names(given: Mapping[str, Split | None], seed: int = 0) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names for training and for validation. A single case gives no validation."""
    names = [name for name, split in given.items() if split != "test"]
    held_out = {name for name, split in given.items() if split == "validation"}
    if not held_out and len(names) > 1:
        count = min(max(round(len(names) * _VALIDATION_SHARE), 1), _MAX_VALIDATION_CASES)
        # Ranked by a hash, so that the split stays the same whatever the version of any library.
        ranked = sorted(names, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())
        held_out = set(ranked[:count])
    return tuple(n for n in names if n not in held_out), tuple(n for n in names if n in held_out)

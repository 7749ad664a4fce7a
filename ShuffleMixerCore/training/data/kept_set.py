"""A training set that the panel has kept, as data for `train` and `evaluate`."""

from pathlib import Path

from ShuffleMixerCore.models.channels import MR_SEQUENCES
from ShuffleMixerCore.training.data.dataset import Case, Dataset
from ShuffleMixerCore.training.data.naming import make_channels
from ShuffleMixerCore.training.kept.index import read_set


def read_kept_set(folder: Path) -> Dataset:
    kept = read_set(folder)
    names = list(dict.fromkeys(name for case in kept.cases for name in case.channels))
    usual = [channel.name for channel in MR_SEQUENCES]
    names.sort(key=lambda name: usual.index(name) if name in usual else len(usual))
    channels, labels = make_channels(names), kept.checked_labels()
    cases = []
    for case in kept.cases:
        own = sorted(zip(map(names.index, case.channels), case.images, strict=True))
        cases.append(
            Case(
                case.name,
                tuple(folder / file for _, file in own),
                folder / case.labels,
                "validation" if case.held_out else "training",
                patient=str(case.patient),
                channels=tuple(channels[index].name for index, _ in own),
                checked=tuple(label.value for label in labels if label.name in case.checked_ml),
            )
        )
    return Dataset(folder, channels, tuple(cases), labels)

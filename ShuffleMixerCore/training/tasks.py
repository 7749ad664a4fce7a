"""Telling from the data what is to be learned."""

from collections.abc import Sequence
from pathlib import Path

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.data.dataset import Listing
from ShuffleMixerCore.training.data.joining import find_datasets
from ShuffleMixerCore.training.growth.table import read_pairs
from ShuffleMixerCore.training.growth.task import GrowthTask
from ShuffleMixerCore.training.segmentation.task import SegmentationTask
from ShuffleMixerCore.training.task import Task


def find_task(data: Path | Sequence[Listing], keep_labels: bool = False) -> Task:
    listings = [Listing(data)] if isinstance(data, Path) else data
    for path, names in listings:
        if pairs := read_pairs(path):
            if names or keep_labels or len(listings) > 1:
                raise InputError(
                    f"{path} lists hematoma pairs, which go with no other --data and no --labels "
                    "or --keep-labels. Put all pairs into one table."
                )
            return GrowthTask(pairs)
    datasets = find_datasets(listings)
    if keep_labels and not datasets[0].labels:
        raise InputError(
            f"{datasets[0].source} does not name its labels, so they cannot be told from the model's. Add "
            "--labels after its --data, as in --labels 1=liver."
        )
    return SegmentationTask(datasets, keep_labels)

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


def find_task(data: Path | Sequence[Listing]) -> Task:
    listings = [Listing(data)] if isinstance(data, Path) else data
    for path, names in listings:
        if pairs := read_pairs(path):
            if names or len(listings) > 1:
                raise InputError(
                    f"{path} lists hematoma pairs, which go with no other --data and no --labels. "
                    "Put all pairs into one table."
                )
            return GrowthTask(pairs)
    return SegmentationTask(find_datasets(listings))

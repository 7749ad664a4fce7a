"""What the stages `register` and `mask` made of a scan, for a user to check, and its files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ShuffleMixerCore.files.writing import write_volume
from ShuffleMixerCore.imaging.resampling import onto_grid
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.stage_models import mask_name
from ShuffleMixerCore.preprocessing.steps import Masked, Registered, StagedScan
from ShuffleMixerCore.runtime.files import replacing_folder
from ShuffleMixerCore.segmentation.outputs import check_stage_folder


@dataclass(frozen=True)
class StageResults:
    """`transforms` map the RAS of each of the `volumes` to the first one's. It is empty without `register`.

    `mask` is uint8 on the first volume's grid, with its margin, and None without that stage.
    """

    volumes: Mapping[str, Volume]
    transforms: dict[str, np.ndarray]
    mask: Volume | None

    @classmethod
    def of(cls, scan: StagedScan) -> "StageResults":
        transforms: dict[str, np.ndarray] = {}
        mask = None
        for step, after in zip(scan.steps[::-1], scan.results[::-1], strict=True):
            if isinstance(step, Masked) and mask is None:
                mask = next(iter(after.values())).with_voxels(step.mask.astype(np.uint8))
            if isinstance(step, Registered):
                transforms = {
                    name: transforms.get(name, np.eye(4)) @ own for name, own in step.transforms.items()
                }
            mask = mask and step.inverse(mask)
        return cls(scan.before, transforms, mask)


def write_stage_results(results: StageResults, card: ModelCard, folder: Path) -> None:
    """All files lie on the result's grid. The folder is written whole or not at all."""
    check_stage_folder(folder)
    first = next(iter(results.volumes.values()))
    with replacing_folder(folder) as draft:
        for name, transform in results.transforms.items():
            volume = results.volumes[name]
            moved = replace(volume, affine=transform @ volume.affine)
            air = card.normalization_of(name).air()
            voxels = moved.voxels if moved.shares_grid(first) else onto_grid(moved, first, air)[0]
            write_volume(first.with_voxels(voxels), draft / _file_name(f"registered {name}"))
        if results.mask:
            write_volume(results.mask, draft / _file_name(mask_name(card)))


def _file_name(name: str) -> str:
    return re.sub(r"\W", "-", name) + ".nii.gz"

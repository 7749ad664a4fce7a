"""Adding a scan and its checked structures to a training set."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from ShuffleMixerCore.files.segments import Segment
from ShuffleMixerCore.files.writing import write_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Label
from ShuffleMixerCore.models.label_names import make_label, name_key
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.checks.hounsfield import is_ct
from ShuffleMixerCore.training.data.dataset import IGNORE
from ShuffleMixerCore.training.kept.changes import changing, is_next_held_out, not_training
from ShuffleMixerCore.training.kept.index import ONLY_CHANNEL, KeptCase, KeptSet, write_set

_MIN_SHARE_INSIDE = 0.9
_UNNAMED = re.compile(r"segment[_ ]?\d+|unnamed", re.IGNORECASE)


class WouldDropError(Exception):
    """The case to be replaced shows structures that its replacement does not."""

    def __init__(self, case: str, structures: tuple[str, ...]) -> None:
        super().__init__(case, structures)
        self.case, self.structures = case, structures


def scan_digest(voxels: np.ndarray) -> str:
    """Of [i, j, k]. It does not depend on the type in which the values are stored."""
    digest = hashlib.sha256(str(voxels.shape).encode())
    for plane in voxels.T:
        digest.update(plane.astype(np.float32).tobytes())
    return digest.hexdigest()


def keep_case(
    folder: Path,
    volumes: Mapping[str, Volume],
    segments: Sequence[Segment],
    absent: Sequence[str],
    digests: Collection[str],
    progress: Progress,
    may_drop: bool = True,
) -> KeptCase:
    """`segments` and `absent` are all that was checked. A case with one of the `digests` is replaced."""
    scan = next(iter(volumes.values()))
    _check(volumes, segments, absent)
    with ExitStack() as locks:
        kept = locks.enter_context(changing(folder))
        earlier = next((case for case in kept.cases if set(case.digests) & set(digests)), None)
        others = [case for case in kept.cases if case is not earlier]
        if earlier:
            locks.enter_context(not_training(folder, f"Stop it before you replace {earlier.name}."))
            drawn = {name_key(each.name) for each in segments if each.mask.count}
            dropped = tuple(
                name for name, ml in earlier.checked_ml.items() if ml and name_key(name) not in drawn
            )
            if dropped and not may_drop:
                raise WouldDropError(earlier.name, dropped)
        if others and (ONLY_CHANNEL in others[0].channels) != (ONLY_CHANNEL in volumes):
            kind = "single scans" if ONLY_CHANNEL in others[0].channels else "named MR sequences"
            raise InputError(
                f"The cases in {folder} are {kind}, and this one is not. Keep it in another set."
            )
        kept, labels = _with_labels(kept, segments, absent)
        voxels = _label_map(scan, segments, labels)
        number = earlier.number if earlier else kept.last_number + 1
        case = KeptCase(
            number=number,
            revision=earlier.revision + 1 if earlier else 1,
            patient=earlier.patient if earlier else number,
            held_out=earlier.held_out if earlier else is_next_held_out(others),
            channels=tuple(volumes),
            is_ct=bool(is_ct(scan)),
            checked_ml={
                label.name: round(int(np.count_nonzero(voxels == label.value)) * scan.voxel_ml, 4)
                for label in labels.values()
            },
            digests=tuple(sorted({*digests, *(earlier.digests if earlier else ())})),
        )
        for name in (each.name for each in segments if each.mask.count):
            if not case.checked_ml[labels[name].name]:
                raise InputError(
                    f'Nothing of "{name}" would be left, as a voxel has one label and other segments cover '
                    "it. Check either it or them."
                )
        contents = [*volumes.values(), Volume(voxels, scan.affine)]
        for index, (volume, file) in enumerate(zip(contents, (*case.images, case.labels), strict=True)):
            progress.update(index / len(contents))
            write_volume(Volume(volume.voxels, volume.affine), folder / file)
        progress.update(1)
        cases = tuple(sorted([*others, case], key=lambda each: each.number))
        write_set(replace(kept, cases=cases, last_number=max(kept.last_number, number)), folder)
    return case


def _check(volumes: Mapping[str, Volume], segments: Sequence[Segment], absent: Sequence[str]) -> None:
    scan, names = next(iter(volumes.values())), [*(segment.name for segment in segments), *absent]
    if not names:
        raise InputError("No structure is ticked as checked. Tick those that you have gone through.")
    for volume in volumes.values():
        if not np.isfinite(volume.voxels).all():
            raise InputError(f"{volume.name} has NaN or infinite voxels. Replace them with the value of air.")
    for name in names:
        if _UNNAMED.fullmatch(name) or name.casefold() == IGNORE or not name_key(name):
            raise InputError(
                f'"{name}" names no structure. Rename that segment as it is called in every case.'
            )
        if sum(name_key(other) == name_key(name) for other in names) > 1:
            raise InputError(f'Two checked structures are named like "{name}". Merge them, or rename one.')
    for segment in (each for each in segments if each.mask.count):
        if (share := segment.mask.clipped_to(scan).count / segment.mask.count) < _MIN_SHARE_INSIDE:
            raise InputError(
                f'{1 - share:.0%} of "{segment.name}" lies outside {scan.name}, so the case was not kept. '
                "Check that the two belong together, and their transforms."
            )


def _with_labels(
    kept: KeptSet, segments: Sequence[Segment], absent: Sequence[str]
) -> tuple[KeptSet, dict[str, Label]]:
    """The set with any new labels, and each structure's label by the name that the user gave it."""
    known, own = {name_key(label.name): label for label in kept.labels}, {}
    for name, segment in (*((each.name, each) for each in segments), *((name, None) for name in absent)):
        label = make_label(len(known) + 1, name)
        if segment:
            label = replace(label, color=segment.color, terminology=segment.terminology)
        own[name] = known.setdefault(name_key(name), label)
    return replace(kept, labels=tuple(known.values())), own


def _label_map(scan: Volume, segments: Sequence[Segment], labels: Mapping[str, Label]) -> np.ndarray:
    """Where segments overlap the smaller one wins, as a tumor does within its organ."""
    voxels = np.zeros(scan.voxels.shape, np.min_scalar_type(max(x.value for x in labels.values())), order="F")
    for segment in sorted(segments, key=lambda each: -each.mask.volume_ml):
        box, inside = segment.mask.within(scan)
        voxels[box][inside] = labels[segment.name].value
    return voxels

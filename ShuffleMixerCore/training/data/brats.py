"""BraTS-style data: a folder per case, with up to four sequences and a `seg` file."""

from pathlib import Path

from ShuffleMixerCore.files.channel_files import files_in_case_folder, is_label_file
from ShuffleMixerCore.files.reading import volume_files, volume_stem
from ShuffleMixerCore.models.card import Channel
from ShuffleMixerCore.models.channels import MR_SEQUENCES, channels_named, words
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.data.dataset import Case, Dataset
from ShuffleMixerCore.training.data.naming import tumor_labels


def _label_files(folder: Path) -> list[Path]:
    return [path for path in volume_files(folder) if words(volume_stem(path) or "")[-1:] == ["seg"]]


def read_brats(folder: Path) -> Dataset | None:
    """Cases may be grouped one level deep, as in `HGG` and `LGG`."""
    candidates = sorted(path for pattern in ("[!.]*", "[!.]*/[!.]*") for path in folder.glob(pattern))
    case_folders = [path for path in candidates if path.is_dir() and volume_files(path)]
    if not any(map(_label_files, case_folders)):
        return None
    cases, faults = [], []
    sequences = {case_folder: _sequences_in(case_folder) for case_folder in case_folders}
    channels = tuple(each for each in MR_SEQUENCES if any(each in own for own in sequences.values()))
    # Where a single case lacks a sequence, a lost file is likelier than another protocol.
    may_lack = sum(own != channels for own in sequences.values()) > 1
    for case_folder in case_folders:
        labels = _label_files(case_folder)
        if len(labels) != 1:
            faults.append(f"{case_folder} has {len(labels)} files whose name ends in seg. Keep exactly one.")
        try:
            images = files_in_case_folder(case_folder, sequences[case_folder] if may_lack else channels)
        except InputError as error:
            faults.append(str(error))
        else:
            cases += [
                Case(case_folder.name, tuple(images.values()), label, channels=tuple(images))
                for label in labels[:1]
            ]
    # Since 2023 the sequences are named t1n, t1c, t2w and t2f, and enhancing tumor is 3 in place of 4.
    enhancing = (
        3
        if any({"t1n", "t2f"}.intersection(words(path.name)) for case in cases for path in case.images)
        else 4
    )
    labels_and_regions = tumor_labels(1, 2, enhancing)
    return Dataset(
        folder, channels, tuple(cases), *labels_and_regions, faults=tuple(faults), names_are_assumed=True
    )


def _sequences_in(folder: Path) -> tuple[Channel, ...]:
    """All four, unless each of the folder's scans is named as another one of them."""
    stems = [volume_stem(path) or "" for path in volume_files(folder) if not is_label_file(path)]
    found = channels_named(MR_SEQUENCES, [stem.removeprefix(folder.name) for stem in stems])
    if not found or None in found or len(set(found)) < len(found):
        return MR_SEQUENCES
    return tuple(channel for channel in MR_SEQUENCES if channel.name in found)

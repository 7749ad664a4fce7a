"""Keeping, changing and opening the cases of a training set, and reading scans to review, without torch."""

from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.files.cases import BatchCase, take_inventory
from ShuffleMixerCore.files.inputs import NO_HINTS
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.files.source import read_sources
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.training.kept.changes import remove_cases, set_patients
from ShuffleMixerCore.training.kept.index import INDEX_FILE, read_set
from ShuffleMixerCore.training.kept.keeping import WouldDropError, keep_case, scan_digest
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.arrays import load_array, load_volume, save_array
from ShuffleMixerCore.worker.segmented_scans import load_segment


def run_job(request: messages.Request, progress: Progress) -> messages.Result:
    if isinstance(request, messages.KeepRequest):
        return _keep(request, progress.part(0, 1, "Keeping the case"))
    if isinstance(request, messages.OpenKeptRequest):
        return _open_kept(request, progress.part(0, 1, "Reading the case"))
    if isinstance(request, messages.ListScansRequest):
        return messages.ListScansResult(tuple(_cases(request.folder, request.model, progress)))
    if isinstance(request, messages.ReadScanRequest):
        return _read_scan(request, progress.part(0, 1, "Reading the scan"))
    assert isinstance(request, messages.ChangeSetRequest)
    if request.change == "remove":
        remove_cases(Path(request.folder), request.cases)
    else:
        set_patients(Path(request.folder), request.cases, same=request.change == "one patient")
    return messages.Result()


def _keep(request: messages.KeepRequest, progress: Progress) -> messages.KeepResult:
    volumes = {channel: load_volume(file) for channel, file in request.scans.items()}
    file, scan = next(iter(request.scans.values())), next(iter(volumes.values()))
    digests = {scan_digest(scan.voxels)}
    if file.warp:  # so that the scan is recognized under another warp too
        digests.add(scan_digest(load_array(replace(file, warp=None))))
    segments = [load_segment(each, None) for each in request.segments]
    try:
        case = keep_case(
            Path(request.folder), volumes, segments, request.absent, digests, progress, request.may_drop
        )
    except WouldDropError as refusal:
        return messages.KeepResult(refusal.case, replaced=False, would_drop=refusal.structures)
    return messages.KeepResult(case.name, replaced=case.revision > 1)


def _open_kept(request: messages.OpenKeptRequest, progress: Progress) -> messages.ScanResult:
    folder = Path(request.folder)
    case = read_set(folder).case(request.case)
    volumes = [read_volume(folder / file, None, progress.part(0, 0)) for file in (*case.images, case.labels)]
    *scans, labels = (_saved(volume, request.output, index) for index, volume in enumerate(volumes))
    return messages.ScanResult(
        dict(zip(case.channels, scans, strict=True)), scan_digest(volumes[0].voxels), labels
    )


def _cases(folder: str, model: str, progress: Progress) -> dict[str, BatchCase]:
    def is_ours(entry: Path) -> bool:
        return (entry / INDEX_FILE).exists() or (entry / "batch.csv").exists()

    if (Path(folder) / INDEX_FILE).exists():
        raise InputError(f"{folder} is a training set. Choose a folder of scans that have no labels yet.")
    try:
        found = take_inventory(Path(folder), read_card(find_model(model)), NO_HINTS, is_ours, progress)
    except OSError as error:
        raise InputError(
            f"Cannot open {folder}: {error.strerror}. Choose the folder of the scans."
        ) from error
    return {case.name: case for case in found.cases}


def _read_scan(request: messages.ReadScanRequest, progress: Progress) -> messages.ScanResult:
    if (case := _cases(request.folder, request.model, progress.part(0, 0)).get(request.case)) is None:
        raise InputError(f"{request.case} is no longer in {request.folder}.")
    volumes = read_sources(case.bind(progress.part(0, 0)), progress)
    scans = {
        channel: _saved(replace(volume, name=case.name), request.output, index)
        for index, (channel, volume) in enumerate(volumes.items())
    }
    return messages.ScanResult(scans, scan_digest(next(iter(volumes.values())).voxels))


def _saved(volume: Volume, folder: str, index: int) -> messages.VolumeFile:
    path = save_array(volume.voxels, Path(folder, f"read-{index}.npy"))
    return messages.VolumeFile(path, volume.affine.tolist(), volume.name)

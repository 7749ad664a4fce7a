"""A request as it travels: with its files, and with stand-ins for every name and path of this computer."""

import hashlib
import io
import json
import re
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ShuffleMixerCore.models.card import CARD_FILE, RESTORE_REMEDY, WEIGHTS_FILE, read_card
from ShuffleMixerCore.models.library import builtin_names, find_model, require_weights
from ShuffleMixerCore.models.stage_models import stage_folders, with_located_models
from ShuffleMixerCore.models.stages import ModelStage
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.records import read_json
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.remote import frames
from ShuffleMixerCore.worker.remote.frames import Frame

# These hold voxels, geometry and options alone. Every other request may hold names, and stays here.
TRAVELING = (
    messages.DeviceRequest,
    messages.DoctorRequest,
    messages.SegmentRequest,
    messages.OutlineRequest,
    messages.FindBleedsRequest,
    messages.GrowthRequest,
    messages.CompareRequest,
)
_OUTPUT_FILES = ("output", "uncertainty", "stages")  # of a SegmentRequest; the others' `output` is a folder
_RESULT_NAME = re.compile(r"[\w-]+\.npy")

Files = dict[str, Path | bytes]  # by their path on the host


class Parcel:
    def __init__(self, request: messages.Request) -> None:
        self.scans: Files = {}
        self.model: Files = {}
        self.model_folder: str | None = None  # on the host
        self._originals: dict[str, str] = {}  # by stand-in
        self._results: Path | None = None
        self._received: set[str] = set()
        changes = {each.name: self._sent(request, each.name) for each in fields(request)}
        self.request = replace(request, **changes)

    def receive(self, frame: Frame) -> None:
        """The other computer can write only arrays, and only into the job's folder."""
        name = frame.header["name"]
        if self._results is None or not _RESULT_NAME.fullmatch(name):
            raise InputError("The other computer sent a file that no job writes. Tell its administrator.")
        if name not in self._received:  # the last frame of a sequence has left a file of that name
            self._received.add(name)
            (self._results / name).unlink(missing_ok=True)
        frames.append_piece(frame, self._results / name)

    def restored(self, line: bytes) -> str:
        """An event's line, with the names and paths back in it."""
        pattern = "|".join(map(re.escape, self._originals)) or "(?!)"
        return re.sub(pattern, lambda match: json.dumps(self._originals[match[0]])[1:-1], line.decode())

    def _sent(self, request: messages.Request, name: str) -> Any:
        value = getattr(request, name)
        if isinstance(value, messages.VolumeFile):
            return self._volume(value)
        if name == "inputs":
            return {channel: self._volume(file) for channel, file in value.items()}
        if name == "model":
            return self._model(value)
        if name in _OUTPUT_FILES and value:
            is_file = isinstance(request, messages.SegmentRequest)
            self._results = Path(value).parent if is_file else Path(value)
            self._originals[frames.RESULTS] = str(self._results)
            return f"{frames.RESULTS}/{Path(value).name}" if is_file else frames.RESULTS
        return value

    def _volume(self, file: messages.VolumeFile) -> messages.VolumeFile:
        assert file.warp is None  # only measuring hands those over
        number = len(self.scans) + 1
        path, name = f"scans/{number}.npy", f"[scan {number}]"
        self.scans[path], self._originals[name] = Path(file.path), file.name
        return replace(file, path=path, name=name)

    def _model(self, model: str) -> str:
        if not _travels(model):
            return model
        folder = find_model(model)
        stage_folders(with_located_models(read_card(folder), folder))  # refuses what is missing or circular
        files = dict(_model_files(folder))
        digest = hashlib.sha256()
        for content in files.values():
            digest.update(content if isinstance(content, bytes) else _stamp(content))
        self.model_folder = f"model-{digest.hexdigest()[:16]}"
        self.model = {f"{self.model_folder}/{name}": content for name, content in files.items()}
        return f"./{self.model_folder}"


def frames_of(files: Files) -> Iterator[tuple[Frame, float]]:
    """Each with the share that is sent by then."""
    try:
        sizes = [len(each) if isinstance(each, bytes) else each.stat().st_size for each in files.values()]
        for index, (name, content) in enumerate(files.items()):
            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
                for frame in frames.file_frames(file, name):
                    yield frame, (sum(sizes[:index]) + file.tell()) / sum(sizes)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Try again.") from error


def _travels(model: str) -> bool:
    """The other computer has the built-in models. TotalSegmentator's own files are not sent."""
    folder = find_model(model)
    require_weights(folder)
    return model not in builtin_names() and (Path(model).is_absolute() or (folder / WEIGHTS_FILE).exists())


def _model_files(folder: Path) -> Iterator[tuple[str, Path | bytes]]:
    """The cards and the weights alone: a run's other files name its cases, and show them."""
    data = read_json(folder / CARD_FILE, RESTORE_REMEDY)
    for index, stage in enumerate(with_located_models(read_card(folder), folder).preprocessing):
        if isinstance(stage, ModelStage) and _travels(stage.model):
            data["preprocessing"][index]["model"] = own = f"./stages/{index}"
            yield from ((f"{own}/{name}", content) for name, content in _model_files(find_model(stage.model)))
    yield CARD_FILE, json.dumps(data).encode()
    yield WEIGHTS_FILE, folder / WEIGHTS_FILE


def _stamp(path: Path) -> bytes:
    try:
        stat = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {RESTORE_REMEDY}") from error
    return str((stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()

"""A request as it travels: with its files, and with stand-ins for every name and path of this computer."""

import hashlib
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from ShuffleMixerCore.models.card import RESTORE_REMEDY
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.portable import needs_copy, portable_files
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import replacing
from ShuffleMixerCore.training.kept.index import INDEX_FILE, read_set
from ShuffleMixerCore.training.kept.runs import RUNS_FOLDER
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.remote import frames
from ShuffleMixerCore.worker.remote.frames import Frame
from ShuffleMixerCore.worker.remote.training import is_run_file, run_files

# These hold voxels, geometry and options alone. Every other request may hold names, and stays here.
TRAVELING = (
    messages.DeviceRequest,
    messages.DoctorRequest,
    messages.SegmentRequest,
    messages.OutlineRequest,
    messages.FindBleedsRequest,
    messages.GrowthRequest,
    messages.CompareRequest,
    messages.TrainRequest,
)
_OUTPUT_FILES = ("output", "uncertainty", "stages")  # of a SegmentRequest; the others' `output` is a folder
_SET = "[training set]"
_RESULT_NAME = re.compile(r"[\w-]+\.npy")

Files = dict[str, Path | bytes]  # by their path on the host


class Parcel:
    def __init__(self, request: messages.Request) -> None:
        self.scans: Files = {}
        self.model: Files = {}
        self.model_folder: str | None = None  # on the host
        self._originals: dict[str, str] = {}  # by stand-in
        self._results: Path | None = None
        if isinstance(request, messages.TrainRequest):
            self.request: messages.Request = self._training(request)
        else:
            self.request = replace(request, **{x.name: self._sent(request, x.name) for x in fields(request)})

    def receive(self, frame: Frame, following: Callable[[], Frame]) -> None:
        """One file, from its first piece. The other computer can write no other than a job's own."""
        name, is_run = frame.header["name"], isinstance(self.request, messages.TrainRequest)
        if self._results is None or not (is_run_file(name) if is_run else _RESULT_NAME.fullmatch(name)):
            raise InputError("The other computer sent a file that no job writes. Tell its administrator.")
        path = self._results / name
        if not is_run:
            path.unlink(missing_ok=True)  # a job of several requests has left one of that name
        with replacing(path) if is_run else nullcontext(path) as target:
            frames.append_piece(frame, target)
            while not frame.header["last"]:
                frames.append_piece(frame := following(), target)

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

    def _training(self, request: messages.TrainRequest) -> messages.TrainRequest:
        """The set has no names in it. Any `start` lies in the run's folder."""
        folder, self._results = Path(request.folder), Path(request.run)
        kept, run = read_set(folder), f"{_SET}/{RUNS_FOLDER}/{self._results.name}"
        files = (file.as_posix() for case in kept.cases for file in (*case.images, case.labels))
        self.scans = {f"{_SET}/{INDEX_FILE}": json.dumps(asdict(kept)).encode()}
        self.scans |= {f"{_SET}/{name}": folder / name for name in files}
        self.scans |= {f"{run}/{name}": path for name, path in run_files(self._results).items()}
        self._originals[_SET] = str(folder)
        start = request.start and f"{run}/{Path(request.start).relative_to(self._results).as_posix()}"
        return replace(request, folder=_SET, run=run, start=start)

    def _volume(self, file: messages.VolumeFile) -> messages.VolumeFile:
        assert file.warp is None  # only measuring hands those over
        number = len(self.scans) + 1
        path, name = f"scans/{number}.npy", f"[scan {number}]"
        self.scans[path], self._originals[name] = Path(file.path), file.name
        return replace(file, path=path, name=name)

    def _model(self, model: str) -> str:
        if not needs_copy(model):
            return model
        files = dict(portable_files(find_model(model)))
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


def _stamp(path: Path) -> bytes:
    try:
        stat = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {RESTORE_REMEDY}") from error
    return str((stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()

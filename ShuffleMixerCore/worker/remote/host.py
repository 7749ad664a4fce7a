"""`python -m ShuffleMixerCore.worker.remote.host` is what ssh starts on the other computer.

It owns a private folder and runs a worker in it. The folder outlives neither the connection nor the worker.
"""

import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import ShuffleMixerCore
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.packages import unmet
from ShuffleMixerCore.training.run_files import START_FOLDER
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.remote import frames
from ShuffleMixerCore.worker.remote.frames import Frame
from ShuffleMixerCore.worker.remote.training import run_files
from ShuffleMixerCore.worker.server import private_streams

# A connection can die without either side being told. After so long a silence, nothing is left here.
IDLE_SECONDS = 120.0
FOLDER_PREFIX = "ShuffleMixer-remote-"
_WORKER = [sys.executable, "-m", "ShuffleMixerCore.worker"]


class Host:
    """Threads do all reading and writing, so that a stalled connection cannot hold up the removal."""

    def __init__(
        self, incoming: IO[bytes], outgoing: IO[bytes], folder: Path, worker: subprocess.Popen
    ) -> None:
        self._folder, self._worker = folder, worker
        self._inbox: queue.Queue[Callable[[], None]] = queue.Queue(maxsize=8)
        self._outbox: queue.Queue[Frame] = queue.Queue()
        self._model: str | None = None  # the last job's own, which stays for the next click
        self._is_receiving = False
        self._running: dict[int, messages.Request] = {}
        self._run: Path | None = None
        self._stamps: dict[str, int] = {}
        for work, stream in (
            (self._read_relay, incoming),
            (self._read_worker, worker.stdout),
            (self._write, outgoing),
        ):
            threading.Thread(target=work, args=[stream], daemon=True).start()

    def serve(self) -> None:
        while True:
            try:
                self._inbox.get(timeout=IDLE_SECONDS)()
            except queue.Empty:
                if self._is_receiving:
                    sys.exit("The scan stopped arriving.")
                if not self._running:
                    self._keep_only(None)

    def _on_frame(self, frame: Frame) -> None:
        if frame.kind == "begin":
            model, self._is_receiving = frame.header["model"], True
            self._outbox.put(Frame({"kind": "ready", "has_model": model == self._model}))
            if model not in (None, self._model):
                self._keep_only(None)
                self._model = model
        elif frame.kind == "file":
            frames.append_piece(frame, self._folder / frame.header["name"])
        else:
            request_id, request = messages.decode_request(frame.payload)
            assert isinstance(request, messages.Request)
            assert self._worker.stdin
            self._running, self._is_receiving = {request_id: request}, False
            (self._folder / frames.RESULTS).mkdir()
            self._run = self._folder / request.run if isinstance(request, messages.TrainRequest) else None
            self._new_results()  # what has just arrived is not sent back
            self._worker.stdin.write(frame.payload + b"\n")
            self._worker.stdin.flush()

    def _on_event(self, line: bytes) -> None:
        is_final = isinstance(messages.decode_event(line, self._running)[1], messages.FinalEvent)
        results: list[Frame] = []
        if is_final or (self._run and self._outbox.empty()):
            for name, path in self._new_results().items():
                with path.open("rb") as file:
                    results += frames.file_frames(file, name)
        if is_final:
            self._running = {}
            self._keep_only(self._model)
        for frame in (*results, frames.message_frame(line)):
            self._outbox.put(frame)

    def _new_results(self) -> dict[str, Path]:
        """A run replaces each of its files whole, so they can go back while it trains."""
        if self._run is None:
            return {path.name: path for path in (self._folder / frames.RESULTS).iterdir()}
        files, earlier = run_files(self._run), self._stamps
        files = {name: path for name, path in files.items() if not name.startswith(START_FOLDER)}
        self._stamps = {name: path.stat().st_mtime_ns for name, path in files.items()}
        return {name: path for name, path in files.items() if earlier.get(name) != self._stamps[name]}

    def _keep_only(self, model: str | None) -> None:
        self._model = model
        for entry in self._folder.iterdir():
            if entry.name != model:
                shutil.rmtree(entry)

    def _read_relay(self, stream: IO[bytes]) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._inbox.put(partial(self._on_frame, frames.read_frame(stream)))
        self._inbox.put(sys.exit)

    def _read_worker(self, stream: IO[bytes]) -> None:
        for line in stream:
            if line.startswith(b'{"id"'):  # Python's start-up files may print too
                self._inbox.put(partial(self._on_event, line))
        message = f"The process that runs the model ended with exit code {self._worker.wait()}."
        self._inbox.put(partial(sys.exit, message))

    def _write(self, stream: IO[bytes]) -> None:
        with suppress(OSError):
            while True:
                self._outbox.get().write(stream)
        self._inbox.put(sys.exit)


@contextmanager
def _own_folder() -> Iterator[Path]:
    """Also removes those of hosts that were killed, which the system has unlocked."""
    from filelock import FileLock, Timeout

    for lock in Path(tempfile.gettempdir()).glob(f"{FOLDER_PREFIX}*/lock"):
        with suppress(Timeout, OSError):
            if lock.parent.lstat().st_uid == os.getuid() and lock.with_name("files").exists():
                with FileLock(lock, timeout=0):
                    shutil.rmtree(lock.parent)
    with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as folder, FileLock(Path(folder, "lock")):
        Path(folder, "files").mkdir()
        yield Path(folder, "files")


@contextmanager
def _worker_in(folder: Path) -> Iterator[subprocess.Popen]:
    root = str(Path(ShuffleMixerCore.__file__).resolve().parents[1])
    path = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), root)))
    worker = subprocess.Popen(
        _WORKER,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
    )
    try:
        yield worker
    finally:
        worker.kill()
        worker.wait()


def main() -> None:
    reading, writing = private_streams()
    incoming, outgoing = os.fdopen(reading, "rb"), os.fdopen(writing, "wb")
    lacking = unmet()
    outgoing.write(b"\n" + frames.MARK)  # a login script may have printed something before
    hello = {"kind": "hello", "version": frames.version(), "lacking": lacking, "python": sys.executable}
    Frame(hello).write(outgoing)
    # Slicer hangs up on another version. Nothing is made or started here before it goes on.
    if lacking or not incoming.peek(1):
        return
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit("It was told to stop."))
    code = 0
    try:
        with _own_folder() as folder, _worker_in(folder) as worker:
            Host(incoming, outgoing, folder, worker).serve()
    except (InputError, OSError, SystemExit) as reason:
        if code := int(bool(str(reason))):
            print(reason, file=sys.stderr, flush=True)
    os._exit(code)  # the threads still wait for their streams


if __name__ == "__main__":
    main()

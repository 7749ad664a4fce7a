"""The worker's loop: it reads requests, runs them in order and writes their events.

It starts with the standard library alone, so that it can be cancelled while torch is still loading.
"""

import importlib
import os
import queue
import sys
import threading
import traceback
from collections.abc import Sequence

from ShuffleMixerCore.runtime.errors import CancelledError, InputError, RunError
from ShuffleMixerCore.runtime.memory import lasting_imports
from ShuffleMixerCore.runtime.packages import loading_fault, pip_command, unmet
from ShuffleMixerCore.runtime.progress import Progress, TimeLeft
from ShuffleMixerCore.worker.messages import (
    Cancel,
    CancelledEvent,
    DoctorRequest,
    DoctorResult,
    ErrorEvent,
    Event,
    ExportRequest,
    FinalEvent,
    InstallRequest,
    MeasureRequest,
    ProgressEvent,
    ProtocolError,
    Request,
    Result,
    SetRequest,
    SetUpRequest,
    TwoDatesRequest,
    WarningEvent,
    decode_request,
    encode,
)

CANCEL_SECONDS = 1.5
IDLE_SECONDS = 120.0


class Server:
    def __init__(self) -> None:
        incoming, outgoing = private_streams()
        self._requests = os.fdopen(incoming, encoding="utf-8")
        self._events = os.fdopen(outgoing, "w", encoding="utf-8")
        self._queue: queue.Queue[tuple[int, Request]] = queue.Queue()
        self._lock = threading.RLock()
        self._running_id: int | None = None
        self._cancelled_ids: set[int] = set()
        self._torch_loaded = False

    def serve(self, package_folders: Sequence[str]) -> None:
        """The packages in those folders take precedence over the interpreter's own."""
        sys.path[:0] = package_folders  # in PYTHONPATH, Slicer's launcher would put its own entries first
        threading.Thread(target=self._read_requests, daemon=True).start()
        while True:
            try:
                request_id, request = self._queue.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                self._free_gpu()
                continue
            self._running_id = request_id
            outcome = self._outcome(request, self._progress(request_id))
            with self._lock:
                self._send(request_id, CancelledEvent() if request_id in self._cancelled_ids else outcome)
                self._running_id = None

    def _read_requests(self) -> None:
        try:
            for line in self._requests:
                try:
                    request_id, request = decode_request(line)
                except ProtocolError as error:
                    self._send(error.request_id, ErrorEvent(str(error)))
                    continue
                if isinstance(request, Cancel):
                    self._cancelled_ids.add(request_id)
                    threading.Timer(CANCEL_SECONDS, self._exit_if_running, [request_id]).start()
                else:
                    self._queue.put((request_id, request))
        finally:
            os._exit(0)  # the input has closed, so nobody waits for the running request

    def _exit_if_running(self, request_id: int) -> None:
        """Ending the process is the only way to stop a step that reports no progress."""
        with self._lock:
            if self._running_id == request_id:
                self._send(request_id, CancelledEvent(exiting=True))
                os._exit(0)

    def _progress(self, request_id: int) -> Progress:
        time_left = TimeLeft()

        def on_update(fraction: float, stage: str) -> None:
            if request_id in self._cancelled_ids:
                raise CancelledError
            self._send(request_id, ProgressEvent(fraction, stage, time_left.estimate(fraction)))

        return Progress(on_update, lambda message: self._send(request_id, WarningEvent(message)))

    def _outcome(self, request: Request, progress: Progress) -> FinalEvent:
        try:
            return self._run(request, progress)
        except CancelledError:
            return CancelledEvent()
        except (InputError, RunError) as error:
            return ErrorEvent(str(error))
        except MemoryError:
            return ErrorEvent("The computer ran out of memory. Close other programs, or crop the scan.")
        except Exception as error:
            if fault := loading_fault(error):
                return ErrorEvent(fault)
            traceback.print_exc()
            return ErrorEvent(
                f"ShuffleMixer failed with {type(error).__name__}: {error}. Please report this fault."
            )

    def _run(self, request: Request, progress: Progress) -> FinalEvent:
        if isinstance(request, DoctorRequest):  # it must also answer when importing the jobs would fail
            from ShuffleMixerCore.models.library import builtin_names
            from ShuffleMixerCore.runtime.diagnostics import report

            return DoctorResult(tuple(report(builtin_names())))
        if isinstance(request, MeasureRequest | ExportRequest):
            from ShuffleMixerCore.worker import measure_jobs

            return measure_jobs.run_job(request, progress)
        if isinstance(request, SetRequest):
            from ShuffleMixerCore.worker import set_jobs

            return set_jobs.run_job(request, progress)
        if isinstance(request, TwoDatesRequest):
            from ShuffleMixerCore.worker.compare_jobs import compare_dates

            return compare_dates(request, progress)
        if isinstance(request, InstallRequest):
            from ShuffleMixerCore.worker.installing.into_slicer import install

            install(request, progress)
            return Result()
        if isinstance(request, SetUpRequest):
            from ShuffleMixerCore.worker.installing.own_python import set_up

            return set_up(request, progress)
        if not self._torch_loaded:
            _require_packages()
            progress.part(0, 0, "Starting PyTorch").update(0)
        with lasting_imports():
            from ShuffleMixerCore.worker.jobs import run_job
        self._torch_loaded = True
        return run_job(request, progress)

    def _free_gpu(self) -> None:
        if self._torch_loaded:
            from ShuffleMixerCore.models.cache import free_gpu

            free_gpu()

    def _send(self, request_id: int | None, event: Event) -> None:
        with self._lock:
            print(encode(request_id, event), file=self._events, flush=True)


def _require_packages() -> None:
    """The panel has seen to those of Slicer's Python, but cannot look into another one."""
    importlib.invalidate_caches()  # the user may have followed the advice since
    if lacking := unmet():
        raise InputError(
            f"The Python {sys.executable} lacks {', '.join(lacking)}. "
            f'Under "Run on", let the panel set up one that has all. Or run {pip_command(lacking)}'
        )


def private_streams() -> tuple[int, int]:
    """Duplicates of the standard input and output. What libraries print then goes to standard error.

    Also, on Windows, loading a DLL hangs while another thread reads the original standard input.
    """
    streams = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return streams


def main() -> None:
    Server().serve(sys.argv[1:])

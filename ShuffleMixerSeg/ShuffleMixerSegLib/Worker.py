"""The client of the resident worker process, in which torch runs."""

import itertools
import json
import logging
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import qt
import slicer

import ShuffleMixerCore
from ShuffleMixerCore.runtime.errors import InputError

from . import Packages

Event = dict[str, Any]

WORKER_ARGUMENTS = ["-m", "ShuffleMixerCore.commands.worker"]
FINAL_EVENTS = ("result", "error", "cancelled")

_CANCEL_PATIENCE_MS = 1600  # the worker gives up after 1500, unless the request is still in its queue
_EXIT_PATIENCE_MS = 2000
_STDERR_TAIL_BYTES = 4000


@dataclass
class _Request:
    message: Event
    listener: Callable[[Event], None]
    cancelled: bool = False


class Worker:
    """Sends requests to one process, which it starts on demand and replaces when it dies.

    Whatever becomes of the process, each request's listener gets exactly one of FINAL_EVENTS. What it
    prints may name the scans, so none of that is logged.
    """

    def __init__(self) -> None:
        self._owner = qt.QObject()  # PythonQt would delete an unparented process in the middle of its signal
        self._process: Any = None
        self._stdout = self._stderr = b""
        self._ids = itertools.count(1)
        self._requests: dict[int, _Request] = {}
        self._cancelTimer = qt.QTimer(self._owner)
        self._cancelTimer.setSingleShot(True)
        self._cancelTimer.connect("timeout()", self._onCancelOverdue)

    def submit(self, message: Event, listener: Callable[[Event], None]) -> int:
        """Queue a request and return its id. Raises InputError when the process cannot start."""
        if self._process is None:
            self._start()
        requestId = next(self._ids)
        self._requests[requestId] = _Request({**message, "id": requestId}, listener)
        self._send(self._requests[requestId].message)
        return requestId

    def cancel(self, requestId: int) -> None:
        request = self._requests.get(requestId)
        if request is not None and not request.cancelled:
            request.cancelled = True
            self._send({"type": "cancel", "id": requestId})
            self._cancelTimer.start(_CANCEL_PATIENCE_MS)

    def close(self) -> None:
        """End the process and cancel what is pending. A later request starts a new one."""
        self._stop(_EXIT_PATIENCE_MS)
        self._endAll({"type": "cancelled"})

    def _start(self) -> None:
        program = shutil.which("PythonSlicer")
        if program is None:
            raise InputError(
                "PythonSlicer is not on the PATH, so the model cannot run. Start Slicer with its launcher."
            )
        packageRoot = str(Path(ShuffleMixerCore.__file__).resolve().parents[1])
        environment = qt.QProcessEnvironment.systemEnvironment()
        searchPath = filter(None, [packageRoot, environment.value("PYTHONPATH")])
        environment.insert("PYTHONPATH", os.pathsep.join(searchPath))
        process = qt.QProcess(self._owner)
        process.setProcessEnvironment(environment)
        process.setWorkingDirectory(packageRoot)  # `-m` imports from here first
        process.start(program, [*WORKER_ARGUMENTS, str(Packages.workerFolder())])
        if not process.waitForStarted():
            process.deleteLater()
            raise InputError(f"{program} did not start ({process.errorString()}). Reinstall Slicer.")
        self._process = process
        self._stdout = self._stderr = b""
        for sender, signal, slot in self._connections():
            sender.connect(signal, slot)

    def _connections(self) -> list[tuple[Any, str, Callable[..., None]]]:
        return [
            (self._process, "readyReadStandardOutput()", self._onStdout),
            (self._process, "readyReadStandardError()", self._onStderr),
            (self._process, "finished(int,QProcess::ExitStatus)", self._onDied),
            (slicer.app, "aboutToQuit()", self.close),
        ]

    def _stop(self, patienceMs: int) -> None:
        if self._process is None:
            return
        for sender, signal, slot in self._connections():
            sender.disconnect(signal, slot)
        process, self._process = self._process, None
        self._stdout = b""
        self._cancelTimer.stop()
        # Killing reaches only the launcher. The interpreter behind it ends because its input closes.
        process.closeWriteChannel()
        if not process.waitForFinished(patienceMs):
            process.kill()
            process.waitForFinished(_EXIT_PATIENCE_MS)
        process.deleteLater()

    def _send(self, message: Event) -> None:
        self._process.write(qt.QByteArray(json.dumps(message).encode() + b"\n"))

    def _onStdout(self) -> None:
        self._stdout += self._process.readAllStandardOutput().data()
        while b"\n" in self._stdout:
            line, self._stdout = self._stdout.split(b"\n", 1)
            try:
                event = json.loads(line)
                request = self._requests[event["id"]]
            except (ValueError, TypeError, KeyError):
                continue  # the launcher and start-up scripts share this stream
            if event.get("exiting"):
                self._replaceProcess()
                return
            if event["type"] in FINAL_EVENTS:
                del self._requests[event["id"]]
            request.listener(event)

    def _onStderr(self) -> None:
        self._stderr = (self._stderr + self._process.readAllStandardError().data())[-_STDERR_TAIL_BYTES:]

    def _onCancelOverdue(self) -> None:
        self._onStdout()  # the answer may be waiting, if the application was busy
        if any(request.cancelled for request in self._requests.values()):
            self._replaceProcess()

    def _replaceProcess(self) -> None:
        """Give up the process for a cancelled request's sake. The others go to its successor."""
        self._stop(0)
        cancelled = [key for key, request in self._requests.items() if request.cancelled]
        listeners = [self._requests.pop(key).listener for key in cancelled]
        if self._requests:
            try:
                self._start()
            except InputError as error:
                self._endAll({"type": "error", "message": str(error)})
            for request in self._requests.values():
                self._send(request.message)
        for listener in listeners:
            listener({"type": "cancelled"})

    def _onDied(self, exitCode: int) -> None:
        self._onStderr()
        lastLines = self._stderr.decode(errors="replace").strip().splitlines()[-3:]
        self._stop(0)
        logging.warning("The ShuffleMixer worker ended unexpectedly with exit code %d", exitCode)
        message = (
            f"The process that runs the model stopped unexpectedly (exit code {exitCode}). The usual cause "
            "is too little memory: close other programs or crop the scan, then try again."
        )
        if lastLines:
            message = "\n".join([message, "Its last output was:", *lastLines])
        self._endAll({"type": "error", "message": message})

    def _endAll(self, event: Event) -> None:
        requests, self._requests = self._requests, {}
        for request in requests.values():
            request.listener(event)

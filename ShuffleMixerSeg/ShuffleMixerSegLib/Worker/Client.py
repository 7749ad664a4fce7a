"""The client of the resident worker process, in which torch runs."""

import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import qt
import slicer

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.worker import messages

from .Place import PACKAGE_ROOT, Place

Listener = Callable[[messages.Event], None]

_ANOTHER_PYTHON = 'Under "Run on", choose a Python 3.11 or later, or let the panel set one up.'

# The worker exits by itself 1500 ms after a cancel, unless the request is still in its queue.
_CANCEL_TIMEOUT_MS = 1600
_EXIT_TIMEOUT_MS = 2000
_STDERR_TAIL_BYTES = 4000


@dataclass
class _Request:
    message: messages.Request
    listener: Listener
    cancelled: bool = False


class Worker:
    """Sends requests to one process, which it starts on demand and replaces when it dies.

    Each request's listener gets exactly one FinalEvent, even if the process dies. The process's output may
    name the scans, so it is never logged.
    """

    def __init__(self, place: Place) -> None:
        self.place = place  # a change takes effect after `close`
        self._hasAnswered = False
        self._owner = qt.QObject()  # without a parent, PythonQt may delete the process during its own signal
        self._process: Any = None
        self._stdout = self._stderr = b""
        self._ids = itertools.count(1)
        self._requests: dict[int, _Request] = {}
        self._cancelTimer = qt.QTimer(self._owner)
        self._cancelTimer.setSingleShot(True)
        self._cancelTimer.connect("timeout()", self._onCancelOverdue)

    @property
    def isBusy(self) -> bool:
        questions = (messages.DeviceRequest, messages.DoctorRequest)
        return any(not isinstance(request.message, questions) for request in self._requests.values())

    def submit(self, message: messages.Request, listener: Listener) -> int:
        """Queue a request and return its id. Raises InputError when the process cannot start."""
        if self._process is None:
            self._start()
        requestId = next(self._ids)
        self._requests[requestId] = _Request(message, listener)
        self._send(requestId, message)
        return requestId

    def cancel(self, requestId: int) -> None:
        request = self._requests.get(requestId)
        if request is not None and not request.cancelled:
            request.cancelled = True
            self._send(requestId, messages.Cancel())
            self._cancelTimer.start(_CANCEL_TIMEOUT_MS)

    def close(self) -> None:
        """End the process and cancel what is pending. A later request starts a new one."""
        self._stop(_EXIT_TIMEOUT_MS)
        self._endAll(messages.CancelledEvent())

    def _start(self) -> None:
        (program, *arguments), variables = self.place.command()
        environment = qt.QProcessEnvironment()
        for name, value in variables.items():
            environment.insert(name, value)
        process = qt.QProcess(self._owner)
        process.setProcessEnvironment(environment)
        process.setWorkingDirectory(PACKAGE_ROOT)  # `-m` imports from here first
        process.start(program, arguments)
        if not process.waitForStarted():
            process.deleteLater()
            remedy = "Reinstall Slicer." if self.place.local == Place() else _ANOTHER_PYTHON
            raise InputError(f"{program} did not start ({process.errorString()}). {remedy}")
        self._hasAnswered = False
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

    def _stop(self, timeoutMs: int) -> None:
        if self._process is None:
            return
        for sender, signal, slot in self._connections():
            sender.disconnect(signal, slot)
        process, self._process = self._process, None
        self._stdout = b""
        self._cancelTimer.stop()
        # `kill` would reach only the launcher. Closing the input also ends the interpreter behind it.
        process.closeWriteChannel()
        if not process.waitForFinished(timeoutMs):
            process.kill()
            process.waitForFinished(_EXIT_TIMEOUT_MS)
        process.deleteLater()

    def _send(self, requestId: int, message: messages.Message) -> None:
        self._process.write(qt.QByteArray(messages.encode(requestId, message).encode() + b"\n"))

    def _onStdout(self) -> None:
        self._stdout += self._process.readAllStandardOutput().data()
        while b"\n" in self._stdout:
            line, self._stdout = self._stdout.split(b"\n", 1)
            pending = {key: request.message for key, request in self._requests.items()}
            try:
                requestId, event = messages.decode_event(line, pending)
            except messages.ProtocolError as error:
                if error.request_id is None:
                    continue  # the launcher and start-up scripts also print to this stream
                requestId, event = error.request_id, messages.ErrorEvent(str(error))
            self._hasAnswered = True
            if isinstance(event, messages.CancelledEvent) and event.exiting:
                self._replaceProcess()
                return
            request = self._requests[requestId]
            if isinstance(event, messages.FinalEvent):
                del self._requests[requestId]
            request.listener(event)

    def _onStderr(self) -> None:
        self._stderr = (self._stderr + self._process.readAllStandardError().data())[-_STDERR_TAIL_BYTES:]

    def _onCancelOverdue(self) -> None:
        self._onStdout()  # the answer may be waiting, if the application was busy
        if any(request.cancelled for request in self._requests.values()):
            self._replaceProcess()

    def _replaceProcess(self) -> None:
        """End the process to stop a cancelled request, and send the other requests to a new one."""
        self._stop(0)
        cancelled = [key for key, request in self._requests.items() if request.cancelled]
        listeners = [self._requests.pop(key).listener for key in cancelled]
        if self._requests:
            try:
                self._start()
            except InputError as error:
                self._endAll(messages.ErrorEvent(str(error)))
            for requestId, request in self._requests.items():
                self._send(requestId, request.message)
        for listener in listeners:
            listener(messages.CancelledEvent())

    def _onDied(self, exitCode: int) -> None:
        self._onStderr()
        lastLines = self._stderr.decode(errors="replace").strip().splitlines()[-3:]
        self._stop(0)
        logging.warning("The ShuffleMixer worker ended unexpectedly with exit code %d", exitCode)
        message = (
            f"The process that runs the model stopped unexpectedly (exit code {exitCode}). The usual cause "
            "is too little memory: close other programs or crop the scan, then try again."
        )
        if not self._hasAnswered and self.place.local != Place():
            message = f"{self.place.python} cannot run ShuffleMixer. {_ANOTHER_PYTHON}"
        if lastLines:
            message = "\n".join([message, "Its last output was:", *lastLines])
        self._endAll(messages.ErrorEvent(message))

    def _endAll(self, event: messages.FinalEvent) -> None:
        requests, self._requests = self._requests, {}
        for request in requests.values():
            request.listener(event)

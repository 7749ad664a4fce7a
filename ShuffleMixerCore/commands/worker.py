"""The process that works for the Slicer module. `Docs/architecture.md` has its protocol.

It starts with the standard library alone, so that it hears a cancel while torch is still loading.
"""

import json
import os
import queue
import sys
import threading
import traceback
from typing import Any, TextIO

from ShuffleMixerCore.runtime.errors import CancelledError, InputError, RunError
from ShuffleMixerCore.runtime.memory import lasting_imports
from ShuffleMixerCore.runtime.progress import Progress, TimeLeft

CANCEL_SECONDS = 1.5
IDLE_SECONDS = 120.0


class Worker:
    def __init__(self, requests: TextIO, events: TextIO) -> None:
        self._requests, self._events = requests, events
        self._queue: queue.Queue[dict[str, Any]] = queue.Queue()
        self._lock = threading.RLock()
        self._running: Any = None
        self._cancelled: list[Any] = []
        self._jobs: Any = None

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            try:
                request = self._queue.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                if self._jobs:
                    self._jobs.free_gpu()
                continue
            self._running = request["id"]
            outcome = self._outcome(request)
            with self._lock:
                self._send(
                    request["id"], {"type": "cancelled"} if request["id"] in self._cancelled else outcome
                )
                self._running = None

    def _listen(self) -> None:
        try:
            for line in self._requests:
                try:
                    request = json.loads(line)
                    kind, number = request["type"], request["id"]
                except (ValueError, KeyError, TypeError):
                    self._send(
                        None, {"type": "error", "message": "A request is a JSON object with type and id."}
                    )
                    continue
                if kind == "cancel":
                    self._cancelled.append(number)
                    threading.Timer(CANCEL_SECONDS, self._abandon, [number]).start()
                else:
                    self._queue.put(request)
        finally:
            os._exit(0)  # Slicer has gone, and nobody waits for the work at hand

    def _abandon(self, number: Any) -> None:
        """A step that cannot be interrupted ends with the process."""
        with self._lock:
            if self._running == number:
                self._send(number, {"type": "cancelled", "exiting": True})
                os._exit(0)

    def _outcome(self, request: dict[str, Any]) -> dict[str, Any]:
        number, time_left = request["id"], TimeLeft()

        def on_update(fraction: float, stage: str) -> None:
            if number in self._cancelled:
                raise CancelledError
            seconds = time_left.estimate(fraction)
            self._send(
                number, {"type": "progress", "fraction": fraction, "stage": stage, "seconds_left": seconds}
            )

        progress = Progress(
            on_update, lambda message: self._send(number, {"type": "warning", "message": message})
        )
        try:
            if request["type"] == "doctor":  # before the jobs' imports, which may be what is missing
                from ShuffleMixerCore.commands.doctor import report

                return {"type": "result", "report": report()}
            if self._jobs is None:
                on_update(0, "Starting PyTorch")
                with lasting_imports():
                    from ShuffleMixerCore.commands.jobs import Jobs

                self._jobs = Jobs()
            return {"type": "result", **self._jobs.run(request, progress)}
        except CancelledError:
            return {"type": "cancelled"}
        except (InputError, RunError) as error:
            if self._jobs is not None and self._jobs.can_force(error):
                return {"type": "error", "message": str(error), "can_force": True}
            message = str(error)
        except ImportError as error:
            message = (
                f"A Python package is missing or broken ({error}). Install it again, then restart Slicer."
            )
        except MemoryError:
            message = "The computer ran out of memory. Close other programs, or crop the scan."
        except Exception as error:
            traceback.print_exc()
            message = f"ShuffleMixer failed with {type(error).__name__}: {error}. Please report this fault."
        return {"type": "error", "message": message}

    def _send(self, number: Any, event: dict[str, Any]) -> None:
        with self._lock:
            print(json.dumps({"id": number, **event}), file=self._events, flush=True)


def main() -> None:
    """An argument is a folder of packages that go before the interpreter's own."""
    sys.path[:0] = sys.argv[1:]  # PYTHONPATH would not do: Slicer's launcher puts its own entries first
    # The protocol gets streams of its own. What libraries print goes to standard error, and on Windows
    # they can load: loading a DLL hangs there while another thread reads standard input.
    requests, events = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Worker(requests, events).serve()


if __name__ == "__main__":
    main()

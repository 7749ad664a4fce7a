"""Running pip or uv, with progress and with a way to cancel."""

import os
import queue
import re
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ShuffleMixerCore.runtime.packages import unmet
from ShuffleMixerCore.runtime.progress import Progress

_TICK_SECONDS = 0.3
_STEP = re.compile(r"\s*(Collecting|Downloading) ([A-Za-z][\w.]*(-[A-Za-z]\w*)*)")
_BYTES = re.compile(r"Progress (\d+) of ([1-9]\d*)")
_DOWNLOADS_SHARE = 0.7
_LATER_BYTES = 100e6  # a guess at what follows the present file, so that the bar does not end early


class InstallerError(Exception):
    """Its text is the end of the program's output."""


def pip_install(arguments: Sequence[str], tools: Path, progress: Progress, module: str = "pip") -> None:
    """`module` is pip, or a wrapper of it that lies in the folder `tools`."""
    counting = [] if unmet(["pip>=24.1"]) else ["--progress-bar", "raw"]
    options = ["--no-input", "--prefer-binary", "--disable-pip-version-check", "--no-warn-script-location"]
    script = str(Path(__file__).with_name("tethered.py"))
    command = [sys.executable, script, str(tools), module, "install", *options, *counting, *arguments]
    run(command, os.environ | {"PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"}, progress)


def run(command: Sequence[str], environment: Mapping[str, str], progress: Progress) -> None:
    lines: queue.Queue[str | None] = queue.Queue()
    status, last = _Status(progress), deque[str](maxlen=4)
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        encoding="utf-8",
        errors="replace",
    )
    assert process.stdin
    threading.Thread(target=_read, args=[process.stdout, lines], daemon=True).start()
    try:
        while True:
            status.report()
            with suppress(queue.Empty):
                if (line := lines.get(timeout=_TICK_SECONDS)) is None:
                    break
                status.read(line)
                if line.strip() and not _BYTES.match(line):
                    last.append(line.strip())
        if process.wait():
            raise InstallerError("\n".join(last))
    finally:
        process.stdin.close()
        process.kill()
        process.wait()


def _read(stream: Iterable[str], lines: "queue.Queue[str | None]") -> None:
    for line in stream:
        lines.put(line)
    lines.put(None)


class _Status:
    """What the program's output says of its progress."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._step, self._amount = progress, progress.stage, ""
        self._fraction, self._earlier_bytes, self._bytes = 0.0, 0, 0

    def read(self, line: str) -> None:
        if step := _STEP.match(line):
            self._step, self._amount = f"Downloading {step[2]}", ""
            self._earlier_bytes, self._bytes = self._earlier_bytes + self._bytes, 0
        elif counts := _BYTES.match(line):
            self._bytes, size = int(counts[1]), int(counts[2])
            self._amount = f": {self._bytes / 1e6:.0f} of {size / 1e6:.0f} MB" if size > 5e6 else ""
            share = (self._earlier_bytes + self._bytes) / (self._earlier_bytes + size + _LATER_BYTES)
            self._fraction = max(self._fraction, _DOWNLOADS_SHARE * share)
        elif line.startswith(("Installing collected", "Prepared")):
            self._step, self._amount, self._fraction = "Unpacking the packages", "", _DOWNLOADS_SHARE

    def report(self) -> None:
        self._progress.part(0, 1, self._step + self._amount).update(self._fraction)

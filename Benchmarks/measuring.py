"""Running the command line as a whole process, on Linux."""

import os
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(os.environ.get("SHUFFLEMIXER_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def measure(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak resident gigabytes of one `shufflemixer` command."""
    command = [sys.executable, "-m", "ShuffleMixerCore", *map(str, arguments)]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        # Polled, because the figure that wait4 gives starts from the parent's own peak.
        kilobytes = 0
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    kilobytes = int(line.split()[1])
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.monotonic() - started, kilobytes * 1024 / 1e9

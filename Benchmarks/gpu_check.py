"""Runs the GPU tests and benchmarks, and writes a text file to attach to a bug report.

They run on phantoms and public scans. The names of the user, the computer and their folders are left out.
"""

import argparse
import getpass
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ShuffleMixerCore.models.library import builtin_names
from ShuffleMixerCore.runtime.diagnostics import report

ROOT = Path(__file__).resolve().parents[1]
STEP_MINUTES = 30


class Section(NamedTuple):
    title: str
    text: str
    failure: str = ""


def commands() -> dict[str, list[str]]:
    steps = {
        # With -vv, pytest shortens no path, which could leave a part of a name in the file.
        "Tests": ["-m", "pytest", "-vv", "--tb=short", "--color=no", "Testing/Core/gpu"],
        "Attention": ["Benchmarks/attention.py"],
        "Networks": ["Benchmarks/networks.py"],
    }
    if sys.platform == "linux":  # it reads each process's memory from /proc
        steps["A large CT"] = ["Benchmarks/large_ct.py", "--rounds", "1"]
    return {title: [sys.executable, "-u", *arguments] for title, arguments in steps.items()}


def run(title: str, command: Sequence[str]) -> Section:
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
    # Into a file, since after a timeout the command's own children would keep a pipe open.
    with tempfile.TemporaryFile() as log:
        try:
            code = subprocess.call(
                command, stdout=log, stderr=log, cwd=ROOT, env=environment, timeout=60 * STEP_MINUTES
            )
            failure = f"exit code {code}" if code else ""
        except subprocess.TimeoutExpired:
            failure = f"stopped after {STEP_MINUTES} minutes"
        except KeyboardInterrupt:
            failure = "interrupted"
        log.seek(0)
        return Section(title, log.read().decode(errors="replace").replace("\r\n", "\n"), failure)


def gpu_section() -> Section:
    try:
        import torch

        from ShuffleMixerCore.runtime.device import choose_device
    except (ImportError, OSError) as error:
        return Section("GPU", "", f"PyTorch does not load ({error})")
    if not (device := choose_device()).is_gpu:
        return Section("GPU", device.remedy, device.reason)
    major, minor = torch.cuda.get_device_capability(device.torch_device)
    free, total = (size / 2**30 for size in torch.cuda.mem_get_info(device.torch_device))
    versions = f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
    return Section(
        "GPU", f"Compute capability {major}.{minor}, {free:.1f} of {total:.1f} GB free, {versions}"
    )


def sections() -> Iterator[Section]:
    yield Section("Doctor", "\n".join(f"{heading}: {text}" for heading, text in report(builtin_names())))
    if smi := shutil.which("nvidia-smi"):
        yield run("Driver", [smi, "--query-gpu=name,driver_version,memory.total", "--format=csv"])
    yield (gpu := gpu_section())
    if gpu.failure:
        return
    for title, command in commands().items():
        print(f"Running: {title}", flush=True)
        yield (section := run(title, command))
        if section.failure == "interrupted":
            return


def anonymized(text: str) -> str:
    folders = {
        tempfile.gettempdir(): "<temp>",
        str(Path.home()): "<home>",
        os.environ.get("SHUFFLEMIXER_TEST_DATA", ""): "<data>",
        sys.base_prefix: "<python>",
        sys.prefix: "<python>",
        str(ROOT): "<checkout>",
    }
    for folder in sorted(folders, key=len, reverse=True):
        # Windows paths come with either separator, and doubled in a repr.
        if pattern := r"[\\/]+".join(map(re.escape, re.split(r"[\\/]+", folder.rstrip("\\/")))):
            text = re.sub(rf"(?<![\w>]){pattern}(?!\w)", folders[folder], text, flags=re.IGNORECASE)
    names = {
        platform.node(): "<host>",
        platform.node().partition(".")[0]: "<host>",
        Path.home().name: "<user>",
    }
    with suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "<user>"
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"(?<![\w<]){re.escape(name)}(?!\w)", names[name], text, flags=re.IGNORECASE)
    return text


def summary(done: Sequence[Section], finished: bool) -> str:
    lines = [f"{each.title}: {f'FAILED, {each.failure}' if each.failure else 'ok'}" for each in done[1:]]
    if not finished:
        lines.append("The check did not finish.")
    elif done[-1].title == "GPU":
        lines.append("Without a GPU, no test or benchmark was run.")
    return "\n".join(lines)


def write(path: Path, done: Sequence[Section], finished: bool) -> None:
    parts = (Section("ShuffleMixer GPU check", summary(done, finished)), *done)
    text = "\n\n".join(f"== {each.title} ==\n{each.text.strip()}" for each in parts)
    path.write_text(anonymized(text) + "\n", encoding="utf-8")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-check.txt"), help="default: %(default)s")
    path, done = parser.parse_args(arguments).output, list[Section]()
    try:
        write(path, done, finished=False)
    except OSError as error:
        parser.error(f"Cannot write {path}: {error.strerror}. Give another --output.")
    for section in sections():
        done.append(section)
        write(path, done, finished=False)  # a GPU that hangs the computer still leaves the earlier sections
    write(path, done, finished=True)
    print(f"{summary(done, finished=True)}\nThe report is in {path}.")
    return int(any(each.failure for each in done))


if __name__ == "__main__":
    sys.exit(main())

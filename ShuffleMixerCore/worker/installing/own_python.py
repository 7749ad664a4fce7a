"""Setting up a Python with all requirements, apart from Slicer's, with uv."""

import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import explained_write_errors
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.worker.installing.programs import InstallerError, pip_install, run
from ShuffleMixerCore.worker.messages import SetUpRequest, SetUpResult
from ShuffleMixerCore.worker.outside import outside_environment


def set_up(request: SetUpRequest, progress: Progress) -> SetUpResult:
    """Whatever an earlier attempt has left in the folder is replaced."""
    folder, version = Path(request.folder), python_request()
    python = folder / ("Scripts/python.exe" if platform.system() == "Windows" else "bin/python")
    # With that setting, uv picks the build of torch that fits the GPU's driver.
    environment = {"UV_TORCH_BACKEND": "auto"} | outside_environment()
    try:
        with explained_write_errors(folder), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as tools:
            pip_install(["--target", tools, "uv>=0.8"], Path(tools), progress.part(0, 0.1, "Getting uv"))
            uv = shutil.which("uv", path=str(Path(tools, "bin"))) or str(Path(tools, "Scripts", "uv.exe"))
            if folder.exists():
                shutil.rmtree(folder)
            making = [uv, "venv", "--no-project", "--python", version, str(folder)]
            run(making, environment, progress.part(0.1, 0.2, "Getting Python"))
            filling = [uv, "pip", "install", "--compile-bytecode", "--python", str(python), *request.packages]
            run(filling, environment, progress.part(0.2, 1, "Installing PyTorch and the other packages"))
    except InstallerError as error:
        raise InputError(
            f"The Python in {folder} could not be set up. Check the network connection and the free disk "
            f"space, then try again. The installer's last lines were:\n{error}"
        ) from error
    return SetUpResult(str(python))


def python_request() -> str:
    """In uv's words. On Apple silicon Slicer is an Intel program, so only the system knows the processor."""
    if platform.system() != "Darwin":
        return ">=3.11,<3.13"
    answer = subprocess.run(["/usr/sbin/sysctl", "-n", "hw.optional.arm64"], capture_output=True, check=False)
    if answer.stdout.strip() != b"1":
        raise InputError(
            'PyTorch is no longer made for Macs with an Intel processor. Under "Run on", choose another '
            "computer."
        )
    return "cpython-3.12-macos-aarch64-none"

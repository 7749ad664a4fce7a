"""Choosing where, and in which precision, the network runs."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.memory import reuse_freed_memory

_HOW_TO_INSTALL = "as pytorch.org describes, or for Slicer's own Python in its PyTorch Utils module"
# cuDNN passes over each algorithm whose workspace does not fit, and says only this when none is left.
_NO_ENGINE = "unable to find an engine|Unable to find a valid cuDNN algorithm"


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    precision: torch.dtype
    reason: str
    remedy: str = ""  # how to get a GPU, if this is not one

    @property
    def is_gpu(self) -> bool:
        return self.torch_device.type == "cuda"

    def autocast(self) -> torch.autocast:
        mixed = self.precision != torch.float32
        return torch.autocast(self.torch_device.type, self.precision if mixed else None, enabled=mixed)

    def free_bytes(self) -> int:
        """The GPU's free memory, including what torch has reserved but not allocated."""
        reserved = torch.cuda.memory_reserved(self.torch_device) - torch.cuda.memory_allocated(
            self.torch_device
        )
        return torch.cuda.mem_get_info(self.torch_device)[0] + reserved

    def describe(self) -> str:
        precision = str(self.precision).removeprefix("torch.")
        if self.is_gpu:
            return f"GPU ({torch.cuda.get_device_name(self.torch_device)}, {precision}): {self.reason}"
        threads = torch.get_num_threads()
        return f"CPU ({threads} thread{'s' * (threads != 1)}, {precision}): {self.reason}"


def cpu_device(reason: str, remedy: str = "") -> Device:
    reuse_freed_memory()
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return Device(torch.device("cpu"), torch.bfloat16 if native else torch.float32, reason, remedy)


def choose_device(request: str = "auto") -> Device:
    """`request` is auto, cpu, cuda or cuda:N. Only `auto` falls back to the CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", request):
        raise InputError(f"There is no device '{request}'. Use auto, cpu, cuda or cuda:N.")
    if request == "cpu":
        return cpu_device("as requested")
    torch_device = torch.device("cuda" if request == "auto" else request)
    if problem := _gpu_problem(torch_device):
        if request == "auto":
            return cpu_device(*problem)
        raise InputError(f"Cannot use {request}: {problem[0]}. Choose the device auto or cpu, or see doctor.")
    ampere_or_later = torch.cuda.get_device_capability(torch_device)[0] >= 8
    return Device(
        torch_device, torch.bfloat16 if ampere_or_later else torch.float16, "a test kernel ran on it"
    )


@contextmanager
def tuned_convolutions() -> Iterator[None]:
    """cuDNN times its algorithms once for each shape. That pays only where the same shapes recur often."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def _gpu_problem(torch_device: torch.device) -> tuple[str, str] | None:
    """Why the GPU cannot be used, and the remedy. None if it can be used."""
    if not torch.backends.cuda.is_built():
        remedy = (
            f"With an NVIDIA GPU, install a CUDA build of PyTorch {_HOW_TO_INSTALL}. Other GPUs are not used."
        )
        return "this build of PyTorch has no CUDA support", remedy
    try:
        with warnings.catch_warnings(action="ignore"):
            if not torch.cuda.is_available():
                remedy = (
                    f"With an NVIDIA GPU, install a driver for CUDA {torch.version.cuda} or later, and check "
                    "that nvidia-smi lists the GPU and that CUDA_VISIBLE_DEVICES does not hide it."
                )
                return "no CUDA GPU with a working driver was found", remedy
            # A build without kernels for this GPU passes every check but a real computation.
            probe = torch.ones(1, 1, 3, 3, 3, device=torch_device)
            torch.nn.functional.conv3d(probe, probe).relu().item()
    except (RuntimeError, AssertionError) as error:
        first_line = str(error).partition("\n")[0]
        return f"a test kernel failed on the GPU ({first_line})", _kernel_remedy(error)
    return None


def _kernel_remedy(error: Exception) -> str:
    # The test kernel needs next to no workspace, so there a missing engine means missing kernels.
    if (
        isinstance(error, RuntimeError)
        and is_out_of_gpu_memory(error)
        and not re.search(_NO_ENGINE, str(error))
    ):
        return "Close the other programs that use the GPU's memory; nvidia-smi lists them."
    return (
        f"This build, for CUDA {torch.version.cuda}, may lack kernels for the GPU. Install PyTorch for a "
        f"later CUDA if the GPU is new, or for an earlier one if it is old, {_HOW_TO_INSTALL}."
    )


def is_out_of_gpu_memory(error: RuntimeError) -> bool:
    """torch's allocator raises its own class. CUDA, cuDNN and cuBLAS errors are known by their text."""
    worded = re.search(f"out of memory|ALLOC_FAILED|ALLOCATION_FAILED|{_NO_ENGINE}", str(error))
    return isinstance(error, torch.cuda.OutOfMemoryError) or worded is not None

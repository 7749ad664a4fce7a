"""These tests run on the machine's CUDA GPU if it has one, and otherwise on a simulated one."""

import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import torch
from Support.cuda_rules import WAIT_WARNING
from Support.simulated_gpu import simulated_gpu

from ShuffleMixerCore.runtime.device import choose_device

HAS_GPU = torch.cuda.is_available()


@pytest.fixture
def gpu():
    """The `Device`."""
    with ExitStack() as stack:
        if not HAS_GPU:
            stack.enter_context(simulated_gpu())
        yield choose_device("cuda")


@pytest.fixture
def simulate():
    """`simulated_gpu`, for a test that sets the GPU's memory or reads the simulation's counts."""
    if HAS_GPU:
        pytest.skip("needs a machine without a GPU")
    return simulated_gpu


@pytest.fixture
def count_waits():
    """A context whose list, once it ends, has the line of each blocking copy and synchronization."""

    @contextmanager
    def count():
        waits = []
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield waits
            finally:
                torch.cuda.set_sync_debug_mode("default")
        waits += [f"{Path(w.filename).name}:{w.lineno}" for w in caught if WAIT_WARNING in str(w.message)]

    return count

"""A CUDA GPU for a machine without one: torch's Python interface to it, over the tags of `cuda_rules`.

The CPU does the arithmetic. Docs/development/gpu.md says what this can and cannot show.
"""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _python_dispatch

from Support.cuda_rules import CudaRules, on_gpu, tensors_in

GPU = torch.device("cuda:0")
MAX_ATTENTION_BATCH = 65_535  # of the fused kernels in the oldest torch that we support
_FROM_DATA = (torch.tensor, torch.as_tensor, Tensor.new_tensor)
_PROPERTIES = {Tensor.device.__get__: GPU, Tensor.is_cuda.__get__: True, Tensor.is_cpu.__get__: False}


def _is_gpu(device):
    device = torch.device(device)
    if device.type == "cuda" and device.index:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return device.type == "cuda"


class _GpuGenerator(torch.Generator):
    device = GPU


class _Interface(TorchFunctionMode):
    """Answers for tagged tensors, and turns each request for the GPU into one for a tagged CPU tensor."""

    def __init__(self, rules):
        super().__init__()
        self.rules = rules

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func in _PROPERTIES and on_gpu(args[0]):
            return _PROPERTIES[func]
        if func.__name__ in ("__get__", "_parse_to", "device"):
            return func(*args, **kwargs)
        if func in (Tensor.to, Tensor.cpu, Tensor.cuda, Tensor.type_as):
            return self._moved(func, *args, **kwargs)
        if func is Tensor.pin_memory:
            return self._pinned(args[0])
        has_gpu_argument = any(map(on_gpu, tensors_in([*args, *kwargs.values()])))
        to_gpu = None if kwargs.get("device") is None else _is_gpu(kwargs["device"])
        if to_gpu:
            kwargs["device"] = "cpu"
        lands_on_gpu = has_gpu_argument if to_gpu is None else to_gpu
        if func in _FROM_DATA:
            return (
                self._moved(Tensor.to, func(*args, **kwargs), GPU) if lands_on_gpu else func(*args, **kwargs)
            )
        self._check(func, args, kwargs, lands_on_gpu)
        if func is Tensor.__deepcopy__ and has_gpu_argument:
            with _python_dispatch._disable_current_modes():
                self.rules.allocate(copy := func(*args, **kwargs))
            return copy
        with self.rules.calling(to_gpu, has_gpu_argument):
            return func(*args, **kwargs)

    def _check(self, func, args, kwargs, lands_on_gpu):
        generator = kwargs.get("generator")
        if generator is not None and isinstance(generator, _GpuGenerator) != lands_on_gpu:
            raise RuntimeError(f"Expected another device type for generator but found '{generator.device}'")
        if not lands_on_gpu:
            return
        if func in (Tensor.numpy, Tensor.__array__) and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if func in (Tensor.numpy, Tensor.tolist):
            self.rules.wait(func.__name__)
        if func is torch.nn.functional.scaled_dot_product_attention and len(args[0]) > MAX_ATTENTION_BATCH:
            raise RuntimeError("CUDA error: invalid configuration argument")

    def _moved(self, func, tensor, *args, copy=False, **kwargs):
        if func in (Tensor.cpu, Tensor.cuda):
            args = (func.__name__,)
        device, dtype, non_blocking, memory_format = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = on_gpu(tensor) if device is None else _is_gpu(device)
        if args and isinstance(args[0], Tensor):
            to_gpu = on_gpu(args[0])
        options = {"memory_format": memory_format or torch.preserve_format, "non_blocking": non_blocking}
        crosses = to_gpu != on_gpu(tensor)
        with self.rules.calling(to_gpu, on_gpu(tensor)):
            return tensor.to(None if to_gpu else device, dtype, copy=copy or crosses, **options)

    def _pinned(self, tensor):
        if on_gpu(tensor):
            raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
        pinned = tensor.clone()
        pinned.untyped_storage().pinned = True
        return pinned


@contextmanager
def simulated_gpu(gigabytes=8, capability=(8, 0)):
    """Within it, `cuda` is a device, also for new threads. Yields the `CudaRules`, which keep the counts."""
    total = int(gigabytes * 2**30)
    rules = CudaRules(total)
    with pytest.MonkeyPatch.context() as patch:
        for name, function in _cuda_functions(rules, total, capability).items():
            patch.setattr(torch.cuda, name, function)
        patch.setattr(torch.backends.cuda, "is_built", lambda: True)
        _patch_what_modes_miss(patch, rules)
        with _Interface(rules), rules:
            yield rules


def _cuda_functions(rules, total, capability):
    return {
        "is_available": lambda: True,
        "is_current_stream_capturing": lambda: False,
        "get_device_name": lambda _=None: "simulated",
        "get_device_capability": lambda _=None: capability,
        "get_device_properties": lambda _=None: SimpleNamespace(total_memory=total),
        "mem_get_info": lambda _=None: (total - rules.allocated, total),
        "memory_allocated": lambda _=None: rules.allocated,
        "memory_reserved": lambda _=None: rules.allocated,
        "max_memory_allocated": lambda _=None: rules.peak,
        "reset_peak_memory_stats": lambda _=None: setattr(rules, "peak", rules.allocated),
        "set_per_process_memory_fraction": lambda share, _=None: setattr(rules, "limit", share * total),
        "set_sync_debug_mode": lambda mode: setattr(rules, "warns_of_waits", mode == "warn"),
        "synchronize": lambda _=None: rules.wait("synchronize"),
    }


def _patch_what_modes_miss(patch, rules):
    run_thread, run_backward = threading.Thread.run, torch.autograd._engine_run_backward
    start_autocast, cpu_generator = torch.autocast.__init__, torch.Generator
    group = torch._C._group_tensors_by_device_and_dtype

    def thread(self):
        _python_dispatch._push_mode(rules)  # `with` would also set flags that all threads share
        try:
            with _Interface(rules):
                run_thread(self)
        finally:
            _python_dispatch._pop_mode()

    def backward(*args, **kwargs):
        with _Interface(rules):  # for the `backward` of our own autograd functions
            return run_backward(*args, **kwargs)

    def autocast(self, device_type, *args, **kwargs):
        start_autocast(self, "cpu" if device_type == "cuda" else device_type, *args, **kwargs)

    def grouped(*args):
        return {
            (GPU if on_gpu(lists[0][0]) else device, dtype): (lists, indices)
            for (device, dtype), (lists, indices) in group(*args).items()
        }

    class Generator(cpu_generator):
        def __new__(cls, device="cpu"):
            return _GpuGenerator() if _is_gpu(device) else cpu_generator()

    patch.setattr(threading.Thread, "run", thread)
    patch.setattr(torch.autograd, "_engine_run_backward", backward)
    patch.setattr(torch.autocast, "__init__", autocast)
    patch.setattr(torch._C, "_group_tensors_by_device_and_dtype", grouped)
    patch.setattr(torch, "Generator", Generator)

"""CUDA's rules for devices, applied to each operation on CPU tensors that are tagged as on the GPU."""

import sys
import threading
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

WAIT_WARNING = "called a synchronizing CUDA operation"  # as `torch.cuda.set_sync_debug_mode` words it
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_TAKES_CPU_SCALARS = {"fill_", "masked_fill", "masked_fill_", "where", "_foreach_mul_", *_INDEXING}
_WAITS = {"_local_scalar_dense", "equal", "nanmedian"}  # besides those whose output's shape depends on values
_WAITS_FOR_A_VALUE = {"masked_fill", "masked_fill_", "index_fill", "index_fill_"}
_PRODUCTS = {
    getattr(torch.ops.aten, name).default
    for name in ("convolution", "convolution_backward", "mm", "addmm", "bmm", "baddbmm")
}
_OWN_FILES = (str(Path(torch.__file__).parent), str(Path(__file__).parent))


def on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return hasattr(tensor.untyped_storage(), "gpu_block")


def tensors_in(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def _product(func, args, kwargs):
    """Sums 16-bit inputs in float32, as a GPU does. Many CPUs only emulate them, and far more slowly."""
    types = {tensor.dtype for tensor in tensors_in(args)}
    if types not in ({torch.bfloat16}, {torch.float16}):
        return func(*args, **kwargs)
    (dtype,) = types
    result = func(*tree_map_only(Tensor, Tensor.float, args), **kwargs)
    return tree_map_only(Tensor, lambda tensor: tensor.to(dtype), result)


class _Block:
    """The tag. It hangs on a storage, so that views share it and it is freed with the last of them."""

    def __init__(self, rules, size):
        self.rules, self.size = rules, size
        rules.allocated += size
        rules.peak = max(rules.peak, rules.allocated)

    def __del__(self):
        self.rules.allocated -= self.size


class _Call(threading.local):
    """The Python call in progress: the device that it names, if any, and whether it has a GPU argument."""

    to_gpu, has_gpu_argument = None, False


class CudaRules(TorchDispatchMode):
    """`limit`, `allocated` and `peak` are bytes. `operations` counts those on the GPU, views left out."""

    def __init__(self, limit):
        super().__init__()
        self.limit, self.allocated, self.peak = limit, 0, 0
        self.operations, self.warns_of_waits, self._call = Counter(), False, _Call()

    @contextmanager
    def calling(self, to_gpu, has_gpu_argument):
        call = self._call
        before = call.to_gpu, call.has_gpu_argument
        call.to_gpu, call.has_gpu_argument = to_gpu, has_gpu_argument
        try:
            yield
        finally:
            call.to_gpu, call.has_gpu_argument = before

    def allocate(self, tensor):
        storage = tensor.untyped_storage()
        if not hasattr(storage, "gpu_block"):
            if self.allocated + storage.nbytes() > self.limit:
                raise torch.cuda.OutOfMemoryError(
                    f"CUDA out of memory. Tried to allocate {storage.nbytes()} B."
                )
            storage.gpu_block = _Block(self, storage.nbytes())

    def wait(self, cause):
        """The host waits for the GPU. The warning names the line outside torch that made it wait."""
        if self.warns_of_waits:
            frame = sys._getframe()
            while frame.f_back and frame.f_code.co_filename.startswith(_OWN_FILES):
                frame = frame.f_back
            place = frame.f_code.co_filename, frame.f_lineno
            warnings.warn_explicit(f"{WAIT_WARNING}: {cause}", UserWarning, *place)

    def copy(self, source, to_gpu, non_blocking):
        if on_gpu(source) and not to_gpu and not non_blocking:
            self.wait("a copy to the host")
        if (
            to_gpu
            and not on_gpu(source)
            and not (non_blocking and hasattr(source.untyped_storage(), "pinned"))
        ):
            self.wait("a copy to the GPU")

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            to_gpu = self._check(func, args, kwargs)
            result = _product(func, args, kwargs) if to_gpu and func in _PRODUCTS else func(*args, **kwargs)
            if to_gpu:
                self.operations[func.overloadpacket.__name__] += 1
                for tensor in tensors_in([result]):
                    self.allocate(tensor)
        return result

    def _check(self, func, args, kwargs):
        """Raises what CUDA would, and returns whether the results lie on the GPU."""
        name, named = func.overloadpacket.__name__, self._call.to_gpu
        tensors = list(tensors_in([*args, *kwargs.values()]))
        hosts = [tensor for tensor in tensors if not on_gpu(tensor)]
        if not tensors:  # torch makes its own temporary tensors beside the arguments of the call
            return self._call.has_gpu_argument if named is None else named
        if name == "copy_":
            self.copy(args[1], on_gpu(args[0]), args[2:] == (True,))
            return on_gpu(args[0])
        if named is not None and name == "_to_copy":
            self.copy(args[0], named, kwargs.get("non_blocking"))
            return named
        if named is not None and (name.startswith("new_") or name.endswith("_like")):
            return named
        if len(hosts) == len(tensors):
            return False
        if name in _INDEXING and on_gpu(args[0]):
            indices = list(tensors_in(args[1]))
            if hosts or any(index.dtype == torch.bool for index in indices):
                self.wait("indexing with a mask, or with values from the host")
            hosts = [tensor for tensor in hosts if not any(tensor is index for index in indices)]
        elif name in _WAITS or torch.Tag.dynamic_output_shape in func.tags:
            self.wait(name)
        elif name in _WAITS_FOR_A_VALUE and isinstance(args[-1], Tensor) and on_gpu(args[-1]):
            self.wait(f"{name} with a tensor's value")
        takes_scalars = torch.Tag.pointwise in func.tags or name in _TAKES_CPU_SCALARS
        written = kwargs.get("out", args[0] if name.endswith("_") else None)
        if any(tensor.ndim or not takes_scalars or tensor is written for tensor in hosts):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu."
            )
        return True

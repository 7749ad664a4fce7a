"""What CUDA refuses, allows and waits for. On a real GPU, these check the rules of the simulated one."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

pytestmark = pytest.mark.usefixtures("gpu")


def cases(**functions):
    return pytest.mark.parametrize("work", functions.values(), ids=functions.keys())


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


class HostGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        return values.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * torch.ones(3)


@cases(
    sum=lambda x: x + torch.ones(3),
    sum_of_a_view=lambda x: x[1:].view(2, 1) + torch.ones(1),
    sum_of_a_result=lambda x: x.exp().half() + torch.from_numpy(np.ones(3)),
    into_a_cpu_scalar=lambda x: torch.tensor(1.0).add_(x.sum()),
    stack_with_a_cpu_scalar=lambda x: torch.stack([x.sum(), torch.tensor(1.0)]),
    layer=lambda x: nn.Linear(3, 1)(x[None]),
    convolution=lambda x: F.conv1d(torch.ones(1, 1, 3), x[None, None]),
    gpu_index_of_a_cpu_tensor=lambda x: torch.ones(3)[x.long()],
    gather=lambda x: x.gather(0, torch.tensor([0])),
    mask=lambda x: x.masked_fill(torch.ones(3, dtype=torch.bool), 0),
    cpu_generator=lambda x: torch.randn(3, device=x.device, generator=torch.Generator()),
    cpu_generator_in_place=lambda x: x.normal_(generator=torch.Generator()),
    gpu_generator=lambda x: torch.randn(3, generator=torch.Generator(x.device)),
    thread=lambda x: in_a_thread(lambda: x * torch.ones(3)),
    backward=lambda x: HostGradient.apply(x.requires_grad_()).sum().backward(),
)
def test_a_mix_of_devices_fails(work):
    with pytest.raises(RuntimeError, match=r"device|should be the same"):
        work(torch.ones(3, device="cuda"))


@cases(numpy=lambda x: x.numpy(), array=np.asarray)
def test_a_gpu_tensor_is_no_array(work):
    with pytest.raises(TypeError, match="to numpy"):
        work(torch.ones(3, device="cuda"))


@cases(
    cpu_scalar=lambda x: x * torch.tensor(2.0),
    view=lambda x: x[1:],
    like=torch.zeros_like,
    padded=lambda x: F.pad(x, (1, 1)),
    deep_copy=copy.deepcopy,
    pinned=lambda x: torch.ones(3).pin_memory().to(x.device, non_blocking=True),
    gpu_index=lambda x: x[x.long()],
    noise=lambda x: torch.randn(3, device=x.device, generator=torch.Generator(x.device)),
    gradient=lambda x: torch.autograd.grad(x.requires_grad_()[1:].sum(), x)[0],
    thread=lambda x: in_a_thread(lambda: torch.ones(3, device=x.device)),
)
def test_these_stay_on_the_gpu_without_a_wait(work, count_waits):
    values = torch.ones(3, device="cuda")
    with count_waits() as waits:
        result = work(values)
    assert (result.is_cuda, result.is_cpu, result.device.type, waits) == (True, False, "cuda", [])


@cases(
    to_the_gpu=lambda x: torch.ones(3).to(x),
    pinned_but_blocking=lambda x: torch.ones(3).pin_memory().to(x.device),
    copy_into=lambda x: x.copy_(torch.ones(3)),
    from_a_list=lambda x: x.new_tensor([1, 2]),
    cpu_index=lambda x: x[torch.tensor([0, 2])],
    list_index=lambda x: x[[0, 2]],
    to_the_host=lambda x: x.cpu().numpy(),
    item=lambda x: x.sum().item(),
    truth=lambda x: bool(x.any()),
    tolist=lambda x: x.tolist(),
    nonzero=lambda x: x.nonzero(),
    bincount=lambda x: x.long().bincount(),
    mask=lambda x: x[x > 0],
    scalar_index=lambda x: x[x.argmax()],
    thread=lambda x: in_a_thread(x.cpu),
)
def test_these_are_allowed_but_wait(work, count_waits):
    values = torch.ones(3, device="cuda")
    with count_waits() as waits:
        work(values)
    assert waits


def test_a_module_moves_there_and_back():
    layer = nn.BatchNorm1d(3).to("cuda")
    assert all(tensor.is_cuda for tensor in layer.state_dict().values())
    assert not any(tensor.is_cuda for tensor in layer.cpu().state_dict().values())


def test_memory_is_held_until_the_last_view_is_gone():
    before = torch.cuda.memory_allocated()
    view = torch.empty(1024, device="cuda")[:1]
    assert torch.cuda.memory_allocated() - before == 4096
    del view
    assert torch.cuda.memory_allocated() == before

"""How a rank leaves its process group."""

import pytest
import torch.distributed as dist

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.training.distributed import distributed_context


@pytest.fixture
def destroyed(monkeypatch):
    """As rank 1 of 2. Lists each call that destroys the group, which with NCCL waits for rank 0."""
    calls = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(dist, "init_process_group", lambda *_, **__: None)
    monkeypatch.setattr(dist, "get_rank", lambda: 1)
    monkeypatch.setattr(dist, "destroy_process_group", lambda: calls.append(True))
    return calls


@pytest.mark.parametrize("error", [RuntimeError, InputError, KeyboardInterrupt])
def test_a_rank_that_fails_does_not_wait_for_the_others(destroyed, error):
    with pytest.raises(error), distributed_context("cpu"):
        raise error("on this rank alone")
    assert not destroyed


def test_a_rank_that_finishes_leaves_the_group(destroyed):
    with distributed_context("cpu"):
        assert not destroyed
    assert destroyed

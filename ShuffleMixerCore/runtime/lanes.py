"""Sharing torch's CPU threads out among small jobs, which is faster than all of them working on each."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Job = TypeVar("Job")
Result = TypeVar("Result")
_MOST_LANES = 4  # each holds a batch's activations, and all share Python's lock


@contextmanager
def in_order(
    work: Callable[[Job], Result], jobs: Sequence[Job], side_by_side: bool
) -> Iterator[Iterator[Result]]:
    """The results of `work`, which may run in other threads. Leaving early waits only for those begun."""
    threads = torch.get_num_threads()
    most = min(len(jobs), _MOST_LANES) if side_by_side else 1
    lanes = max((count for count in range(1, most + 1) if threads % count == 0), default=1)
    if lanes < 2:
        yield map(work, jobs)
        return
    pool = ThreadPoolExecutor(lanes)

    def results() -> Iterator[Result]:
        ahead = deque(pool.submit(work, job) for job in jobs[:lanes])
        for job in jobs[lanes:]:
            ahead.append(pool.submit(work, job))
            yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    torch.set_num_threads(threads // lanes)  # new threads take this over
    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)

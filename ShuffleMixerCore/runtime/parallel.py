"""Running small jobs in parallel, each with a share of torch's CPU threads.

That is faster than giving all threads to one job at a time.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_MAX_WORKERS = 4  # each holds a batch's activations, and all contend for the GIL


@contextmanager
def parallel_map(
    work: Callable[[Job], Result], jobs: Sequence[Job], parallel: bool
) -> Iterator[Iterator[Result]]:
    """Yields the results of `work` in the order of `jobs`.

    Leaving the block early waits only for the jobs that have started.
    """
    torch = sys.modules.get("torch")  # a comparison registers its scans without it
    threads = torch.get_num_threads() if torch else os.cpu_count() or 1
    max_workers = min(len(jobs), _MAX_WORKERS) if parallel else 1
    workers = max((count for count in range(1, max_workers + 1) if threads % count == 0), default=1)
    if workers < 2:
        yield map(work, jobs)
        return
    pool = ThreadPoolExecutor(workers)

    def results() -> Iterator[Result]:
        pending = deque(pool.submit(work, job) for job in jobs[:workers])
        for job in jobs[workers:]:
            pending.append(pool.submit(work, job))
            yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    if torch:
        torch.set_num_threads(threads // workers)  # new threads inherit this setting
    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
        if torch:
            torch.set_num_threads(threads)

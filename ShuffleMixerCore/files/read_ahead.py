"""Reading a scan in a thread, while the caller imports torch."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from threading import Event

from ShuffleMixerCore.files.source import Source, read_sources
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.runtime.errors import CancelledError
from ShuffleMixerCore.runtime.progress import Progress

Reader = Callable[[Progress], dict[str, Volume]]
_POLL_SECONDS = 0.1


@contextmanager
def reading_ahead(sources: Mapping[str, Source], progress: Progress) -> Iterator[Reader]:
    """Reads during the block, and waits at its end. Print nothing in it: the readers silence standard error.

    It yields a function for after the block, which gives what `read_sources` does: also warnings and errors.
    """
    abandoned, done = Event(), 0.0

    def on_update(fraction: float, _stage: str) -> None:
        nonlocal done
        done = fraction
        if abandoned.is_set():
            raise CancelledError

    def volumes(later: Progress) -> dict[str, Volume]:
        for warning in warnings:
            later.warn(warning)
        return reading.result()

    held, warnings = Progress(on_update).recording()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_sources, sources, held)
        try:
            yield volumes
            while wait([reading], _POLL_SECONDS).not_done:
                progress.update(done)
        finally:
            abandoned.set()

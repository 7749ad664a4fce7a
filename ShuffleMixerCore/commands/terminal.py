"""Progress and warnings on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from ShuffleMixerCore.runtime.progress import Progress

_FORMAT = "{percentage:3.0f}% |{bar:24}| {elapsed} gone, {remaining} left  {desc}"
_LOG_SECONDS = 30  # between lines, where standard error is a file and a bar cannot redraw itself


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    """The bar appears once the work has lasted a second, so that an early error stands alone."""
    live = sys.stderr.isatty()
    bar: tqdm | None = None
    started = drawn = time.monotonic()

    def on_update(fraction: float, stage: str) -> None:
        nonlocal bar, drawn
        now = time.monotonic()
        if live:
            if bar is None:
                bar = tqdm(
                    total=1,
                    initial=fraction,
                    bar_format=_FORMAT,
                    delay=1,
                    leave=False,
                    smoothing=0,
                    miniters=0,
                )
            bar.set_description_str(stage, refresh=False)
            bar.update(fraction - bar.n)
        elif now - drawn >= (_LOG_SECONDS if drawn > started else 3):
            line = tqdm.format_meter(fraction, 1, now - started, prefix=stage, ascii=True, bar_format=_FORMAT)
            print(line, file=sys.stderr, flush=True)
            drawn = now

    try:
        yield Progress(on_update, lambda message: tqdm.write(f"Warning: {message}", sys.stderr))
    finally:
        if bar is not None:
            bar.close()

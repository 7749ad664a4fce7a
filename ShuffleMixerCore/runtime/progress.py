"""How long work reports progress and warnings, and learns that it should stop."""

from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Progress:
    """`on_update` receives the finished share of the whole job and may raise `CancelledError`."""

    on_update: Callable[[float, str], None] = lambda fraction, stage: None
    warn: Callable[[str], None] = lambda message: None
    start: float = 0.0
    end: float = 1.0
    stage: str = ""

    def update(self, fraction: float) -> None:
        self.on_update(self._overall(fraction), self.stage)

    def part(self, start: float, end: float, stage: str = "") -> "Progress":
        """The progress of a step that takes this one from `start` to `end`."""
        return replace(self, start=self._overall(start), end=self._overall(end), stage=stage or self.stage)

    def _overall(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)


SILENT = Progress()

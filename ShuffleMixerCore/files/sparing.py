"""Which channels may be missing from a case, and which leftovers could be one of them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.channels import channel_named
from ShuffleMixerCore.models.sequence_names import names_other_image


@dataclass(frozen=True)
class Sparing:
    """`given` has the channels that were written as `channel=PATH`. Without a `card`, none may be missing."""

    card: ModelCard | None = None
    given: Mapping[str, Path] = field(default_factory=dict)

    @property
    def spares_one(self) -> bool:
        return self.card is not None and self.card.spares_a_channel

    @property
    def takes_subsets(self) -> bool:
        return self.card is not None and bool(self.card.needs_one_of)

    def allows(self, found: Iterable[str | None]) -> bool:
        """Whether the model runs on these channels and the given ones."""
        return self.card is not None and self.card.runs_on({*self.given, *filter(None, found)})

    def could_be_missing(self, leftover: str, bound: Collection[str]) -> bool:
        """Whether a scan of this name could be a missing channel. `bound` are the names of those found.

        A model of subsets is given whole exams, so their other images must not stop it.
        """
        if self.card is None or not self.takes_subsets:
            return True
        is_replaced = channel_named(self.card.channels, leftover) in self.given
        return not (is_replaced or names_other_image(leftover, bound))

    def need(self, found: Iterable[str | None]) -> str:
        """A sentence on what a model of subsets lacks, after a space. Empty if it lacks nothing."""
        if self.card is None or not self.takes_subsets or self.allows(found):
            return ""
        return f" The model {self.card.name} needs {' or '.join(self.card.needs_one_of)}."

    def example(self, missing: Collection[str]) -> str:
        """The missing channel that is most worth asking for."""
        needed = self.card.needs_one_of if self.card else ()
        return next(name for name in (*needed, *missing) if name in missing)


NO_SPARING = Sparing()

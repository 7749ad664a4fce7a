"""Passing on those warnings of the stages' models that tell the user something new."""

from collections.abc import Callable, Iterable

from ShuffleMixerCore.segmentation.checks.findings import Finding, Kind

# The same kind from another model is about other structures, and so repeats nothing.
_OF_A_RESULT = {Kind.FEW_STRUCTURES, Kind.NOT_FOUND, Kind.CUT, Kind.VOLUME, Kind.WRONG_SIDE}


class StageWarnings:
    """Holds the findings of the stages' models back until the outer model's own are known."""

    def __init__(self) -> None:
        self._held: list[tuple[Finding, Callable[[str], None]]] = []
        self._said: set[Kind] = set()

    def hold(self, warn: Callable[[str], None], finding: Finding) -> None:
        """That a stage's model found nothing is left to the refusal that follows."""
        if finding.kind is not Kind.FOUND_NOTHING:
            self._held.append((finding, warn))

    def note(self, own: Iterable[Finding]) -> None:
        self._said |= {finding.kind for finding in own}

    def pass_on(self) -> None:
        """Each fault of the scan is told once, by the outer model or else by the first stage that saw it."""
        tellers: dict[Kind, Callable[[str], None]] = {}
        for finding, warn in self._held:
            is_new = finding.kind not in self._said and tellers.setdefault(finding.kind, warn) is warn
            if is_new or finding.kind in _OF_A_RESULT:
                warn(finding.message)

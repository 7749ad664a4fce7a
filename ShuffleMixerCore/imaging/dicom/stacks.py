"""Sorting the slices of one series into stacks, each of which is one volume."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ShuffleMixerCore.imaging.dicom.frame import Frame

SAME_PLACE_MM = 0.002

Stack = list[Frame]


def depths(frames: Sequence[Frame]) -> np.ndarray:
    """The slices' places along their normal, in mm."""
    return np.array([frame.position for frame in frames]) @ frames[0].normal


def repeats_places(frames: Sequence[Frame]) -> bool:
    return bool((np.diff(depths(frames)) < SAME_PLACE_MM).any())


def stacks_of(frames: Sequence[Frame]) -> list[tuple[str, Stack]]:
    """Each stack in order along its normal, after words for what sets it apart, if anything does."""
    # A copy of a file is no second slice. Some anonymizers give all files one UID, so the place counts too.
    distinct = {(frame.instance_uid or frame.path, frame.index, *frame.position): frame for frame in frames}
    parallel: list[Stack] = []
    for frame in distinct.values():
        fitting = (s for s in parallel if s[0].localizer == frame.localizer and s[0].stacks_with(frame))
        if stack := next(fitting, None):
            stack.append(frame)
        else:
            parallel.append([frame])
    ordered = [[stack[index] for index in np.argsort(depths(stack), kind="stable")] for stack in parallel]
    return [part for stack in ordered for part in _split(stack, list(stack[0].variant))]


def _split(stack: Stack, variants: list[str]) -> list[tuple[str, Stack]]:
    """Phases and echoes share a series. So do the passes of one volume, which continue or fill each other."""
    gaps = np.diff(depths(stack))
    if len(stack) < 2 or (gaps.min() >= SAME_PLACE_MM and gaps.max() < 1.2 * gaps.min()):
        return [("", stack)]
    for index, variant in enumerate(variants):
        parts: dict[str, Stack] = defaultdict(list)
        for frame in stack:
            parts[frame.variant.get(variant, "")].append(frame)
        if _overlap(list(parts.values())):
            return [
                (f"{variant} {value}, {words}".removesuffix(", "), part)
                for value in sorted(parts, key=lambda value: (len(value), value))
                for words, part in _split(parts[value], variants[index + 1 :])
            ]
    return [("", stack)]


def _overlap(parts: list[Stack]) -> bool:
    spans = sorted(tuple(depths(part)[[0, -1]]) for part in parts)
    return any(start < end + SAME_PLACE_MM for (_, end), (start, _) in pairwise(spans))

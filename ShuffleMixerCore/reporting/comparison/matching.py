"""Matching the lesions of two registered scans. All masks lie in one patient space."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ShuffleMixerCore.imaging.masks import Mask, union
from ShuffleMixerCore.reporting.comparison.field_of_view import points_of, values_at

_MIN_OVERLAP = 0.1  # of either lesion; less is a neighbor that registration has moved a little
_MAX_GAP_MM = 2.0  # between the voxels of a small lesion at two dates, which may miss each other

Link = tuple[int, int]  # the indices of a prior and a current lesion


@dataclass(frozen=True, eq=False)
class Group:
    """The lesions of both dates that belong together, the largest first. One side may be empty."""

    prior: tuple[Mask, ...]
    current: tuple[Mask, ...]


def match_lesions(prior: Sequence[Mask], current: Sequence[Mask]) -> list[Group]:
    """Lesions that overlap belong together, also through a third, as when two merge or one splits.

    Of the others, near ones are paired one to one. So a new lesion beside a known one stays new.
    Each date's lesions lie on one grid.
    """
    if not (prior and current):
        return [*(Group((each,), ()) for each in prior), *(Group((), (each,)) for each in current)]
    before, after = ([points_of(each) for each in side] for side in (prior, current))
    links = {*_overlaps(before, current), *(link[::-1] for link in _overlaps(after, prior))}
    alone = [
        {index: points for index, points in enumerate(side) if index not in linked}
        for side, linked in (
            (before, {first for first, _ in links}),
            (after, {second for _, second in links}),
        )
    ]
    links.update(_neighbors(alone[0], alone[1], (prior[0].affine, current[0].affine)))

    size = len(prior) + len(current)
    rows, columns = np.array(sorted(links), int).reshape(-1, 2).T
    graph = sparse.coo_matrix((np.ones(len(links)), (rows, columns + len(prior))), (size, size))
    count, numbers = sparse.csgraph.connected_components(graph, directed=False)
    members: list[tuple[list[Mask], list[Mask]]] = [([], []) for _ in range(count)]
    for index, (lesion, number) in enumerate(zip((*prior, *current), numbers, strict=True)):
        members[number][index >= len(prior)].append(lesion)
    return [Group(tuple(first), tuple(second)) for first, second in members]


def _overlaps(lesions: Sequence[np.ndarray], others: Sequence[Mask]) -> Iterator[Link]:
    """`lesions` are points. Yields the index of each with those of the `others` that hold enough of them."""
    whole = union(others)
    numbers = np.zeros(whole.voxels.shape, np.min_scalar_type(len(others)))
    for number, other in enumerate(others, 1):
        start = np.linalg.solve(whole.affine, other.affine[:, 3])[:3].round().astype(int)
        numbers[tuple(map(slice, start, start + other.voxels.shape))][other.voxels] = number
    for index, points in enumerate(lesions):
        found, on_grid = values_at(numbers, whole.affine, points)
        counts = np.bincount(found[on_grid], minlength=1)[1:]
        yield from ((index, int(other)) for other in np.flatnonzero(counts >= _MIN_OVERLAP * len(points)))


def _neighbors(
    before: dict[int, np.ndarray], after: dict[int, np.ndarray], grids: tuple[np.ndarray, np.ndarray]
) -> Iterator[Link]:
    """The nearest pairs first."""
    if not (before and after):
        return
    points = np.concatenate(list(after.values()))
    owners = np.repeat(list(after), [len(each) for each in after.values()])
    tree, gaps = KDTree(points), {}
    for index, own in before.items():
        nearest = tree.query(own)[1]
        between = _gaps_mm(points[nearest] - own, grids)
        for other in np.unique(owners[nearest][between <= _MAX_GAP_MM]):
            gaps[index, int(other)] = between[owners[nearest] == other].min()
    taken: tuple[set[int], set[int]] = (set(), set())
    for first, second in sorted(gaps, key=gaps.__getitem__):
        if first not in taken[0] and second not in taken[1]:
            taken[0].add(first)
            taken[1].add(second)
            yield first, second


def _gaps_mm(offsets: np.ndarray, grids: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """What is left of the offsets (N, 3) between voxels' centers without half a voxel of each grid."""
    for affine in grids:
        steps = np.linalg.solve(affine[:3, :3], offsets.T).T
        offsets = (steps - steps.clip(-0.5, 0.5)) @ affine[:3, :3].T
    return np.linalg.norm(offsets, axis=1)

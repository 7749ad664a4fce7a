"""The pipeline's calls to the checks: before the stages, before the network, and after it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.preprocessing.background import with_expected_backgrounds
from ShuffleMixerCore.preprocessing.steps import Masked, Registered, StagedScan
from ShuffleMixerCore.runtime.errors import UnsuitableError
from ShuffleMixerCore.segmentation.checks.body import Body, find_body
from ShuffleMixerCore.segmentation.checks.crops import cut_by_crops
from ShuffleMixerCore.segmentation.checks.findings import CONSEQUENCES, Finding, Kind, causes_first
from ShuffleMixerCore.segmentation.checks.head_ct import head_ct_refusals
from ShuffleMixerCore.segmentation.checks.orientation_search import (
    QuickSegmenter,
    better_orientation,
    can_try_orientations,
)
from ShuffleMixerCore.segmentation.checks.orientations import orientation_message
from ShuffleMixerCore.segmentation.checks.refusals import (
    length_refusals,
    refusals,
    repeated_channels,
)
from ShuffleMixerCore.segmentation.checks.registration_warnings import registration_warnings
from ShuffleMixerCore.segmentation.checks.result_warnings import (
    count_plausible,
    doubtful_structures,
    result_warnings,
)
from ShuffleMixerCore.segmentation.checks.scan_warnings import scan_warnings
from ShuffleMixerCore.segmentation.checks.sequences import on_one_grid, without_blanks
from ShuffleMixerCore.segmentation.checks.structures import MeasuredStructure

_NO_SEARCH_AFTER = {
    Kind.FORCED,
    Kind.TILTED,
    Kind.VALUES_OFF,
    Kind.PARTIAL,
    Kind.MISALIGNED,
    Kind.ORIENTATION,
}


@dataclass(frozen=True)
class CheckedScan:
    """`warnings` are reported before inference.

    `deferred` ones wait, since a wrong orientation may explain them.
    """

    staged: StagedScan
    volumes: Mapping[str, Volume]
    body: Body
    warnings: list[Finding]
    deferred: list[Finding]


def refuse_repeats(volumes: Mapping[str, Volume]) -> None:
    """One volume for two channels shows before any stage has run."""
    if repeats := repeated_channels(without_blanks(volumes)):
        raise UnsuitableError(repeats[0])


def check_scan(scan: StagedScan, card: ModelCard, force: bool) -> CheckedScan:
    """Raises UnsuitableError for a refusal, unless `force` is set.

    The channels are judged as registration placed them. A model that expects masked scans and masks them
    itself has them judged after that. Otherwise a card's expectations describe scans as they are given.
    """
    given = without_blanks(scan.before)
    registrations = [step for step in scan.steps if isinstance(step, Registered)]
    for registration in registrations:  # the voxels stay as they were given
        given = registration.moved(given)
    prepared = with_expected_backgrounds(given, card)
    samples = on_one_grid(prepared)
    refused = [*refusals(given, samples, card), *length_refusals(next(iter(scan.after.values())), card)]
    refused = refused or head_ct_refusals(next(iter(prepared.values())), card)
    if refused and not force:
        raise UnsuitableError(refused[0])
    found = [Finding(Kind.FORCED, message) for message in refused]
    if registrations:
        found += registration_warnings(prepared, registrations[-1], card)
    was_standardized = next(iter(prepared.values())) is not next(iter(given.values()))
    if card.expects.masked and (masked := scan.after_last(Masked)):
        prepared = {name: masked[name] for name in given}
        samples, was_standardized = on_one_grid(prepared), False
    body = find_body(next(iter(prepared.values())))
    found += scan_warnings(prepared, samples, body, card)
    if was_standardized:
        # A card that release 1 derived from standardized scans has the grid's cross section, not the body's.
        found = [each for each in found if each.kind is not Kind.BODY_SIZE]
    found = causes_first(found)
    deferred_kinds = CONSEQUENCES[Kind.ORIENTATION] if can_try_orientations(card) else set()
    return CheckedScan(
        scan,
        prepared,
        body,
        warnings=[each for each in found if each.kind not in deferred_kinds],
        deferred=[each for each in found if each.kind in deferred_kinds],
    )


def check_result(
    scan: CheckedScan,
    labels: Volume,
    structures: Mapping[int, MeasuredStructure],
    kept: Collection[int] | None,
    card: ModelCard,
    run: QuickSegmenter,
    confidence: Mapping[str, float],
    used: Collection[int] | None = None,
) -> list[Finding]:
    """The warnings that have not been reported yet. `labels` and `structures` are of the whole scan.

    For a region, `kept` has the values in it. `run` segments other volumes, and is called only for a result
    that is implausible. For a stage's model, `used` has the values of the stage's labels.
    """
    name = next(iter(scan.volumes.values())).name
    found = [*scan.warnings, *scan.deferred, *result_warnings(structures, kept, scan.body, card, name, used)]
    found += [*cut_by_crops(scan.staged, labels, card), *doubtful_structures(confidence, card)]
    if can_try_orientations(card) and not any(each.kind in _NO_SEARCH_AFTER for each in found):
        plausible = count_plausible(structures, scan.body, card)
        if orientation := better_orientation(scan.volumes, labels, plausible, card, run):
            found.append(Finding(Kind.ORIENTATION, orientation_message(name, orientation, knows_sides=True)))
    return [each for each in causes_first(found) if each not in scan.warnings]

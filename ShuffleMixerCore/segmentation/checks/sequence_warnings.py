"""What is wrong between the sequences of one case."""

from collections.abc import Iterator, Mapping

from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.models.stages import Register
from ShuffleMixerCore.segmentation.checks.alignment import misaligned
from ShuffleMixerCore.segmentation.checks.coverage import Coverage
from ShuffleMixerCore.segmentation.checks.enhancement import MIN_ENHANCEMENT, enhancement
from ShuffleMixerCore.segmentation.checks.findings import Finding, Kind
from ShuffleMixerCore.segmentation.checks.sequences import Contrast, without_rim

_MIN_T1_CORRELATION = 0.5


def sequence_warnings(
    samples: Mapping[str, Volume], coverage: Mapping[str, Coverage], card: ModelCard
) -> Iterator[Finding]:
    """`samples` come from `on_one_grid`, and `coverage` from `partial_coverage`."""
    if not samples:
        return
    # Where a sequence is blank, its edges fit at no shift.
    share_edges = card.modality == "MR" and not any(each.is_smaller for each in coverage.values())
    # After the stage `register`, `registration_warnings` judges the alignment.
    registers = any(isinstance(stage, Register) for stage in card.preprocessing)
    unaligned = [] if registers else misaligned(list(samples.values()), share_edges)
    for name, covered in coverage.items():
        if covered.is_smaller or not unaligned:
            yield Finding(
                Kind.PARTIAL,
                f"{samples[name].name} covers only a part of {samples[covered.of].name}, "
                f"{covered.share:.0%}, and is blank elsewhere. Do not trust the mask there; "
                "give the whole sequence.",
            )
    if unaligned:
        yield Finding(
            Kind.MISALIGNED,
            f"The anatomy in {', '.join(each.name for each in unaligned)} seems not to be aligned with "
            f"{next(iter(samples.values())).name}. Check that all are of one examination, and register them "
            "to each other.",
        )
    intact = {name: each for name, each in samples.items() if each not in unaligned and name not in coverage}
    plain = list(_without_contrast_agent(intact))
    yield from plain
    yield from _exchanged(samples, card, lacks_agent=bool(plain))


def _exchanged(samples: Mapping[str, Volume], card: ModelCard, lacks_agent: bool) -> Iterator[Finding]:
    absent = [channel.name for channel in card.channels if channel.name not in samples]
    contrast = Contrast(samples)
    if roles := contrast.likelier_roles(card.expects.contrasts, absent):
        # A brain mask's margin may hold marrow fat, whose bright voxels make a plain T1 look enhanced.
        inner = Contrast(without_rim(samples)) if card.expects.masked else contrast
        if inner.measures() and not inner.likelier_roles(card.expects.contrasts, absent):
            return
        # If both T1 scans lack contrast agent, no order fits, so the best one means nothing.
        both_are_t1 = contrast.measures().get("t1 with t1ce", 0) >= _MIN_T1_CORRELATION
        if lacks_agent and both_are_t1 and roles.get("t1") != "t1ce":
            return
        looks = "; ".join(
            f"{samples[given].name} is given as {given} but looks like {role}"
            for given, role in roles.items()
        )
        yield Finding(Kind.EXCHANGED, f"The sequences seem to be exchanged: {looks}. Check which is which.")


def _without_contrast_agent(samples: Mapping[str, Volume]) -> Iterator[Finding]:
    if "t1" not in samples or "t1ce" not in samples:
        return
    plain, enhanced = samples["t1"], samples["t1ce"]
    measured = enhancement(plain, enhanced)
    if measured is not None and measured < MIN_ENHANCEMENT:
        yield Finding(
            Kind.NO_CONTRAST,
            f"{enhanced.name} is given as t1ce but shows no contrast agent, compared with {plain.name}. "
            "Whatever enhances will be missed; give the T1 that was taken after the injection.",
        )

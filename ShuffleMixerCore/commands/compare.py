"""`compare`: two dates of one patient, files to folder."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.commands.terminal import terminal_progress
from ShuffleMixerCore.files.inputs import Hints, bind_inputs
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.models.card import RESEARCH_ONLY, ModelCard, read_card
from ShuffleMixerCore.models.library import CATALOG, find_model
from ShuffleMixerCore.models.noise import Noise, read_noise
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.reporting.case import scan_at
from ShuffleMixerCore.reporting.comparison import wording
from ShuffleMixerCore.reporting.comparison.case import Exam, check_exams
from ShuffleMixerCore.reporting.comparison.changes import DATES, Changes
from ShuffleMixerCore.reporting.comparison.comparing import compare
from ShuffleMixerCore.reporting.comparison.files import checked_outputs, write_comparison
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import plain_path
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.one_case import Segmenter


def run(options: Namespace) -> None:
    folder = find_model(options.model) if options.model else None
    if card := read_card(folder) if folder else None:
        card.require("segmentation")
    with terminal_progress() as progress:
        exams = [_exam(options, date, card, progress.part(0, 0, "Finding the scans")) for date in DATES]
        outputs = checked_outputs(options.output, [file for exam in exams for file in exam.files()])
        interval, warnings = check_exams(exams[0], exams[1], options.same_patient)
        segmenter = None
        if folder and not all(exam.labels for exam in exams):
            segmenter = Segmenter(load_model(folder), choose_device(options.device), force=options.force)
        prior, current = (
            exam.measured(
                card, segmenter, options.patient, progress.part(start, start + 0.3, f"The {date} scan")
            )
            for exam, date, start in zip(exams, DATES, (0, 0.3), strict=True)
        )
        noise = _noise(prior.segments, current.segments, folder)
        comparison = compare(
            prior, current, progress.part(0.6, 0.9), noise=noise, interval_days=interval, warnings=warnings
        )
        for warning in comparison.changes.warnings:
            progress.warn(warning)
        progress.part(0.9, 1, "Writing").update(0)
        write_comparison(comparison, outputs)
    _print(comparison.changes)
    print(f"Wrote {', '.join(map(str, outputs))}. {RESEARCH_ONLY}")


def _exam(options: Namespace, date: str, card: ModelCard | None, progress: Progress) -> Exam:
    inputs, labels, series = (getattr(options, date + ending) for ending in ("", "_labels", "_series"))
    if labels is None and card is None:
        raise InputError(
            f"The {date} scan has no labels. Give --{date}-labels FILE, or --model to segment it."
        )
    warnings: list[str] = []
    progress = replace(progress, warn=warnings.append)
    is_one_scan = len(inputs) == 1 and len(series) <= 1
    if card and (
        labels is None or (len(card.channels) > 1 and not Path(inputs[0]).is_file()) or not is_one_scan
    ):
        sources = bind_inputs(inputs, card, Hints(tuple(series)), progress)
    elif is_one_scan:
        sources = {"scan": scan_at(plain_path(inputs[0]), next(iter(series), None), progress)}
    else:
        raise InputError(f"--{date} takes one scan with its labels, and several were named. Give one.")
    return Exam(sources, labels, tuple(warnings), dict(options.name))


def _noise(prior: SegmentSet, current: SegmentSet, folder: Path | None) -> Noise | None:
    """Without the `folder` of `--model`, a card is the catalog's."""
    noise = read_noise(folder or CATALOG / prior.card.name) if prior.card else None
    return noise if noise and noise.model_sha256 == prior.model_sha256 == current.model_sha256 else None


def _print(changes: Changes) -> None:
    rows: list[tuple[str, ...]] = [wording.TITLES]
    rows += [("  " * row.is_detail + row.cells[0], *row.cells[1:]) for row in wording.table_rows(changes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join((name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), notes)).rstrip()
        for name, *figures, notes in rows
    ]
    if changes.interval_days is not None:
        lines.append(wording.interval_text(changes.interval_days))
    lines += [f"{heading}: {text}" for heading, text in wording.findings(changes)]
    for line in (*lines, changes.noise):
        print("".join(filter(str.isprintable, line)))

"""`batch`: every case in a folder, with the model loaded once."""

import hashlib
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path

from ShuffleMixerCore.commands.batch_ledger import Ledger, Outcome, is_result
from ShuffleMixerCore.commands.one_case import RESULT_ENDINGS, Outputs, Segmenter
from ShuffleMixerCore.commands.terminal import terminal_progress
from ShuffleMixerCore.models.card import CARD_FILE, RESEARCH_ONLY, ModelCard
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import WEIGHTS_FILE, load_model
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.errors import CancelledError, InputError, RunError
from ShuffleMixerCore.runtime.files import check_writable
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.cases import BatchCase, find_cases
from ShuffleMixerCore.segmentation.inputs import NO_HINTS, Hints
from ShuffleMixerCore.segmentation.tiling import Quality


@dataclass(frozen=True)
class BatchSummary:
    """Numbers of cases. `skipped` were finished by an earlier batch, and count among the `warned` too."""

    done: int
    skipped: int
    failed: int
    warned: int
    table: Path


def run(options: Namespace) -> None:
    with terminal_progress() as progress:
        summary = run_batch(
            options.folder,
            find_model(options.model),
            options.output,
            options.device,
            progress,
            options.quality,
            options.force,
            f".{options.format}",
            Hints(tuple(options.series), options.channels),
        )
    print(
        f"{summary.done} done, {summary.skipped} skipped as done before, {summary.failed} failed; "
        f"{summary.warned} with warnings.\nWrote {summary.table}. {RESEARCH_ONLY}"
    )
    if summary.failed:
        raise InputError(
            f"{summary.failed} of the cases in {options.folder} failed, and {summary.table} says why. "
            "Correct them and run the same command again."
        )


def run_batch(
    folder: Path,
    model_folder: Path,
    output: Path,
    device: str,
    progress: Progress,
    quality: Quality = "standard",
    force: bool = False,
    ending: str = ".nii.gz",
    hints: Hints = NO_HINTS,
) -> BatchSummary:
    """A case that fails is a warning and a row of the table, which is up to date after every case."""
    if ending not in RESULT_ENDINGS:
        raise InputError(f"There is no format {ending}. Choose one of: {', '.join(RESULT_ENDINGS)}.")
    model = load_model(model_folder)
    model.card.require("segmentation")
    segmenter = Segmenter(model, choose_device(device), quality, force)
    ledger = Ledger(output, ending, ascii((_model_digest(model_folder), quality, hints)))
    check_writable(ledger.table)
    cases = _cases(folder, output, model.card, hints, progress.part(0, 0, "Finding the cases"))
    ledger.check_replaceable(cases)
    outcomes = [Outcome("skipped", report) if report else Outcome() for report in map(ledger.finished, cases)]
    waiting = [index for index, outcome in enumerate(outcomes) if outcome.report is None]
    ledger.write_table(cases, outcomes, model.card)
    for count, index in enumerate(waiting):
        stage = f"Case {count + 1} of {len(waiting)}"
        part = progress.part(count / len(waiting), (count + 1) / len(waiting), stage)
        outcomes[index] = _attempt(cases[index], segmenter, ledger, part)
        ledger.write_table(cases, outcomes, model.card)
    statuses = [outcome.status for outcome in outcomes]
    warned = sum(bool(outcome.report and outcome.report.warnings) for outcome in outcomes)
    return BatchSummary(
        statuses.count("done"), statuses.count("skipped"), statuses.count("failed"), warned, ledger.table
    )


def _model_digest(folder: Path) -> str:
    content = b"".join((folder / name).read_bytes() for name in (CARD_FILE, WEIGHTS_FILE))
    return hashlib.sha256(content).hexdigest()


def _cases(folder: Path, output: Path, card: ModelCard, hints: Hints, progress: Progress) -> list[BatchCase]:
    hints.series_by_channel(card)  # a mistake in them would fail every case
    results = output.resolve()

    def is_output(path: Path) -> bool:
        empty = path.is_dir() and path.resolve() == results and not any(path.iterdir())
        return empty or (is_result(path) and not is_result(folder))

    cases = find_cases(folder, card, hints, is_output, progress)
    if not cases:
        raise InputError(
            f"Found no cases in {folder}. Give a folder that holds a volume file or a subfolder for each."
        )
    paths = {path.resolve() for case in cases for path in case.paths}
    if results == folder.resolve() or paths & {results, *results.parents}:
        raise InputError(f"{output} would mix the results with the scans. Give them a folder of their own.")
    return cases


def _attempt(case: BatchCase, segmenter: Segmenter, ledger: Ledger, shown: Progress) -> Outcome:
    progress, warnings = replace(
        shown,
        on_update=lambda fraction, _: shown.on_update(fraction, shown.stage),
        warn=lambda message: shown.warn(f"{case.name}: {message}"),
    ).recording()
    outputs = Outputs(ledger.labels_file(case))
    try:
        progress.update(0)
        outputs.check()
        stamp = ledger.stamp(case)
        report = segmenter.run(case.bind(progress.part(0, 0)), outputs, progress, warnings)
        ledger.keep(case, report, stamp)
        return Outcome("done", report)
    except CancelledError:
        raise
    except (InputError, RunError) as error:
        cause = str(error)
    except MemoryError:
        cause = "The computer ran out of memory. Close other programs, or crop the scan."
    except Exception as error:  # whatever one case does, the others go on
        cause = f"An unexpected {type(error).__name__} ended it. Run segment on this case for the details."
    if any(file.name == outputs.labels.name for file in ledger.folder.iterdir()):
        cause += f" {outputs.labels.name} is left from an earlier run."
    shown.warn(f"{case.name} failed: {cause}")
    return Outcome("failed", error=cause)

"""`measure`: the figures of any segmentation, as files to read or send. It needs no torch."""

from argparse import Namespace

from ShuffleMixerCore.commands.terminal import terminal_progress
from ShuffleMixerCore.models.card import RESEARCH_ONLY, read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.volumetry import CONFIDENCE_MEANING, NOT_ASSESSED, confidence_text
from ShuffleMixerCore.reporting import wording
from ShuffleMixerCore.reporting.case import measure_case, scan_at
from ShuffleMixerCore.reporting.measurements import Measurements


def run(options: Namespace) -> None:
    card = read_card(find_model(options.model)) if options.model else None
    with terminal_progress() as shown:
        progress, warnings = shown.recording()
        scan = scan_at(options.scan, options.series, progress.part(0, 0, "Finding the scan"))
        report = measure_case(
            scan,
            options.labels,
            options.output,
            progress,
            warnings,
            card,
            options.lesion,
            options.patient,
            dict(options.name),
        )
    card = report.segments.card
    _print(report.measurements, card.expects.min_confidence if card else 0)
    print(
        f"Wrote {', '.join(map(str, options.output))}. {RESEARCH_ONLY}" if options.output else RESEARCH_ONLY
    )


def _print(measurements: Measurements, min_confidence: float) -> None:
    rows = [["", "mL", "diameters, mm", measurements.intensity_unit or "intensity", ""]]
    for each in measurements.structures:
        *cells, notes = wording.structure_cells(each, measurements.structures)
        if each.confidence is not None:
            notes = f"confidence {confidence_text(each.confidence, min_confidence)}  {notes}"
        rows.append([*cells, notes])
        rows += [
            [f"  {name}", *cells] for name, *cells in wording.lesion_cells(each, measurements.structures)
        ]
    rows += [[name, NOT_ASSESSED, "", "", ""] for name in measurements.not_assessed]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures, notes in rows:
        aligned = (text.rjust(width) for text, width in zip(figures, widths[1:-1], strict=True))
        print("  ".join(("".join(filter(str.isprintable, name)).ljust(widths[0]), *aligned, notes)).rstrip())
    if any(each.confidence is not None for each in measurements.structures):
        print(CONFIDENCE_MEANING)

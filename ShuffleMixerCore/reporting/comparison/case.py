"""From the files of two dates to a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from ShuffleMixerCore.files.segment_files import read_segments
from ShuffleMixerCore.files.source import Source, read_sources
from ShuffleMixerCore.models.card import ModelCard
from ShuffleMixerCore.reporting.case import input_files
from ShuffleMixerCore.reporting.comparison.identity import Identity, check_same_patient, interval_days
from ShuffleMixerCore.reporting.measuring import measure
from ShuffleMixerCore.reporting.report import Report, patient_details
from ShuffleMixerCore.runtime.privacy import without_names
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.label_file import as_segments
from ShuffleMixerCore.segmentation.one_case import Segmenter


@dataclass(frozen=True)
class Exam:
    """One date's scans by channel, with its `labels` unless a model is to make them.

    `warnings` are those of finding the scans. `names` are for the values of a label map.
    """

    sources: Mapping[str, Source]
    labels: Path | None
    warnings: tuple[str, ...] = ()
    names: Mapping[int, str] = field(default_factory=dict)

    @property
    def first(self) -> Source:
        return next(iter(self.sources.values()))

    def files(self) -> list[Path]:
        return [
            file for each in self.sources.values() for file in input_files(each, self.labels or each.path)
        ]

    def identities(self) -> list[Identity]:
        return [Identity.of_file(each.series.files[0]) for each in self.sources.values() if each.series]

    def measured(
        self, card: ModelCard | None, segmenter: Segmenter | None, with_patient: bool, progress: Progress
    ) -> Report:
        """The warnings go into the report, and not to `progress`."""
        warnings = list(self.warnings)
        progress, series = replace(progress, warn=warnings.append), self.first.series
        volumes = read_sources(self.sources, progress.part(0, 0.2))
        scan = next(iter(volumes.values()))
        if self.labels:
            segments = read_segments(self.labels, scan, card, progress.part(0.2, 0.9), series)
            segments = segments.with_names(self.names)
        else:
            assert segmenter
            result = segmenter.segment(self.sources, progress.part(0.2, 0.9), read=lambda _: volumes)
            segments = replace(as_segments(result, segmenter.model.card), name=f"the result for {scan.name}")
        measurements = measure(
            scan, segments, series.header.modality if series else None, progress.part(0.9, 1)
        )
        names = {
            text: "<file>" for file in self.files() for text in (str(file), file.name) if not text.isdigit()
        }
        for channel, source in self.sources.items():
            stand_in = f"<{channel}>" if len(self.sources) > 1 else "<scan>"
            names |= dict.fromkeys((str(source.path), volumes[channel].name), stand_in)
        patient = patient_details(scan, series) if with_patient else {}
        return Report(scan, segments, measurements, series, patient, tuple(without_names(warnings, names)))


def check_exams(prior: Exam, current: Exam, same_patient: bool) -> tuple[float | None, Sequence[str]]:
    """The days between the two, and warnings. Refuses different patients, before any voxel is read."""
    names = (str(prior.first.path), str(current.first.path))
    pairs = list(product(prior.identities(), current.identities()))
    warnings = [
        warning
        for before, after in pairs
        for warning in check_same_patient(before, after, names, same_patient, "add --same-patient")
    ]
    if not (prior.labels or current.labels) and prior.sources.keys() != current.sources.keys():
        warnings.append(
            f"The model had {', '.join(prior.sources)} for the prior scan and "
            f"{', '.join(current.sources)} for the current one. That alone changes volumes."
        )
    return interval_days(*pairs[0]) if pairs else None, list(dict.fromkeys(warnings))

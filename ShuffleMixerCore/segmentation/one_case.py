"""One case from its files to its result's files, for the commands and the Python interface alike."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from ShuffleMixerCore import __version__
from ShuffleMixerCore.files.channel_files import descriptions_of
from ShuffleMixerCore.files.dicom.finding import has_slices
from ShuffleMixerCore.files.source import Source, read_sources
from ShuffleMixerCore.files.writing import OUTPUT_ENDINGS, check_output, write_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.inference.quality import Quality
from ShuffleMixerCore.models.card import CARD_FILE, RESEARCH_ONLY, ModelCard
from ShuffleMixerCore.models.source import SOURCE_FILE
from ShuffleMixerCore.models.volumetry import Total
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import same_file, unused_path
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.checks import UnsuitableError
from ShuffleMixerCore.segmentation.label_file import try_label_file, write_label_file
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.pipeline import Segmentation, segment
from ShuffleMixerCore.segmentation.stage_results import check_stage_folder, write_stage_results

RESULT_ENDINGS = (*OUTPUT_ENDINGS, ".dcm")
_MODEL_FILES = (CARD_FILE, "run.json", "metrics.json", SOURCE_FILE)  # those that an output could be named as
_MODALITIES = ("CT", "MR", "PT", "NM", "US")  # converters write others, such as OT, whatever the scan was


@dataclass(frozen=True)
class Outputs:
    """With a `draft`, the labels go there, and the caller moves them to `labels`. `stages` is a folder."""

    labels: Path
    uncertainty: Path | None = None
    report: Path | None = None
    draft: Path | None = None
    stages: Path | None = None

    def paths(self) -> list[Path]:
        return [path for path in (self.labels, self.uncertainty, self.report) if path]

    def check(self) -> None:
        """Fail before any long work."""
        check_output(self.labels, RESULT_ENDINGS)
        if self.uncertainty:
            check_output(self.uncertainty)
        if self.report:
            check_output(self.report, (".json",))
        if self.stages:
            check_stage_folder(self.stages)
            for path in self.paths():
                if any(same_file(self.stages, each) for each in (path, *path.resolve().parents)):
                    raise InputError(f"{path} lies in {self.stages}. Give the stages a folder of their own.")
        for first, second in combinations(self.paths(), 2):
            if same_file(first, second):
                raise InputError(f"{first} is named for two outputs. Give each its own file.")
        for path in self.paths():
            real = Path(os.path.realpath(path))
            if real.name.casefold() in _MODEL_FILES and real.exists() and real.with_name(CARD_FILE).exists():
                raise InputError(f"{path} is part of a model, which would be lost. Choose another name.")

    def check_against(self, sources: Mapping[str, Source]) -> None:
        for path in filter(Path.exists, [*self.paths(), *(self.stages.glob("*") if self.stages else ())]):
            if any(same_file(path, file) for source in sources.values() for file in _files_behind(source)):
                raise InputError(f"{path} is also an input, which would be lost. Choose another name for it.")
            if path.suffix == ".dcm" and has_slices(path):
                raise InputError(f"{path} is part of a scan, which would be lost. Choose another name.")
        first = next(iter(sources.values()))
        if self.labels.suffix == ".dcm" and first.series is None:
            raise InputError(
                f"{first.path} is not DICOM, and a DICOM SEG must refer to its source series. "
                "Give the DICOM folder, or choose an output that ends in .nii.gz or .seg.nrrd."
            )


def _files_behind(source: Source) -> list[Path]:
    return [source.path, *source.files(), *descriptions_of(source.path)]


@dataclass(frozen=True)
class LabelVolume:
    value: int
    name: str
    volume_ml: float


@dataclass(frozen=True, kw_only=True)
class Report:
    """What `--report` writes. A batch keeps one per case, with a `stamp` of all that it was made from."""

    format_version: int = 1
    use: str = RESEARCH_ONLY
    shufflemixer: str = __version__
    model: str
    quality: str
    device: str
    inputs: dict[str, str]
    output: str
    labels: tuple[LabelVolume, ...]
    totals: tuple[Total, ...] = ()
    not_assessed: tuple[str, ...] = ()
    warnings: tuple[str, ...]
    least_certain_ras_mm: tuple[float, float, float] | None = None
    stamp: str | None = None


@dataclass(frozen=True)
class Segmenter:
    model: Model
    device: Device
    quality: Quality = "standard"
    force: bool = False

    def run(
        self, sources: Mapping[str, Source], outputs: Outputs, progress: Progress, warnings: Sequence[str]
    ) -> Report:
        """Writes all but the report. `warnings` is the list in which `progress` records them."""
        outputs.check_against(sources)
        card = self.model.card
        try_label_file(outputs.labels, card, sources, progress)
        result = self.segment(
            sources, progress.part(0, 0.97), bool(outputs.uncertainty), bool(outputs.stages)
        )
        progress.part(0.97, 1, "Writing").update(0)
        _write_labels(result, card, sources, outputs, warnings)
        if outputs.uncertainty and result.uncertainty:
            write_volume(result.uncertainty, outputs.uncertainty)
        if outputs.stages and result.stages:
            write_stage_results(result.stages, card, outputs.stages)
        return Report(
            model=card.name,
            quality=self.quality,
            device=result.device.describe(),
            inputs={channel: source.describe() for channel, source in sources.items()},
            output=str(outputs.labels),
            labels=tuple(
                LabelVolume(label.value, label.name, round(result.volumes_ml[label.value], 6))
                for label in card.labels
            ),
            totals=tuple(map(_rounded, result.totals)),
            not_assessed=result.not_assessed,
            warnings=tuple(warnings),
            least_certain_ras_mm=result.least_certain,
        )

    def segment(
        self,
        inputs: Mapping[str, Source | Volume],
        progress: Progress,
        uncertainty: bool = False,
        stage_results: bool = False,
    ) -> Segmentation:
        """Reads the inputs that are not volumes yet, and writes nothing."""
        sources = sources_among(inputs)
        for series in filter(None, (source.series for source in sources.values())):
            self.check_modality(series.name, series.header.modality, progress)
        volumes = {channel: each for channel, each in inputs.items() if isinstance(each, Volume)}
        if sources:
            volumes |= read_sources(sources, progress.part(0, 0.08, "Reading the scan"))
        options = SegmentOptions(
            quality=self.quality, force=self.force, uncertainty=uncertainty, stage_results=stage_results
        )
        return segment(volumes, self.model, self.device, progress.part(0.08, 1), options)

    def check_modality(self, name: str, modality: str, progress: Progress) -> None:
        """`modality` is from a DICOM header. Values alone can mislead: an MR phase map has a CT's range."""
        card = self.model.card
        if card.modality in ("CT", "MR") and modality in _MODALITIES and modality != card.modality:
            refusal = (
                f"{name} is {modality} by its DICOM header, and the model {card.name} needs "
                f"{card.modality}. Choose another series or model."
            )
            if not self.force:
                raise UnsuitableError(refusal)
            progress.warn(refusal)


def _rounded(total: Total) -> Total:
    asymmetry = total.asymmetry_percent and round(total.asymmetry_percent, 4)
    return replace(total, volume_ml=round(total.volume_ml, 6), asymmetry_percent=asymmetry)


def sources_among(inputs: Mapping[str, Source | Volume]) -> dict[str, Source]:
    return {channel: each for channel, each in inputs.items() if isinstance(each, Source)}


def _write_labels(
    result: Segmentation,
    card: ModelCard,
    sources: Mapping[str, Source],
    outputs: Outputs,
    warnings: Sequence[str],
) -> None:
    path = outputs.draft or outputs.labels
    try:
        write_label_file(path, result, card, sources, warnings)
    except Exception as error:  # whatever stopped a DICOM SEG, the mask must not be lost
        if path.suffix != ".dcm":
            raise
        kept = unused_path(outputs.labels.with_name(f"{outputs.labels.stem}-mask.seg.nrrd"), ".seg.nrrd")
        write_label_file(kept, result, card, sources, warnings)
        cause = (
            error if isinstance(error, InputError) else f"The DICOM SEG failed with {type(error).__name__}."
        )
        raise InputError(f"{cause} The mask is kept in {kept}.") from error

"""One case from its files to its result's files, for the commands and the Python interface alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ShuffleMixerCore import __version__
from ShuffleMixerCore.files.read_ahead import Reader
from ShuffleMixerCore.files.source import Source, read_sources
from ShuffleMixerCore.files.writing import write_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.inference.quality import Quality
from ShuffleMixerCore.models.card import RESEARCH_ONLY, ModelCard
from ShuffleMixerCore.models.volumetry import Total
from ShuffleMixerCore.models.weights import Model
from ShuffleMixerCore.runtime.device import Device
from ShuffleMixerCore.runtime.errors import InputError, UnsuitableError
from ShuffleMixerCore.runtime.files import unused_path
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.segmentation.label_file import try_label_file, write_label_file
from ShuffleMixerCore.segmentation.options import SegmentOptions
from ShuffleMixerCore.segmentation.outputs import Outputs
from ShuffleMixerCore.segmentation.pipeline import Segmentation, segment
from ShuffleMixerCore.segmentation.stage_results import write_stage_results

_MODALITIES = ("CT", "MR", "PT", "NM", "US")  # converters write others, such as OT, whatever the scan was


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
    confidence: dict[str, float] = field(default_factory=dict)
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
        self,
        sources: Mapping[str, Source],
        outputs: Outputs,
        progress: Progress,
        warnings: Sequence[str],
        read: Reader | None = None,
    ) -> Report:
        """Writes all but the report. `warnings` is the list in which `progress` records them."""
        outputs.check_against(sources)
        card = self.model.card
        try_label_file(outputs.labels, card, sources, progress)
        result = self.segment(
            sources, progress.part(0, 0.97), bool(outputs.uncertainty), bool(outputs.stages), read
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
            confidence=result.confidence,
            warnings=tuple(warnings),
            least_certain_ras_mm=result.least_certain,
        )

    def segment(
        self,
        inputs: Mapping[str, Source | Volume],
        progress: Progress,
        uncertainty: bool = False,
        stage_results: bool = False,
        read: Reader | None = None,
    ) -> Segmentation:
        """Reads the inputs that are not volumes yet, unless `read` gives them, and writes nothing."""
        sources = sources_among(inputs)
        for series in filter(None, (source.series for source in sources.values())):
            self.check_modality(series.name, series.header.modality, progress)
        volumes = {channel: each for channel, each in inputs.items() if isinstance(each, Volume)}
        if sources:
            volumes |= (read or partial(read_sources, sources))(progress.part(0, 0.08, "Reading the scan"))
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

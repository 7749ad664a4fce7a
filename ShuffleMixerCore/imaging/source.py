"""Where one input volume comes from: a file, one layer of a 4D file, or one DICOM series."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ShuffleMixerCore.imaging.dicom.finding import choose_series, find_series
from ShuffleMixerCore.imaging.dicom.series import Series
from ShuffleMixerCore.imaging.reading import files_of, is_dicom, read_stack, read_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT, Progress


@dataclass(frozen=True)
class Source:
    path: Path
    series: Series | None = None
    layer: int | None = None

    @classmethod
    def at(cls, path: Path, series: str | None = None, progress: Progress = SILENT) -> "Source":
        """Reads DICOM headers, and no voxels."""
        if is_dicom(path):
            return cls(path, choose_series(find_series(path, progress), series, path))
        return cls(path)

    def files(self) -> list[Path]:
        return self.series.files if self.series else files_of(self.path)

    def describe(self) -> str:
        if self.series:
            return f"{self.path}, series {self.series.describe()}"
        return str(self.path) if self.layer is None else f"{self.path} (volume {self.layer + 1})"


def read_sources(sources: Mapping[str, Source], progress: Progress = SILENT) -> dict[str, Volume]:
    """By channel. Where the sources are layers, they must be all those of one file."""
    first = next(iter(sources.values()))
    if first.layer is not None:
        layers = read_stack(first.path, progress)
        if len(layers) != len(sources):
            raise InputError(
                f"{first.path} holds {len(layers)} volume{'s' * (len(layers) > 1)}, and the model needs "
                f"{', '.join(sources)}. Give a file with all of them, or one file for each."
            )
        return {
            name: replace(layers[each.layer or 0], name=each.describe()) for name, each in sources.items()
        }
    volumes = {}
    for index, (name, source) in enumerate(sources.items()):
        part = progress.part(index / len(sources), (index + 1) / len(sources))
        volumes[name] = source.series.read(part) if source.series else read_volume(source.path, None, part)
    return volumes

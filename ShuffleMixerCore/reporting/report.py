"""All that the files of a report are written from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ShuffleMixerCore.files.dicom.series import Series
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.reporting.comparison.identity import Identity
from ShuffleMixerCore.reporting.measurements import Measurements
from ShuffleMixerCore.runtime.privacy import without_names

_BEFORE_EDITS = "Before the edits: "


@dataclass(frozen=True, eq=False)
class Report:
    """`series` is the DICOM series that the scan was read from. `warnings` are those of reading.

    `patient` is empty unless the user has asked for it: see `patient_details`.
    """

    scan: Volume
    segments: SegmentSet
    measurements: Measurements
    series: Series | None = None
    patient: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def modality(self) -> str | None:
        if self.measurements.intensity_unit:
            return "CT"
        return self.series.header.modality if self.series else None

    def all_warnings(self) -> list[str]:
        """Of reading, of the model's run and of measuring, without the names of files and nodes."""
        files = []
        if series := self.series:
            files = [
                *series.files,
                *(each.path for each in series.repeats),
                *(each.path for each in series.damaged),
            ]
        names = {text: "<file>" for path in files for text in (str(path), path.name) if not text.isdigit()}
        names |= {self.segments.name: "<labels>", self.scan.name: "<scan>"}
        # Measuring finds anew what the scan cuts, and on the segments as they are now.
        of_run = [
            text
            for text in self.segments.warnings
            if not text.startswith("Cut by the scan's edge") and text not in self.measurements.warnings
        ]
        if any(segment.edited for segment in self.segments.segments):
            of_run = [_BEFORE_EDITS + text.removeprefix(_BEFORE_EDITS) for text in of_run]
        earlier = map(_in_words, without_names((*self.warnings, *of_run), names))
        return list(dict.fromkeys((*earlier, *self.measurements.warnings)))


def _in_words(text: str) -> str:
    text = re.sub(r"<scan>[/\\][^<>]*<file>", "<file>", text)  # folders in a zip
    for stand_in, words in (("<scan>", "the scan"), ("<labels>", "the labels"), ("<file>", "a file")):
        if text.startswith(stand_in):
            text = words.capitalize() + text.removeprefix(stand_in)
        text = text.replace(stand_in, words)
    return text


def patient_details(scan: Volume, series: Series | None) -> dict[str, str]:
    """What the DICOM header says of the patient and the study, and the name of the scan's file or node."""
    if series is None:
        return {"source": scan.name}
    return Identity.of_file(series.files[0]).details() | {"source": scan.name}

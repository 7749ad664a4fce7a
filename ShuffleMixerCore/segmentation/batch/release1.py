"""Judging a result of release 1, whose report holds no digest of the scan's or the result's content."""

import hashlib
import math
import re
from pathlib import Path

from ShuffleMixerCore.files.cases import BatchCase
from ShuffleMixerCore.files.inputs import Hints
from ShuffleMixerCore.files.reading import files_of, read_stack
from ShuffleMixerCore.imaging.measures import count_values
from ShuffleMixerCore.models.card import CARD_FILE
from ShuffleMixerCore.models.library import CATALOG, VERSION_1_CARD, weight_files
from ShuffleMixerCore.runtime.files import file_sha256
from ShuffleMixerCore.runtime.silence import libraries_silenced
from ShuffleMixerCore.segmentation.one_case import Report

# The digest of a built-in model's weights -> that of release 1's card followed by them.
# The cards have changed since, but the same weights still give the same masks.
_BUILT_IN = {
    "fdbe5309fa16dde7d054b8e148db8cb5326c97166b6d550ff56d23c133a67189": (
        "1915d8072220166fd11528cd24e71ec5be7522b7ff462dc1f66076c72f651def"
    ),
}
_AFTER_THE_PATH = re.compile(r", series .*| \(volume \d+\)$")


def settings_text(model_folder: Path, quality: str, hints: Hints) -> str:
    """How release 1's stamps spell the model and the options."""
    card_file = VERSION_1_CARD if (model_folder / VERSION_1_CARD).is_file() else CARD_FILE
    card, weights = (path.read_bytes() for path in (model_folder / card_file, weight_files(model_folder)[0]))
    model = hashlib.sha256(card + weights).hexdigest()
    if model_folder.parent == CATALOG:
        model = _BUILT_IN.get(hashlib.sha256(weights).hexdigest(), model)
    return f"({model!a}, {quality!a}, Hints(series={hints.series!a}, channels={hints.channels!a}))"


def stamp_of(case: BatchCase, settings: str) -> str:
    """Release 1 stamped the names, sizes and times of the case's files."""
    files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in case.files()]
    return hashlib.sha256(ascii((files, settings)).encode()).hexdigest()


def other_scan(report: Report, case: BatchCase) -> Path | None:
    """The scan that the report names, if it is still there, elsewhere, and is no copy of the case's."""
    for described in report.inputs.values():
        path = Path(_AFTER_THE_PATH.sub("", described))
        if not path.exists() or any(path.samefile(own) or path.samefile(own.parent) for own in case.paths):
            continue
        theirs, ours = ({file_sha256(file) for file in files} for files in (files_of(path), case.files()))
        if not (theirs <= ours or ours <= theirs):
            return path
    return None


def is_unedited(result: Path, report: Report) -> bool:
    """Whether a readable result still has the report's volumes."""
    if result.suffix == ".dcm":  # an editor writes a new SEG under its own name
        import pydicom

        with libraries_silenced():
            return pydicom.dcmread(result, stop_before_pixels=True).get("Manufacturer") == "ShuffleMixer"
    labels, *further_layers = read_stack(result)
    if further_layers or labels.voxels.dtype.kind != "u":
        return False
    counts = count_values(labels.voxels)
    reported = {label.value: label.volume_ml for label in report.labels}
    return all(
        # A header keeps the voxel size to seven digits, and a report keeps the volume to six decimals.
        math.isclose(
            counts.get(value, 0) * labels.voxel_ml, reported.get(value, 0), rel_tol=1e-6, abs_tol=1e-6
        )
        for value in (counts.keys() | reported.keys()) - {0}
    )

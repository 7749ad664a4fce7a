"""The files of one prediction, written all or none."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import nibabel
import numpy as np

from ShuffleMixerCore.files.nifti_forms import nifti_image
from ShuffleMixerCore.files.preview import write_preview
from ShuffleMixerCore.files.writing import write_volume
from ShuffleMixerCore.growth.amounts import SCENARIOS
from ShuffleMixerCore.growth.bleed import TISSUE, total_ml
from ShuffleMixerCore.growth.colors import BLOOD_COLOR, EXPANSION_COLOR
from ShuffleMixerCore.growth.figures import Figures
from ShuffleMixerCore.growth.prediction import Prediction, Scenario
from ShuffleMixerCore.growth.preview import Preview
from ShuffleMixerCore.growth.risk import CHECK, SOURCE, History, expansion_risk
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import RESEARCH_ONLY, Label
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import (
    check_writable,
    draft_folder,
    explained_write_errors,
    nearest_folder,
)
from ShuffleMixerCore.runtime.records import write_json
from ShuffleMixerCore.segmentation.head import BRAIN_WINDOW

FORMAT_VERSION = 1
_REPORT, _PREVIEW, _FIELD = "report.json", "preview.png", "displacement.nii.gz"
_VOLUMES = ("baseline.nii.gz", "predicted.nii.gz", "predicted-ct.nii.gz")
_FILES = (*_VOLUMES, _FIELD, _PREVIEW, _REPORT)
_TITLE_WIDTH = 130  # characters
_SHOWN = (Label(1, "baseline", BLOOD_COLOR), Label(2, "predicted expansion", EXPANSION_COLOR))


def check_result_folder(folder: Path, inputs: Sequence[Path]) -> None:
    """An earlier result may be replaced, but not an input or a user's own file of the same name."""
    for name in _FILES:
        check_writable(folder / name)
    present = [folder / name for name in _FILES if (folder / name).exists()]
    is_result = folder / _FIELD in present and folder / _VOLUMES[1] in present
    for path in present:
        if not is_result or any(given.exists() and given.samefile(path) for given in inputs):
            raise InputError(f"The results would replace {path}. Choose another folder for the output.")


def write_results(
    ct: Volume, preview: Preview, history: History, warnings: Sequence[str], folder: Path
) -> Figures:
    prediction, tissue_ml = preview.prediction, total_ml(preview.bleeds, TISSUE)
    risk = expansion_risk(tissue_ml, history)
    card, scenario = prediction.roi.card, prediction.scenario()
    assert card.growth
    report = {
        "format_version": FORMAT_VERSION,
        "model": card.name,
        "trained_on_simulation": card.growth.simulated,
        "caveat": card.growth.caveat(),
        "use": RESEARCH_ONLY,
        **asdict(scenario.figures),
        "scenarios": {name: asdict(prediction.scenario(name).figures) for name in SCENARIOS},
        "amounts": preview.amounts,
        "bleeds": list(map(asdict, preview.bleeds)),
        "tissue_ml": tissue_ml,
        "expansion_risk": risk.probability,
        "risk": {**asdict(history), "text": risk.text, "source": SOURCE, "check": CHECK.describe()},
        "warnings": list(warnings),
    }
    title = f"If it expands: {scenario.figures.describe()}\n{card.name}: {card.growth.caveat()}"
    title += f"\n{textwrap.fill(preview.site_warning or preview.amounts, _TITLE_WIDTH)}"
    if warnings:  # the picture is passed on without the report
        title += f"\nRead the warning{'s' * (len(warnings) > 1)} in {_REPORT}."
    with explained_write_errors(folder), draft_folder(nearest_folder(folder)) as draft:
        _write_images(ct, prediction, scenario, title, draft)
        write_json(draft / _REPORT, report)
        for name in _FILES:  # a viewer may have opened one since the start
            check_writable(folder / name)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _REPORT).unlink(missing_ok=True)  # it comes last, so it never describes other files
        for name in _FILES:
            (draft / name).replace(folder / name)
    return scenario.figures


def whole_images(ct: Volume, prediction: Prediction, scenario: Scenario) -> tuple[np.ndarray, ...]:
    """The baseline mask, the predicted mask and the predicted CT, [i, j, k] on the grid of `ct`."""
    baseline, predicted = (
        prediction.whole(mask.astype(np.uint8)) for mask in (prediction.roi.baseline, scenario.mask)
    )
    warped = ct.voxels.copy(order="K")
    warped[prediction.roi.box] = scenario.ct() if warped.dtype.kind == "f" else np.rint(scenario.ct())
    return baseline, predicted, warped


def _write_images(ct: Volume, prediction: Prediction, scenario: Scenario, title: str, folder: Path) -> None:
    baseline, predicted, warped = whole_images(ct, prediction, scenario)
    for name, voxels in zip(_VOLUMES, (baseline, predicted, warped), strict=True):
        write_volume(ct.with_voxels(voxels), folder / name)
    _write_displacement(prediction.whole(scenario.displacement_mm()), ct, folder / _FIELD)
    write_preview(ct, {"": 2 * predicted - baseline}, _SHOWN, BRAIN_WINDOW, title, folder / _PREVIEW)


def _write_displacement(vectors: np.ndarray, ct: Volume, path: Path) -> None:
    """By this intent, ITK and Slicer know that the vectors are in RAS and that the file is a transform."""
    image = nifti_image(vectors[:, :, :, None], ct)
    image.header.set_intent("displacement vector")
    nibabel.save(image, path)

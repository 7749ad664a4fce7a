"""Measurements as the text of a table, for the PDF and the terminal alike."""

from collections.abc import Sequence

from ShuffleMixerCore.models.volumetry import volume_text
from ShuffleMixerCore.reporting.measurements import Measures, StructureMeasures, decimals_for

TIMES = " \N{MULTIPLICATION SIGN} "
SPECK_ML = 0.01  # a ball of under 3 mm, which is measured but not counted as a lesion
_LISTED = {"lesion": 10, "piece": 4}
_MAX_UNKNOWN_STRUCTURES = 3  # more than that are probably organs, whose pieces are of no interest


def structure_cells(structure: StructureMeasures, among: Sequence[StructureMeasures]) -> list[str]:
    """Its name, volume, diameters, intensity and notes."""
    if not structure.volume_ml:
        return [structure.name, "empty", "", "", "edited" if structure.edited else ""]
    count = 0 if _is_listed_in_total(structure, among) else lesion_count(structure)
    notes = [f"{count} {_noun(structure)}s"] if count > 1 else []
    return _cells(structure, *notes, *["edited"] * bool(structure.edited))


def lesion_cells(structure: StructureMeasures, among: Sequence[StructureMeasures]) -> list[list[str]]:
    """A row for each of its largest lesions, one for the smaller ones, and one for the specks."""
    if _is_listed_in_total(structure, among) or (
        structure.kind == "unknown" and len(among) > _MAX_UNKNOWN_STRUCTURES
    ):
        return []
    count, lesions = lesion_count(structure), structure.lesions
    most = _LISTED[_noun(structure)]
    listed = count if count <= most + 1 else most
    rows = [_cells(each) for each in lesions[:listed] if count > 1]
    specks = lesions[count:]
    for rest, name in (
        (lesions[listed:count], f"smaller {_noun(structure)}s"),
        (specks, f"speck{'s' * (len(specks) > 1)} under {SPECK_ML} mL"),
    ):
        if rest:
            rows.append([f"{len(rest)} {name}", _volume(sum(each.volume_ml for each in rest)), "", "", ""])
    return rows


def lesion_count(structure: StructureMeasures) -> int:
    """Without the specks."""
    return sum(each.volume_ml >= SPECK_ML for each in structure.lesions)


def _is_listed_in_total(structure: StructureMeasures, among: Sequence[StructureMeasures]) -> bool:
    """The pieces of a tumor's necrosis are not as many lesions."""
    return any(structure.name in each.parts and each.lesions for each in among)


def _volume(volume_ml: float) -> str:
    return volume_text(volume_ml, decimals_for(volume_ml))


def diameters(measures: Measures) -> str:
    return f"{measures.longest_diameter_mm:.1f}{TIMES}{measures.perpendicular_diameter_mm:.1f}"


def _noun(structure: StructureMeasures) -> str:
    return "lesion" if structure.kind == "lesion" else "piece"


def _cells(measures: Measures, *notes: str) -> list[str]:
    remarks = ", ".join((*["cut"] * measures.cut, *notes))
    return [
        measures.name,
        _volume(measures.volume_ml),
        diameters(measures),
        intensity(measures),
        remarks,
    ]


def intensity(measures: Measures) -> str:
    if measures.mean_intensity is None:
        return ""
    figures = [each for each in (measures.mean_intensity, measures.sd_intensity) if each is not None]
    style = "z.0f" if max(map(abs, figures)) >= 10 else "z.3g"
    return " ± ".join(format(each, style) for each in figures)

"""A segmentation's volumes as its segments are now, for the table and for scripts."""

from dataclasses import dataclass, replace
from typing import Any

from ShuffleMixerCore.models.volumetry import (
    ASYMMETRY_FORMULA,
    NOT_ASSESSED,
    asymmetry_percent,
    confidence_text,
    volume_text,
)
from ShuffleMixerCore.reporting.measurements import Measurements, StructureMeasures, decimals_for

from .Record import Record, Structure, Total
from .Segments import measureSegments, overlapMl, segmentIdsByName

_NO_RUN = Record("", "", "", "", [], [])


@dataclass(frozen=True)
class Row:
    name: str
    text: str
    segment: Any = None
    toolTip: str = ""
    isTotal: bool = False
    confidence: str = ""
    milliliters: float = 0.0
    measures: StructureMeasures | None = None  # once the worker has them, and unless it is empty


class Volumes:
    """`record` is None unless a model made the node. For a frame of a sequence, `placedAs` is the proxy."""

    def __init__(self, record: Record | None, node: Any, placedAs: Any = None) -> None:
        self._record, self._node, self._placedAs = record or _NO_RUN, node, placedAs
        self.measures = measureSegments(node, placedAs)

    def byName(self) -> dict[str, float]:
        return {structure.name: self._milliliters(structure) for structure in self._record.structures}

    def totals(self) -> dict[str, float]:
        return {total.name: self._totalMl(total) for total in self._record.totals}

    def asymmetries(self) -> dict[str, float | None]:
        """In percent, for the totals of a left and a right structure. None if a side is missing."""
        volumes = self.byName()
        return {
            total.name: asymmetry_percent(*(volumes[name] for name in total.parts))
            for total in self._record.totals
            if total.isPair
        }

    def rows(self, figures: Measurements | None = None) -> list[Row]:
        """The model's structures, the user's own, and the totals.

        Once there are `figures`, the volumes are theirs, which leave out what lies outside the scan.
        """
        names = {segmentId: name for name, segmentId in segmentIdsByName(self._node).items()}
        measured = figures.structures if figures else ()
        ofSegments = {each.name: each for each in measured if not each.parts}
        ofTotals = {each.name: each for each in measured if each.parts}
        known = {structure.segmentId for structure in self._record.structures}
        own = [Structure(name, key, self._decimals(key)) for key, name in names.items() if key not in known]
        rows = []
        for structure in (*self._record.structures, *own):
            name = names.get(structure.segmentId or "")
            rows.append(self._row(structure, name or structure.name, ofSegments.get(name or "")))
        asymmetries = self.asymmetries()
        for total in self._record.totals:
            name = f"{total.name}, total" if total.name in names.values() else total.name
            measures = ofTotals.get(name)
            rows.append(self._totalRow(total, name, measures))
            percent = measures.asymmetry_percent if measures else asymmetries.get(total.name)
            if percent is not None:
                name = "asymmetry" if len(asymmetries) == 1 else f"asymmetry of {total.name}"
                toolTip = f"{ASYMMETRY_FORMULA}, in percent. It is positive if the left is larger."
                text = f"{percent:+z.1f}%{self._remark(self._parts(total))}"
                rows.append(Row(name, text, toolTip=toolTip, isTotal=True))
        if self._record is _NO_RUN:  # a file from the command line or a batch names its model to the worker
            for name, measures in ofTotals.items():
                row = Row(name, "", toolTip=" + ".join(measures.parts), isTotal=True)
                rows.append(_withVolume(row, 0, measures.decimals, measures))
        return rows

    def _row(self, structure: Structure, name: str, measures: StructureMeasures | None) -> Row:
        segment = self._segment(structure)
        if structure.segmentId is None:
            return Row(name, NOT_ASSESSED if structure.name in self._record.notAssessed else "not found")
        if structure.segmentId not in self.measures:
            return Row(name, "removed" if segment is None else "no labelmap", segment)
        isModels = structure in self._record.structures
        remark = self._remark([structure]) if isModels else " (added)" * (self._record is not _NO_RUN)
        row = Row(name, remark, segment, confidence=self._confidence(structure.name, [structure]) * isModels)
        return _withVolume(row, self._milliliters(structure), structure.decimals, measures)

    def _totalRow(self, total: Total, name: str, measures: StructureMeasures | None) -> Row:
        parts = self._parts(total)
        row = Row(name, self._remark(parts), toolTip=" + ".join(total.parts), isTotal=True)
        if total.name in self._record.notAssessed:
            return replace(row, text=NOT_ASSESSED)
        if all(part.segmentId is None for part in parts):
            return replace(row, text="not found")
        if any(self._segment(part) and part.segmentId not in self.measures for part in parts):
            return replace(row, text="no labelmap")
        row = replace(row, confidence=self._confidence(total.name, parts))
        return _withVolume(row, self._totalMl(total), total.decimals, measures)

    def _remark(self, parts: list[Structure]) -> str:
        return " (edited)" * any(map(self._isEdited, parts))

    def _decimals(self, segmentId: str) -> int:
        measure = self.measures.get(segmentId)
        return decimals_for(measure.milliliters if measure else 0)

    def _confidence(self, name: str, parts: list[Structure]) -> str:
        """It rates the model's outline, so an edited structure has none."""
        if name not in self._record.confidence or any(map(self._isEdited, parts)):
            return ""
        return confidence_text(self._record.confidence[name], self._record.minConfidence)

    def _segment(self, structure: Structure) -> Any:
        return self._node.GetSegmentation().GetSegment(structure.segmentId or "")

    def _milliliters(self, structure: Structure) -> float:
        measure = self.measures.get(structure.segmentId or "")
        return measure.milliliters if measure else 0.0

    def _isEdited(self, structure: Structure) -> bool:
        """A segment that was removed is too."""
        measure = self.measures.get(structure.segmentId or "")
        return structure.segmentId is not None and not (measure and measure.untouched)

    def _parts(self, total: Total) -> list[Structure]:
        return [structure for structure in self._record.structures if structure.name in total.parts]

    def _totalMl(self, total: Total) -> float:
        if total.name in self._record.notAssessed:
            return 0.0
        parts = self._parts(total)
        ids = [part.segmentId for part in parts if part.segmentId]
        twice = overlapMl(self._node, ids, self._placedAs) if any(map(self._isEdited, parts)) else 0.0
        return sum(map(self._milliliters, parts)) - twice


def _withVolume(row: Row, milliliters: float, decimals: int, measures: StructureMeasures | None) -> Row:
    """Puts the volume before the row's text."""
    milliliters = measures.volume_ml if measures else milliliters
    text = volume_text(milliliters, decimals) + row.text
    return replace(row, text=text, milliliters=milliliters, measures=measures if milliliters else None)

"""A result's volumes as its segments are now, for the table and for scripts."""

from dataclasses import dataclass
from typing import Any

from ShuffleMixerCore.models.volumetry import (
    ASYMMETRY_FORMULA,
    NOT_ASSESSED,
    asymmetry_percent,
    confidence_text,
    volume_text,
)

from .Record import Record, Structure, Total
from .Segments import measureSegments, overlapMl


@dataclass(frozen=True)
class Row:
    name: str
    text: str
    segment: Any = None
    toolTip: str = ""
    isTotal: bool = False
    confidence: str = ""


class Volumes:
    """For a frame of a sequence, give the proxy as `placedAs`."""

    def __init__(self, record: Record, node: Any, placedAs: Any = None) -> None:
        self._record, self._node, self._placedAs = record, node, placedAs
        self._measures = measureSegments(node, placedAs)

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

    def rows(self) -> list[Row]:
        rows, asymmetries = list(map(self._row, self._record.structures)), self.asymmetries()
        for total in self._record.totals:
            parts = self._parts(total)
            edited = " (edited)" * any(map(self._isEdited, parts))
            if total.name in self._record.notAssessed:
                text = NOT_ASSESSED
            elif all(part.segmentId is None for part in parts):
                text = "not found"
            elif any(self._segment(part) and part.segmentId not in self._measures for part in parts):
                text = "no labelmap"
            else:
                text = volume_text(self._totalMl(total), total.decimals) + edited
            toolTip, confidence = " + ".join(total.parts), self._confidence(total.name, parts)
            rows.append(Row(total.name, text, toolTip=toolTip, isTotal=True, confidence=confidence))
            if (percent := asymmetries.get(total.name)) is not None:
                name = "asymmetry" if len(asymmetries) == 1 else f"asymmetry of {total.name}"
                toolTip = f"{ASYMMETRY_FORMULA}, in percent. It is positive if the left is larger."
                rows.append(Row(name, f"{percent:+z.1f}%{edited}", toolTip=toolTip, isTotal=True))
        return rows

    def _row(self, structure: Structure) -> Row:
        segment = self._segment(structure)
        if structure.segmentId is None:
            text = NOT_ASSESSED if structure.name in self._record.notAssessed else "not found"
        elif structure.segmentId not in self._measures:
            text = "removed" if segment is None else "no labelmap"
        else:
            edited = " (edited)" * self._isEdited(structure)
            text = volume_text(self._milliliters(structure), structure.decimals) + edited
        confidence = self._confidence(structure.name, [structure])
        return Row(segment.GetName() if segment else structure.name, text, segment, confidence=confidence)

    def _confidence(self, name: str, parts: list[Structure]) -> str:
        """It rates the model's outline, so an edited structure has none."""
        if name not in self._record.confidence or any(map(self._isEdited, parts)):
            return ""
        return confidence_text(self._record.confidence[name], self._record.minConfidence)

    def _segment(self, structure: Structure) -> Any:
        return self._node.GetSegmentation().GetSegment(structure.segmentId or "")

    def _milliliters(self, structure: Structure) -> float:
        measure = self._measures.get(structure.segmentId or "")
        return measure.milliliters if measure else 0.0

    def _isEdited(self, structure: Structure) -> bool:
        """A segment that was removed is too."""
        measure = self._measures.get(structure.segmentId or "")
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

"""The tab's choices in the module's parameter node, and what stands in for those not yet made."""

from typing import Any

from ShuffleMixerCore.reporting.comparison.changes import DATES
from ShuffleMixerCore.reporting.comparison.identity import interval_days

from ..Scene.Pairing import likelyScan, usersScans, usersSegmentations
from ..Scene.Record import readRecord
from ..Scene.Settings import Settings
from .Dates import notedIdentity


class CompareSettings(Settings):
    """`date` is "prior" or "current"."""

    def scan(self, date: str) -> Any:
        if self.flag("Compare.Chosen"):
            return self._reference(f"Compare.{date}.Scan")
        return dict(zip(DATES, _twoScans(), strict=False)).get(date)

    def segmentation(self, date: str) -> Any:
        """The chosen one, or else the scan's newest. None if the user has left it to the model."""
        if self.flag(f"Compare.{date}.Anew"):
            return None
        scan = self.scan(date)
        own = (
            node for node in reversed(usersSegmentations()) if scan is not None and likelyScan(node) is scan
        )
        return self._reference(f"Compare.{date}.Segmentation") or next(own, None)

    def chooseScan(self, date: str, scan: Any) -> None:
        """Also forgets the segmentation that was chosen for the previous scan."""
        self._keepScans()
        self._setReference(f"Compare.{date}.Scan", scan)
        self._setReference(f"Compare.{date}.Segmentation", None)
        self.setFlag(f"Compare.{date}.Anew", False)

    def chooseSegmentation(self, date: str, node: Any) -> None:
        if node is not None and self.scan(date) is None:
            self.chooseScan(date, likelyScan(node))
        self._keepScans()
        self._setReference(f"Compare.{date}.Segmentation", node)
        self.setFlag(f"Compare.{date}.Anew", node is None)

    def swap(self) -> None:
        self._keepScans()
        for role in ("Scan", "Segmentation"):
            nodes = [self._reference(f"Compare.{date}.{role}") for date in DATES]
            for date, node in zip(DATES, reversed(nodes), strict=True):
                self._setReference(f"Compare.{date}.{role}", node)
        flags = [self.flag(f"Compare.{date}.Anew") for date in DATES]
        for date, flag in zip(DATES, reversed(flags), strict=True):
            self.setFlag(f"Compare.{date}.Anew", flag)

    def keep(self) -> None:
        """Turn all that is shown into choices, so that new nodes no longer change it."""
        self._keepScans()
        for date in DATES:
            if (node := self.segmentation(date)) is not None:
                self.chooseSegmentation(date, node)

    def model(self) -> str:
        """The chosen one, or else that of the other date, or that of the tab Segment."""
        records = (readRecord(node) for node in map(self.segmentation, DATES) if node)
        return self.text("Compare.Model") or next(
            (each.model for each in records if each), self.text("Model")
        )

    def _keepScans(self) -> None:
        for date, scan in [(date, self.scan(date)) for date in DATES]:
            self._setReference(f"Compare.{date}.Scan", scan)
        self.setFlag("Compare.Chosen", True)


def _twoScans() -> list[Any]:
    """The scene's only two, or only two segmented ones: by their DICOM dates, or else as they were loaded."""
    scans = usersScans()
    if len(scans) > 2:
        segmented = list(map(likelyScan, usersSegmentations()))
        scans = [each for each in scans if each in segmented]
    if len(scans) != 2:
        return []
    return scans[::-1] if (interval_days(*map(notedIdentity, scans)) or 0) < 0 else scans

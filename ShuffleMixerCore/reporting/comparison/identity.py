"""Whether two scans are of one patient, and in which order they were made.

The panel uses it too, so importing it needs the standard library alone.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from ShuffleMixerCore.models.channels import words
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.silence import libraries_silenced


@dataclass(frozen=True)
class Identity:
    """From a scan's DICOM attributes, and empty where it has none. Only `details` shows it.

    `moment` is YYYYMMDD, followed by HHMMSS if the time of day is known.
    """

    patient_id: str = field(default="", repr=False)
    name: str = field(default="", repr=False)
    birth_date: str = field(default="", repr=False)
    moment: str = field(default="", repr=False)

    @classmethod
    def of(cls, attribute: Callable[[str], object]) -> "Identity":
        """`attribute` gives the value of a DICOM keyword."""

        def text(keyword: str) -> str:
            return str(attribute(keyword) or "").strip()

        # Two scans of one study, as after a few hours, differ only in the time of their series.
        moments = [_moment(text(f"{level}Date"), text(f"{level}Time")) for level in ("Series", "Study")]
        birth_date = _moment(text("PatientBirthDate"), "")
        return cls(text("PatientID"), text("PatientName"), birth_date, next(filter(None, moments), ""))

    @classmethod
    def of_file(cls, path: Path) -> "Identity":
        import pydicom  # only DICOM needs it

        try:
            with libraries_silenced():
                return cls.of(pydicom.dcmread(path, stop_before_pixels=True, force=True).get)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the file.") from error

    def details(self) -> dict[str, str]:
        """Those that are known, for a user who has asked to have the patient named."""
        days = {"birth_date": self.birth_date, "study_date": self.moment}
        details = {
            "patient_name": ", ".join(filter(None, self.name.split("^"))),
            "patient_id": self.patient_id,
        }
        details |= {name: f"{day[:4]}-{day[4:6]}-{day[6:8]}" for name, day in days.items() if len(day) >= 8}
        return {name: text for name, text in details.items() if text}


def check_same_patient(
    prior: Identity, current: Identity, names: tuple[str, str], overruled: bool, remedy: str
) -> list[str]:
    """Raises InputError if they are not, or if that is `overruled`, returns it as a warning."""
    fewer, more = sorted((set(words(each.name.partition("=")[0])) for each in (prior, current)), key=len)
    differences = {
        "ID": _differ(prior.patient_id, current.patient_id),
        "name": not fewer <= more,  # a middle name may be left out
        "birth date": _differ(prior.birth_date, current.birth_date),
    }
    if not (what := " and ".join(name for name, differs in differences.items() if differs)):
        return []
    if overruled:
        return [f"The scans' DICOM differs in the patient's {what}. They were compared as one's on request."]
    raise InputError(
        f"{names[0]} and {names[1]} are of different patients: their DICOM differs in the patient's {what}. "
        f"Choose two scans of one patient. If they are, {remedy}."
    )


def interval_days(prior: Identity, current: Identity) -> float | None:
    """Negative if the prior scan is the later one. None if the attributes do not tell."""
    if not (length := min(len(prior.moment), len(current.moment))):
        return None
    first, second = (_parsed(each.moment[:length]) for each in (prior, current))
    return (second - first).total_seconds() / 86400


def _differ(first: str, second: str) -> bool:
    return bool(first and second) and first.casefold() != second.casefold()


def _moment(date: str, time: str) -> str:
    day, clock = re.sub(r"\D", "", date), re.sub(r"\D", "", time.partition(".")[0])
    if len(day) == 8:
        for moment in (day + clock.ljust(6, "0") * bool(clock), day):
            with suppress(ValueError):  # an anonymizer wrote something that is no date or time
                _parsed(moment)
                return moment
    return ""


def _parsed(moment: str) -> datetime:
    return datetime.strptime(moment.ljust(14, "0"), "%Y%m%d%H%M%S")

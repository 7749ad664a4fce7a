"""Changing a training set, under a lock and with one last step, so that no failure loses a kept case."""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import explained_write_errors
from ShuffleMixerCore.runtime.locking import locked_folder
from ShuffleMixerCore.training.kept.index import (
    CASES_FOLDER,
    INDEX_FILE,
    KeptCase,
    KeptSet,
    read_set,
    write_set,
)
from ShuffleMixerCore.training.kept.runs import RUNS_FOLDER

_CASE_FOLDER = re.compile(r"case-\d+-r\d+")
_HELD_OUT_EVERY = 5


@contextmanager
def changing(folder: Path) -> Iterator[KeptSet]:
    """Yields the set as it is. Afterward the files of cases that the index does not list are removed."""
    with explained_write_errors(folder):
        entries = [path.name for path in folder.glob("[!.]*")] if folder.exists() else []
    if entries and INDEX_FILE not in entries:
        raise InputError(f"{folder} holds {min(entries)}, and is no training set. Choose an empty folder.")
    busy = f"Another Slicer is changing the training set {folder} just now. Try again in a moment."
    with locked_folder(folder, folder / ".lock", busy):
        if not entries:
            write_set(read_set(folder), folder)
        before = read_set(folder)
        try:
            yield before
        finally:
            listed = {case.folder.name for case in read_set(folder).cases}
            for path in (folder / CASES_FOLDER).glob("*"):
                if _CASE_FOLDER.fullmatch(path.name) and path.name not in listed:
                    shutil.rmtree(path, ignore_errors=True)


def not_training(folder: Path, remedy: str) -> AbstractContextManager[None]:
    """A run holds this lock for as long as it reads the cases."""
    busy = f"A run is training on {folder}, in this Slicer or in another. {remedy}"
    return locked_folder(folder / RUNS_FOLDER, folder / RUNS_FOLDER / ".lock", busy)


def is_next_held_out(cases: Sequence[KeptCase]) -> bool:
    """The second patient is, and then every fifth. That lasts, so that a later run has never seen them."""
    held_out, trained = ({case.patient for case in cases if case.held_out == side} for side in (True, False))
    return bool(trained) and _HELD_OUT_EVERY * len(held_out) <= len(held_out) + len(trained)


def remove_cases(folder: Path, names: Collection[str]) -> None:
    with ExitStack() as locks:
        kept = locks.enter_context(changing(folder))
        locks.enter_context(not_training(folder, "Stop it before you remove a case."))
        gone = [kept.case(name) for name in names]
        write_set(_with_both_sides(kept, [case for case in kept.cases if case not in gone]), folder)


def set_patients(folder: Path, names: Collection[str], same: bool) -> None:
    """Makes the cases one patient's, together with those patients' other cases, or else each its own."""
    with changing(folder) as kept:
        chosen = [kept.case(name) for name in names]
        groups = {case.number: case.patient for case in kept.cases}
        if same:
            joined = [case for case in kept.cases if case.patient in {each.patient for each in chosen}]
            groups |= {case.number: 0 for case in joined}
        else:
            groups |= {case.number: -case.number for case in chosen}
        cases = []
        for case in kept.cases:
            own = [each for each in kept.cases if groups[each.number] == groups[case.number]]
            # A patient of whom a model may have seen one scan cannot be held out.
            cases.append(replace(case, patient=own[0].number, held_out=all(each.held_out for each in own)))
        write_set(_with_both_sides(kept, cases), folder)


def _with_both_sides(kept: KeptSet, cases: Sequence[KeptCase]) -> KeptSet:
    """If all cases fall on one side, the last patient changes over. A single patient trains."""
    if len({case.held_out for case in cases}) == 1:
        last, is_alone = cases[-1].patient, len({case.patient for case in cases}) == 1
        side = not cases[-1].held_out and not is_alone
        cases = [replace(case, held_out=side) if case.patient == last else case for case in cases]
    return replace(kept, cases=tuple(cases))

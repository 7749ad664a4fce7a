"""A prepared case on disk: plain arrays, memory-mapped only while a patch is cut."""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import explained_write_errors
from ShuffleMixerCore.runtime.progress import Progress

POINTS_PER_LABEL = 500
_ENTRY_NAME = re.compile(r"[0-9a-f]{24}(\.draft)?")


@dataclass(frozen=True)
class CachedCase:
    """`set_index` says which of the run's data sets the case is from."""

    folder: Path
    set_index: int = 0

    @property
    def image(self) -> np.ndarray:
        """float16 (channel, R, A, S)."""
        return np.load(self.folder / "image.npy", mmap_mode="r")

    @property
    def classes(self) -> np.ndarray:
        """(R, A, S): 0 for the background and n for the card's nth label. Partial labels follow."""
        return np.load(self.folder / "classes.npy", mmap_mode="r")

    @property
    def points(self) -> np.ndarray:
        """(labels present, POINTS_PER_LABEL, 3): voxels inside each label, to center patches on."""
        return np.load(self.folder / "points.npy", mmap_mode="r")

    @property
    def candidates(self) -> np.ndarray | None:
        """bool (entry of `classes`, class): what a voxel may be. None for a case that is labeled in full."""
        path = self.folder / "candidates.npy"
        return np.load(path) if path.exists() else None

    def write(self, image: np.ndarray, classes: np.ndarray, candidates: np.ndarray | None = None) -> None:
        rng = np.random.default_rng(0)
        present = [index for index in np.unique(classes) if index]
        if candidates is not None:
            present = [index for index in present if not candidates[index, 0]]
            np.save(self.folder / "candidates.npy", candidates)
        points = [rng.choice(np.argwhere(classes == index), POINTS_PER_LABEL) for index in present]
        np.save(self.folder / "image.npy", image.astype(np.float16))
        np.save(self.folder / "classes.npy", np.ascontiguousarray(classes))
        np.save(self.folder / "points.npy", np.array(points, np.int32).reshape(-1, POINTS_PER_LABEL, 3))


def entry_name(paths: Iterable[Path], settings: object) -> str:
    """A digest of all that an entry is made from. A folder stands for the files in it."""
    stamps = []
    for path in paths:
        try:
            for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
                status = file.stat()
                stamps.append((str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError as error:
            raise InputError(f"Cannot open {path}: {error.strerror}. Put the file back.") from error
    return hashlib.sha256(ascii((stamps, settings)).encode()).hexdigest()[:24]


def fill_entries(
    entries: Sequence[tuple[str, Callable[[], tuple[np.ndarray, ...]]]],
    folder: Path,
    progress: Progress,
) -> list[CachedCase]:
    """Each entry is a name and a function that prepares it. Entries that are not listed are removed."""
    cases = [CachedCase(folder / name) for name, _ in entries]
    with explained_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _drop_entries(folder, kept={case.folder for case in cases})
        for index, (case, (_, prepare)) in enumerate(zip(cases, entries, strict=True)):
            progress.update(index / len(cases))
            if not case.folder.exists():
                draft = case.folder.with_suffix(".draft")
                draft.mkdir(exist_ok=True)
                CachedCase(draft).write(*prepare())
                draft.rename(case.folder)
    return cases


def remove_cache(folder: Path) -> None:
    with suppress(OSError):  # the folder stays if it holds anything else, or is a link
        _drop_entries(folder, kept=set())
        folder.rmdir()


def _drop_entries(folder: Path, kept: set[Path]) -> None:
    """Removes cache entries only, since the folder may be a link to a disk that holds other files too."""
    for path in set(folder.iterdir()) - kept:
        if _ENTRY_NAME.fullmatch(path.name):
            shutil.rmtree(path, ignore_errors=True)

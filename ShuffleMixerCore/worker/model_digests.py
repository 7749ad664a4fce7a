"""The digest that ties a result in a scene to the weights that made it."""

import functools
from pathlib import Path

from ShuffleMixerCore.models.noise import model_sha256
from ShuffleMixerCore.models.stage_models import model_files
from ShuffleMixerCore.runtime.errors import InputError


def present_digest(folder: Path) -> str | None:
    """None if a file of the model cannot be read."""
    try:
        stats = [file.stat() for file in model_files(folder)]
        return _digest(folder, tuple((each.st_mtime_ns, each.st_ctime_ns, each.st_size) for each in stats))
    except (InputError, OSError):
        return None


@functools.lru_cache(maxsize=16)
def _digest(folder: Path, _stamps: object) -> str:
    """Cached, since the table is measured after each edit, and weights may have hundreds of megabytes."""
    return model_sha256(folder)

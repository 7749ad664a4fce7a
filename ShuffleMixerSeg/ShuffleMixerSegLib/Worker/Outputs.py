"""Putting the files that the worker wrote into their places.

The worker writes only into the job's own folder, since a cancel or a crash may end it at any point.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ShuffleMixerCore.runtime.files import explained_write_errors, replacing_all


def deliver(written: Sequence[str], outputs: Sequence[Path]) -> None:
    """All or none. Raises InputError if one cannot be written."""
    with replacing_all(outputs) as drafts:
        for source, draft in zip(written, drafts, strict=True):
            with explained_write_errors(draft):
                shutil.copyfile(source, draft)

"""What comes before a run of the tab Train, here or on another computer. It needs no torch."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.portable import portable_files
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import replacing_folder
from ShuffleMixerCore.training.kept.changes import not_training
from ShuffleMixerCore.training.kept.runs import plain_name
from ShuffleMixerCore.training.run_files import RUN_FILE, START_FOLDER
from ShuffleMixerCore.worker import messages


@contextmanager
def prepared_run(request: messages.TrainRequest) -> Iterator[Path | None]:
    """Locks the set. Yields a new run's own copy of its starting model, which no update can then change."""
    run = Path(request.run)
    with not_training(Path(request.folder), "Wait for it, or stop it."):
        if request.minutes is None:
            yield None
            return
        if (run / RUN_FILE).exists():
            raise InputError(f"Another Slicer has begun the run {run.name} meanwhile. Click Train again.")
        start = None
        if request.start is not None:
            source = find_model(request.start)
            files, start = (
                dict(portable_files(source)),
                run / START_FOLDER / plain_name(read_card(source).name),
            )
            with replacing_folder(run / START_FOLDER) as draft:
                for name, content in files.items():
                    (path := draft / start.name / name).parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content if isinstance(content, bytes) else content.read_bytes())
        try:
            yield start
        finally:
            if not (run / RUN_FILE).exists():
                shutil.rmtree(run / START_FOLDER, ignore_errors=True)

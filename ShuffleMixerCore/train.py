"""Headless training: Slicer --no-splash --no-main-window --python-script train.py -- --data D --output O

Takes the options of `shufflemixer train`, and also runs under PythonSlicer, torchrun and plain Python.
Keep this file ASCII: Slicer opens it in the system's default encoding.
"""

import sys
import traceback
from pathlib import Path


def _train() -> int:
    package = Path(__file__).resolve().parent
    # The script's own folder would offer `models` and `training` as top-level packages.
    sys.path[:] = [str(package.parent), *(entry for entry in sys.path if Path(entry).resolve() != package)]
    from ShuffleMixerCore.runtime.packages import use_worker_folder

    use_worker_folder()
    from ShuffleMixerCore.commands.cli import main

    # Slicer removes the first "--", and plain Python does not.
    return main(["train", *(argument for argument in sys.argv[1:] if argument != "--")])


if __name__ == "__main__":
    # Slicer stays open when its script returns or raises, so every path must end in sys.exit.
    exit_code = 1
    try:
        exit_code = _train()
    except SystemExit as stop:  # --help
        exit_code = int(bool(stop.code))
    except BaseException:
        traceback.print_exc()
    finally:
        sys.exit(exit_code)

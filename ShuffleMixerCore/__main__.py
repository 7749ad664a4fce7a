import sys

from ShuffleMixerCore.commands.cli import main
from ShuffleMixerCore.runtime.packages import use_worker_folder

use_worker_folder()  # under PythonSlicer
sys.exit(main())

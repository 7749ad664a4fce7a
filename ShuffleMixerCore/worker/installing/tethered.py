"""`python tethered.py FOLDER MODULE ARGUMENT...` runs a module until it is done or its input closes.

FOLDER comes first on the path. Killing would not do: it reaches only Slicer's launcher, and nobody is left to
do it after a crash.
"""

import os
import runpy
import sys
import threading


def _exit_when_closed(descriptor: int) -> None:
    os.read(descriptor, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_when_closed, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.path[0], module = sys.argv.pop(1), sys.argv.pop(1)
    runpy.run_module(module, run_name="__main__", alter_sys=True)

"""`python -m ShuffleMixerCore.worker [PACKAGE_FOLDER...]` starts the worker."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - the user may have chosen any Python
        sys.exit("ShuffleMixer needs Python 3.11 or later, and this is " + sys.version.split()[0])
    from ShuffleMixerCore.worker.server import main

    main()

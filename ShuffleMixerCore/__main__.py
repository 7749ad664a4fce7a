import sys

from ShuffleMixerCore.commands.cli import main

sys.exit(main())

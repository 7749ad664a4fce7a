"""The command line as a script that saves a checkpoint at every step, for tests that kill a run."""

FREQUENT_CHECKPOINTS = """
import sys
from ShuffleMixerCore.commands.cli import main
from ShuffleMixerCore.training import loop
loop.CHECKPOINT_SECONDS = 0
sys.exit(main(sys.argv[1:]))
"""

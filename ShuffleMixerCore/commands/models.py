"""`models`: the built-in models and how far to trust them."""

import textwrap
from argparse import Namespace

from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import builtin_names, find_model


def run(options: Namespace) -> None:
    for name in builtin_names():
        card = read_card(find_model(name))
        entries = [
            ("Channels", ", ".join(channel.name for channel in card.channels)),
            ("Labels", ", ".join(f"{label.value} {label.name}" for label in card.labels)),
            *card.provenance.describe(),
        ]
        print(f"{name}: {card.title}")
        for heading, text in entries:
            print(textwrap.fill(text, 100, initial_indent=f"  {heading:12}", subsequent_indent=" " * 14))
        print()

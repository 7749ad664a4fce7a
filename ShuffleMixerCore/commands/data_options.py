"""The options `--data` and `--labels`, which `train` and `evaluate` share."""

import argparse
from typing import Any

from ShuffleMixerCore.models.card import MAX_LABEL_VALUE
from ShuffleMixerCore.runtime.files import plain_path
from ShuffleMixerCore.training.data.dataset import Listing


def add_data_options(parser: argparse.ArgumentParser) -> None:
    """Afterward `data` is a list of Listing."""
    parser.add_argument(
        "--data",
        required=True,
        action="append",
        type=lambda text: Listing(plain_path(text)),
        help="a folder of cases, or a CSV file that lists them; may be given several times",
    )
    parser.add_argument(
        "--labels",
        nargs="+",
        action=_NameLabels,
        type=_named_value,
        metavar="VALUE=NAME",
        help="what the values mean in the --data before it: a structure, a region, or ignore",
    )


class _NameLabels(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, options: argparse.Namespace, values: Any, _: str | None = None
    ) -> None:
        if not options.data:
            parser.error("--labels belongs after the --data whose labels it names")
        path, earlier = options.data[-1]
        names = [*(earlier or {}).items(), *values]
        if len(dict(names)) < len(names):
            parser.error(f"--labels names a value of {path} twice")
        options.data[-1] = Listing(path, dict(names))


def _named_value(text: str) -> tuple[int, str]:
    value, _, name = (part.strip() for part in text.partition("="))
    if not (value.isdecimal() and 1 <= int(value) <= MAX_LABEL_VALUE and name) or "=" in name:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not one value from 1 to {MAX_LABEL_VALUE} with its name. "
            'Write them as in 1=liver "2=liver tumor"'
        )
    return int(value), " ".join(name.split())

"""The command line. A command's module is imported only when it runs, so that `--help` needs no torch."""

import argparse
import errno
import importlib
import io
import math
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ShuffleMixerCore import __version__
from ShuffleMixerCore.commands.data_options import add_data_options
from ShuffleMixerCore.growth.risk import parse_hours
from ShuffleMixerCore.inference.quality import QUALITIES
from ShuffleMixerCore.models.card import RESEARCH_ONLY, read_card
from ShuffleMixerCore.models.library import GROWTH_MODEL, find_model
from ShuffleMixerCore.runtime.errors import InputError, RunError
from ShuffleMixerCore.runtime.files import plain_path
from ShuffleMixerCore.runtime.memory import lasting_imports
from ShuffleMixerCore.runtime.packages import loading_fault

_MODEL_HELP = "a model's name (see the command models) or a model folder"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # otherwise -12,5,30 would be taken for an option
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        print(end="", flush=True)  # a closed pipe raises its error here, where `main` catches it
        super().exit(status, message)


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not above zero")
        return kind(text)

    return number


def _point(text: str) -> tuple[float, ...]:
    try:
        point = tuple(map(float, text.split(",")))
    except ValueError:
        point = ()
    if len(point) != 3 or not all(map(math.isfinite, point)):
        raise argparse.ArgumentTypeError(f"{text} is not three numbers such as -12.5,30,8")
    return point


def _hours(text: str) -> float:
    try:
        return parse_hours(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.rstrip(", ").split(","))


def _value_and_name(text: str) -> tuple[int, str]:
    value, _, name = text.partition("=")
    if not value.isdecimal() or not name.strip():
        raise argparse.ArgumentTypeError(f"{text} is not a label value and its name, such as 1=hematoma")
    return int(value), name.strip()


def _trainable(model: str) -> str:
    try:
        trainable = read_card(find_model(model)).trainable
    except InputError:
        return model  # training reports the error, unless it is resumed and no longer needs the model
    if not trainable:
        raise argparse.ArgumentTypeError(f"{model} is a published model, which cannot be fine-tuned")
    return model


def _segment_options(segment: argparse.ArgumentParser) -> None:
    add = segment.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a volume, a DICOM or case folder, or channel=PATH")
    add("--output", required=True, type=plain_path, help="a .nii.gz, .seg.nrrd or .dcm (DICOM SEG) file")
    _case_options(segment)
    add(
        "--uncertainty", type=plain_path, metavar="FILE", help="also write each voxel's uncertainty, 0 to 100"
    )
    add(
        "--report",
        type=plain_path,
        metavar="FILE",
        help="also write the volumes and warnings to a .json file",
    )
    add(
        "--stages",
        type=plain_path,
        metavar="DIR",
        help="also write the registered sequences and the brain mask, to check them",
    )


def _batch_options(batch: argparse.ArgumentParser) -> None:
    add = batch.add_argument
    add("folder", metavar="FOLDER", type=plain_path, help="holds a volume file or a subfolder for each case")
    add("--output", required=True, type=plain_path, help="a folder for the results and their table")
    _case_options(batch)
    formats = ("nii.gz", "seg.nrrd", "dcm", "nii", "nrrd", "mha")
    add("--format", choices=formats, default="nii.gz", help="of the results (default: nii.gz)")
    add("--measure", action="store_true", help="add intensities, diameters and lesion counts to the table")


def _name_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--name",
        action="append",
        default=[],
        type=_value_and_name,
        metavar="VALUE=NAME",
        help="names a value of a label map, such as 1=hematoma",
    )


def _measure_options(measure: argparse.ArgumentParser) -> None:
    add = measure.add_argument
    add("scan", metavar="SCAN", type=plain_path, help="a volume file or a DICOM folder")
    add(
        "--labels", required=True, type=plain_path, metavar="FILE", help="a label map, .seg.nrrd or DICOM SEG"
    )
    add(
        "--output",
        nargs="+",
        action="extend",
        default=[],
        type=plain_path,
        metavar="FILE",
        help="files that end in .pdf, .csv, .json, .seg.dcm or .sr.dcm",
    )
    add("--model", help="the model whose names and totals apply to the labels")
    _name_option(measure)
    add("--lesion", action="append", default=[], metavar="NAME", help="a segment to list lesion by lesion")
    add(
        "--patient", action="store_true", help="name the patient and the scan's file in the PDF, CSV and JSON"
    )
    add("--series", help="the series to take, where a DICOM folder holds several")


def _compare_options(compare: argparse.ArgumentParser) -> None:
    add = compare.add_argument
    for date, which in (("prior", "earlier"), ("current", "later")):
        add(f"--{date}", required=True, nargs="+", metavar="SCAN", help=f"the {which} scan, as for segment")
        add(f"--{date}-labels", type=plain_path, metavar="FILE", help="a label map, .seg.nrrd or DICOM SEG")
        add(f"--{date}-series", action="append", default=[], metavar="S", help="as --series of segment")
    add("--output", required=True, type=plain_path, help="a folder for comparison.json and comparison.pdf")
    add("--model", help="segments a scan that has no labels, and names the values of label maps")
    _name_option(compare)
    add("--force", action="store_true", help="segment even a scan that does not suit the model")
    add("--same-patient", action="store_true", help="compare even if the DICOM names different patients")
    add("--patient", action="store_true", help="name the patient and the scans' files in the results")


def _case_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help=_MODEL_HELP)
    add("--quality", choices=QUALITIES, default="standard", help="default: standard")
    add("--force", action="store_true", help="segment even a scan that does not suit the model")
    add(
        "--series",
        action="append",
        default=[],
        metavar="[CHANNEL=]S",
        help="the number or description of the series to take, where a DICOM folder holds several",
    )
    add("--channels", type=_names, default=(), metavar="A,B,...", help="the order of a 4D file's volumes")
    add(
        "--structures",
        type=_names,
        default=(),
        metavar="A,B,...",
        help="only these, for TotalSegmentator's total",
    )


def _growth_options(growth: argparse.ArgumentParser) -> None:
    growth.add_argument(
        "ct", metavar="CT", type=plain_path, help="a head CT: a volume file or a DICOM folder"
    )
    baseline = growth.add_mutually_exclusive_group()
    baseline.add_argument(
        "--mask", type=plain_path, help="the blood, as a label map or a .seg.nrrd file (default: it is found)"
    )
    baseline.add_argument("--seed-point", type=_point, metavar="R,A,S", help="a point in the bleed, in mm")
    growth.add_argument("--model", default=GROWTH_MODEL, help=f"{_MODEL_HELP} (default: {GROWTH_MODEL})")
    growth.add_argument("--output", required=True, type=plain_path, help="a folder for the results")
    growth.add_argument("--series", help="the series to take, where a DICOM folder holds several")
    growth.add_argument(
        "--hours", type=_hours, help="from the onset to the scan, for the published risk of growth"
    )
    for drug in ("antiplatelet", "anticoagulant"):
        growth.add_argument(
            f"--{drug}", action="store_true", help=f"for that risk: the patient takes an {drug}"
        )


def _import_options(importing: argparse.ArgumentParser) -> None:
    add = importing.add_argument
    add("source", metavar="SOURCE", type=plain_path, help="an nnU-Net v2 results folder, or its zip")
    add("--output", required=True, type=plain_path, help="a new folder for the model")
    axes = importing.add_mutually_exclusive_group()
    axes.add_argument(
        "--example", type=plain_path, metavar="SCAN", help="a training scan, to tell their axes"
    )
    axes.add_argument("--axes", metavar="CODE", help="where their i, j and k point, such as RAS or LPS")
    add("--configuration", metavar="NAME", help="where SOURCE holds several (default: 3d_fullres)")
    add(
        "--folds", nargs="+", default=(), metavar="FOLD", help="numbers, or all (default: every numbered one)"
    )
    add("--checkpoint", choices=("final", "best"), default="final", help="default: final")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="shufflemixer", description=f"Segment organs and tumors. {RESEARCH_ONLY}")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, text: str, computes: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        if computes:
            added.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
        return added

    _segment_options(command("segment", "Segment one scan."))
    _batch_options(command("batch", "Segment every case in a folder."))
    _measure_options(command("measure", "Measure a segmentation, and write a report.", computes=False))
    _compare_options(command("compare", "Compare two dates of one patient, and write a report."))
    _growth_options(
        command("predict-growth", "Find and measure brain bleeds, and preview where they may spread.")
    )

    # Slicer and Qt take many option names for themselves: Docs/reference/training.md lists them.
    train = command("train", "Train a model on labeled cases.")
    add_data_options(train)
    train.add_argument(
        "--output", required=True, type=plain_path, help="a new folder for the run and its model"
    )
    train.add_argument(
        "--network", choices=("shuffle-mixer", "unetr", "dynunet"), help="default: shuffle-mixer"
    )
    budget = train.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=_positive(float), help="the time for the whole run (default: 60)")
    budget.add_argument("--steps", type=_positive(int), help="train for this many steps instead")
    train.add_argument("--recipe", type=plain_path, help="a JSON file that overrides any part of the plan")
    train.add_argument(
        "--from", dest="start_from", type=_trainable, metavar="MODEL", help=f"fine-tune {_MODEL_HELP}"
    )
    train.add_argument(
        "--keep-labels", action="store_true", help="keep the labels of --from that the data does not have"
    )
    train.add_argument("--resume", action="store_true", help="go on with the run in the output folder")

    evaluate = command("evaluate", "Score a model on labeled cases.")
    evaluate.add_argument("--model", required=True, help=_MODEL_HELP)
    add_data_options(evaluate)
    evaluate.add_argument(
        "--output", required=True, type=plain_path, help="a folder for the scores and pictures"
    )

    models = command("models", "List the models, or get a published one's weights.", computes=False)
    weights = models.add_mutually_exclusive_group()
    weights.add_argument("--download", metavar="NAME", help="get its weights from the publisher")
    weights.add_argument(
        "--import", dest="imported", nargs=2, metavar=("NAME", "FILE"), help="take them from a file instead"
    )

    _import_options(command("import-nnunet", "Make a model folder of an nnU-Net v2 model.", computes=False))
    command("doctor", "Show the versions, and which device will be used and why.")
    command("demo", "Segment and measure an example CT into ./shufflemixer-demo.")
    return parser


def _is_closed_pipe(error: Exception) -> bool:
    """Whether the reader, such as `head`, has gone. Windows calls that an invalid argument."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        try:
            print(flush=True)
        except OSError:
            return True
    return isinstance(error, BrokenPipeError)


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit code: 0, 2 for a mistake in the input or the call, and 1 for any other failure."""
    # On Linux, huge pages spare torch many page faults. It reads the setting once, as it starts.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not end the run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = _parser().parse_args(arguments, argparse.Namespace(started=time.monotonic()))
        module = options.command.replace("-", "_")
        with lasting_imports():
            command = importlib.import_module(f"ShuffleMixerCore.commands.{module}")
        command.run(options)
        print(end="", flush=True)
    except (InputError, RunError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        print(
            "Error: The computer ran out of memory. Close other programs, or crop the scan.", file=sys.stderr
        )
        return 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 1
    except (ImportError, OSError) as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits
            return 1
        if not (fault := loading_fault(error)):
            raise
        print(f"Error: {fault}", file=sys.stderr)
        return 1
    return 0

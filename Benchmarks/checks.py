"""How often ordinary scans are refused or warned of, and how often a degraded copy's fault is named."""

import argparse
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
from degrading import NORMALIZATIONS, Fault, Volumes, faults, normalized
from measuring import DATA

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import Model, load_model
from ShuffleMixerCore.preprocessing.pipeline import preprocess
from ShuffleMixerCore.runtime.device import Device, choose_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.segmentation.checks.findings import Kind
from ShuffleMixerCore.segmentation.checks.inspection import check_scan
from ShuffleMixerCore.segmentation.checks.orientation_search import can_try_orientations
from ShuffleMixerCore.segmentation.checks.orientations import orientation_message
from ShuffleMixerCore.segmentation.checks.structures import measure_structures
from ShuffleMixerCore.segmentation.pipeline import segment, stage_runner
from ShuffleMixerCore.training.data.binding import bind
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.splitting import split_cases

Case = tuple[str, Volumes, np.ndarray | None]


def cases(data: str, split: str, model: Model, chosen: slice) -> Iterator[Case]:
    """Each with its name and its true labels."""
    if data == "slicerio":
        yield data, {"ct": read_volume(Path(str(files("slicerio") / "data" / "CTChest4.nrrd")))}, None
        return
    dataset = find_dataset(DATA / data)
    binding, (training, validation) = bind(dataset, model.card), split_cases(dataset)
    names = {"training": training, "validation": validation, "all": training + validation}[split]
    for case in [case for case in dataset.cases if case.name in names][chosen]:
        yield case.name, *binding.load(case)


def dice(first: np.ndarray, second: np.ndarray) -> float:
    total = first.sum() + second.sum()
    return float(2 * (first & second).sum() / total) if total else 1.0


def ordinary(case: Case, model: Model, device: Device) -> Iterator[str]:
    """Prints each warning with the truth about the structures that it names, by which to judge it."""
    name, volumes, true = case
    try:
        result = segment(volumes, model, device)
    except InputError as error:
        print(f"{name} is refused: {error}")
        yield "refused"
        return
    truth = {} if true is None else measure_structures(replace(result.labels, voxels=true))
    for warning in result.warnings:
        named = [label for label in model.card.labels if label.name in warning]
        scores = [
            f"{label.name}: Dice {dice(result.labels.voxels == label.value, true == label.value):.2f}, "
            f"truly {truth[label.value].volume_ml:.1f} mL{', cut' if truth[label.value].cut else ''}"
            for label in named
            if label.value in truth
        ]
        print(f"{name}: {warning}", *scores, sep=" | ")
    yield "with a warning" if result.warnings else "without a warning"


def degraded(case: Case, model: Model, device: Device, with_network: bool) -> Iterator[str]:
    """Either the faults that only a run of the network shows, or all others."""
    name, volumes, _ = case
    for fault in faults(model.card, np.random.default_rng(zlib.crc32(name.encode()))):
        if with_network == (fault.kind is Kind.ORIENTATION and can_try_orientations(model.card)):
            outcome = (
                _after_run(fault, volumes, model, device)
                if with_network
                else _before_run(fault, volumes, model, device)
            )
            if outcome != "named":
                print(f"{name}, {fault.name}: {outcome}")
            yield f"{fault.name}: {outcome}"


def _before_run(fault: Fault, volumes: Volumes, model: Model, device: Device) -> str:
    try:
        prepared = preprocess(fault.apply(volumes), model.card, stage_runner(device))
        warnings = check_scan(prepared.scan, model.card, force=False).warnings
    except InputError:
        return "refused"
    if fault.kind in [each.kind for each in warnings]:
        return _judged([each.message for each in warnings], fault, volumes, knows_sides=False)
    return f"told as {warnings[0].kind.name}" if warnings else "silent"


def _after_run(fault: Fault, volumes: Volumes, model: Model, device: Device) -> str:
    warnings = segment(fault.apply(volumes), model, device).warnings
    if any(each.startswith("The orientation") for each in warnings):
        return _judged(list(warnings), fault, volumes, knows_sides=True)
    return "other warnings" if warnings else "silent"


def _judged(messages: list[str], fault: Fault, volumes: Volumes, knows_sides: bool) -> str:
    scan = next(iter(volumes.values())).name
    if fault.turn and orientation_message(scan, fault.turn, knows_sides) not in messages:
        return "named, with wrong directions"
    return "named"


def renormalized(case: Case, model: Model, device: Device) -> Iterator[str]:
    """Prints the lowest Dice over the model's targets, against the plain files' mask."""
    name, volumes, _ = case
    plain = segment(volumes, model, device)
    for method in NORMALIZATIONS:
        result = segment(normalized(volumes, method), model, device)
        lowest = min(
            dice(*(np.isin(each.labels.voxels, target.values) for each in (plain, result)))
            for target in model.card.targets()
        )
        print(f"{name}, {method}: Dice {lowest:.3f}")
        yield f"{method}: {'the same' if len(result.warnings) == len(plain.warnings) else 'other'} warnings"


def main() -> None:
    measures = {
        "ordinary": ordinary,
        "degraded": lambda *arguments: degraded(*arguments, with_network=False),
        "turned": lambda *arguments: degraded(*arguments, with_network=True),
        "normalized": renormalized,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("model", help="a built-in name or a model folder")
    parser.add_argument("data", nargs="+", help="folders in the test data, or slicerio")
    parser.add_argument("--split", choices=("training", "validation", "all"), default="all")
    parser.add_argument("--every", type=int, default=1, help="take only every nth case")
    parser.add_argument("--first", type=int, default=0, help="begin with this case, counted from 0")
    options = parser.parse_args()
    model, device = load_model(find_model(options.model)), choose_device()
    for data in options.data:
        counts = Counter[str]()
        for case in cases(data, options.split, model, slice(options.first, None, options.every)):
            counts.update(measures[options.measure](case, model, device))
        print(f"== {data}, {options.split}")
        for outcome, count in sorted(counts.items()):
            print(f"{count:5} x {outcome}")


if __name__ == "__main__":
    main()

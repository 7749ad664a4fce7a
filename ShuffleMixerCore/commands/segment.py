"""`segment`: one scan, file to file."""

from argparse import Namespace
from pathlib import Path

from ShuffleMixerCore.commands.terminal import libraries_silenced, terminal_progress
from ShuffleMixerCore.imaging.reading import read_volume
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.imaging.writing import check_output, write_labels
from ShuffleMixerCore.models.card import RESEARCH_ONLY, ModelCard, read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.models.weights import load_model
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.segmentation.inputs import bind_inputs
from ShuffleMixerCore.segmentation.pipeline import Segmentation, segment
from ShuffleMixerCore.segmentation.tiling import Quality


def run(options: Namespace) -> None:
    folder = find_model(options.model)
    files = bind_inputs(options.inputs, read_card(folder))
    segment_files(files, folder, options.output, options.device, options.quality, options.force)


def segment_files(
    files: dict[str, Path],
    model_folder: Path,
    output: Path,
    device: str,
    quality: Quality = "standard",
    force: bool = False,
) -> tuple[dict[str, Volume], Segmentation]:
    """Segment, write `output` and print the volumes. Returns the scans with their result."""
    check_output(output)
    if output.exists() and any(file.exists() and output.samefile(file) for file in files.values()):
        raise InputError(
            f"{output} is also an input, which would be lost. Choose another name for the output."
        )
    model, chosen = load_model(model_folder), choose_device(device)
    with libraries_silenced():
        volumes = {channel: read_volume(file) for channel, file in files.items()}
    with terminal_progress() as progress:
        result = segment(volumes, model, chosen, progress, quality, force)
    write_labels(
        result.labels, [label for label in model.card.labels if result.volumes_ml[label.value]], output
    )
    if len(files) > 1:
        print(*(f"{channel}: {file}" for channel, file in files.items()), sep="\n")
    print(f"Device: {result.device.describe()}")
    _print_volumes(model.card, result)
    print(f"Wrote {output}. {RESEARCH_ONLY}")
    return volumes, result


def _print_volumes(card: ModelCard, result: Segmentation) -> None:
    width = max(len(label.name) for label in card.labels)
    for label in card.labels:
        volume = result.volumes_ml[label.value]
        print(f"{label.value:4}  {label.name:{width}}  {f'{volume:.1f} mL' if volume else 'not found':>10}")

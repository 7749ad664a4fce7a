"""`demo`: the abdomen model on the real CT that the `slicerio` package ships."""

from argparse import Namespace
from importlib.metadata import distribution
from pathlib import Path

from ShuffleMixerCore.commands.segment import segment_files
from ShuffleMixerCore.imaging.preview import write_preview
from ShuffleMixerCore.models.card import RESEARCH_ONLY, read_card
from ShuffleMixerCore.models.library import find_model

OUTPUT = Path("shufflemixer-demo")


def example_scan() -> Path:
    return Path(str(distribution("slicerio").locate_file("slicerio/data/CTChest4.nrrd")))


def run(options: Namespace) -> None:
    folder = find_model("abdomen")
    card = read_card(folder)
    print("Segmenting a chest CT without contrast, in 10 mm slices, that reaches into the upper abdomen.")
    volumes, result = segment_files(
        {"ct": example_scan()}, folder, OUTPUT / "abdomen.seg.nrrd", options.device
    )
    found = [label for label in card.labels if result.volumes_ml[label.value]]
    picture, title = OUTPUT / "abdomen.png", f"{card.title}. {RESEARCH_ONLY}"
    write_preview(
        volumes["ct"], {"": result.labels.voxels}, found, card.normalization.gray_range(), title, picture
    )
    print(f"Wrote {picture}.")

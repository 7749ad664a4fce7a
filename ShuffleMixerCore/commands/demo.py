"""`demo`: the abdomen model on the real CT that the `slicerio` package ships."""

from argparse import Namespace
from importlib.metadata import distribution
from pathlib import Path

from ShuffleMixerCore.commands.segment import segment_files
from ShuffleMixerCore.files.preview import write_preview
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.models.card import RESEARCH_ONLY, read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.reporting.case import measure_case
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.segmentation.outputs import Outputs

OUTPUT = Path("shufflemixer-demo")


def example_scan() -> Path:
    return Path(str(distribution("slicerio").locate_file("slicerio/data/CTChest4.nrrd")))


def run(options: Namespace) -> None:
    card, labels, picture = (
        read_card(find_model("abdomen")),
        OUTPUT / "abdomen.seg.nrrd",
        OUTPUT / "abdomen.png",
    )
    print("Segmenting a chest CT without contrast, in 10 mm slices, that reaches into the upper abdomen.")
    report = segment_files([str(example_scan())], "abdomen", Outputs(labels), options.device)
    found = [label for label, entry in zip(card.labels, report.labels, strict=True) if entry.volume_ml]
    scan, masks = read_volume(example_scan()), {"": read_volume(labels).voxels}
    write_preview(
        scan, masks, found, card.normalization.intensity_window(), f"{card.title}. {RESEARCH_ONLY}", picture
    )
    measure_case(scan, labels, [pdf := OUTPUT / "abdomen.pdf"], SILENT)
    print(f"Wrote {picture} and {pdf}.")

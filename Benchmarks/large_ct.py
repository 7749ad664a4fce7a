"""Time and memory of `segment` with `abdomen` on a 512 x 512 x 300 CT, file to file."""

import tempfile
from pathlib import Path
from statistics import median

import SimpleITK as sitk
from measuring import DATA, measure

from ShuffleMixerCore.commands.demo import example_scan
from ShuffleMixerCore.runtime.device import choose_device
from ShuffleMixerCore.segmentation.tiling import OVERLAPS

SIZE, SPACING = (512, 512, 300), (0.71, 0.71, 1.0)


def write_scan(source: Path, path: Path) -> None:
    image = sitk.ReadImage(source)
    grid = sitk.Image(SIZE, sitk.sitkInt16)
    grid.SetSpacing(SPACING)
    grid.SetDirection(image.GetDirection())
    centers = [
        each.TransformContinuousIndexToPhysicalPoint([(size - 1) / 2 for size in each.GetSize()])
        for each in (image, grid)
    ]
    grid.SetOrigin([ours - theirs for ours, theirs in zip(*centers, strict=True)])
    sitk.WriteImage(sitk.Resample(image, grid, defaultPixelValue=-1024, outputPixelType=sitk.sitkInt16), path)


def main() -> None:
    torso = DATA / "abdomen" / "imagesTr" / "torso.nii.gz"
    source = torso if torso.exists() else example_scan()
    print(f"Resampled from {source.name}. {choose_device().describe()}. Medians of three.")
    with tempfile.TemporaryDirectory() as folder:
        scan, mask = Path(folder, "ct.nii.gz"), Path(folder, "mask.nii.gz")
        write_scan(source, scan)
        for quality in OVERLAPS:
            options = ("--model", "abdomen", "--output", mask, "--quality", quality)
            seconds, gigabytes = map(
                median, zip(*(measure("segment", scan, *options) for _ in range(3)), strict=True)
            )
            print(f"{quality:9}{seconds:6.1f} s{gigabytes:6.2f} GB", flush=True)


if __name__ == "__main__":
    main()

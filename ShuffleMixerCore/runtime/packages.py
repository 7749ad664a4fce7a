"""The packages that the core needs. `doctor` and the panel cannot read them from pyproject.toml."""

import sysconfig
from pathlib import Path

# Slicer brings these, and they are never replaced there.
BUNDLED_WITH_SLICER = ("numpy>=1.26", "packaging>=21", "pillow>=10", "scipy>=1.11", "SimpleITK>=2.4")
INSTALLED_BY_PANEL = (
    "torch>=2.5.1,!=2.9.*",
    "contourpy>=1.0.1",
    "einops>=0.6",
    "filelock>=3.12",
    "fpdf2>=2.9",
    "isal>=1.6",
    "matplotlib>=3.7",
    "monai>=1.5",
    "nibabel>=5.2",
    "safetensors>=0.4",
    "slicerio>=1.1",
    "tqdm>=4.60",
    "uharfbuzz>=0.39",
)
# Slicer 5.10 runs on pydicom 2, so the panel puts these into `worker_folder`.
DICOM_PACKAGES = ("highdicom>=0.28", "pydicom>=3.0.1", "pyjpegls>=1.0")
REQUIREMENTS = (*INSTALLED_BY_PANEL, *BUNDLED_WITH_SLICER, *DICOM_PACKAGES)

INSTALL_REMEDY = (
    "In Slicer, run a model in the ShuffleMixer panel once and let it install its packages. "
    "Elsewhere, run shufflemixer doctor."
)


def worker_folder() -> Path:
    """Packages that come first on the path of the worker and of train.py, and are not on Slicer's."""
    return Path(sysconfig.get_path("purelib")) / "ShuffleMixer-worker-packages"

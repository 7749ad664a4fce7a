"""Runs each Python example of the README and of the Python page, by itself, with the built-in models."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from Support.dicoms import slices, store
from Support.heads import made_up_head
from Support.phantoms import save

from ShuffleMixerCore.commands.demo import example_scan
from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.imaging.volume import Volume

ROOT = Path(__file__).parents[3]
PAGES = {page: (ROOT / page).read_text() for page in ("README.md", "Docs/reference/python.md")}
EXAMPLES = [
    pytest.param(page, match[1], id=f"{page}:{text.count(chr(10), 0, match.start()) + 1}")
    for page, text in PAGES.items()
    for match in re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S)
]


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    folder, ct = tmp_path_factory.mktemp("examples"), read_volume(example_scan())
    ct = Volume(ct.voxels[:, :, :14], ct.affine)  # the slices with the organs
    save(ct, folder / "ct.nii.gz")
    store(slices(ct.with_voxels(ct.voxels.clip(-1024))), folder / "dicom")
    head = made_up_head((-28, 12, 5), spacing=(2.0, 2.0, 5.0))
    affine = head.ct.affine.copy()
    affine[:3, 3] += np.subtract((-35, 12, 40), head.point)
    save(Volume(head.ct.voxels, affine), folder / "head.nii.gz")
    rng, radius = np.random.default_rng(0), np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)
    for name, core in {"t1": 60, "t1ce": 200, "t2": 170, "flair": 140}.items():
        voxels = (np.where(radius < 5, core, 100) + rng.normal(0, 10, radius.shape)) * (radius < 14)
        save(Volume(voxels.astype(np.int16), np.diag([2.0, 2, 2, 1])), folder / f"{name}.nii.gz")
    return folder


def test_no_example_is_passed_over():
    fences = [fence for text in PAGES.values() for fence in re.findall(r"(?im)^\s*```\s*py", text)]
    assert len(EXAMPLES) == len(fences) > 0


@pytest.mark.filterwarnings("ignore::ShuffleMixerCore.ShuffleMixerWarning")
@pytest.mark.parametrize(("page", "code"), EXAMPLES)
def test_an_example_runs_and_writes_what_it_saves(page, code, example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))
    exec(compile(code, page, "exec"), {"__name__": "__main__"})
    assert all(Path(name).exists() for name in re.findall(r'\.save\("(.*?)"\)', code))

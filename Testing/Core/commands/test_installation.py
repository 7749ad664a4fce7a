import os
import shutil
import subprocess
import sys

import slicerio


def test_the_demo_works_from_a_wheel_outside_the_checkout(root, tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    shutil.copytree(root / "ShuffleMixerCore", source / "ShuffleMixerCore")
    for name in ("pyproject.toml", "README.md", "LICENSE.txt"):
        shutil.copy(root / name, source)
    catalog = "ShuffleMixerCore/models/catalog"
    shutil.copytree(source / catalog / "hippocampus", source / catalog / "abdomen" / "stages" / "2-crop")
    shipped = {path.relative_to(source) for path in (source / catalog).rglob("*")}
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--target", site, source], check=True, capture_output=True)
    shutil.rmtree(source)
    work.mkdir()
    command, environment = (
        [sys.executable, "-m", "ShuffleMixerCore", "demo"],
        os.environ | {"PYTHONPATH": str(site)},
    )
    printed = subprocess.run(
        command, cwd=work, env=environment, check=True, capture_output=True, text=True
    ).stdout

    assert {path.relative_to(site) for path in (site / catalog).rglob("*")} == shipped
    assert (site / "ShuffleMixerCore" / "py.typed").is_file()
    assert (work / "shufflemixer-demo" / "abdomen.png").read_bytes().startswith(b"\x89PNG")
    assert (work / "shufflemixer-demo" / "abdomen.pdf").read_bytes().startswith(b"%PDF")
    written = slicerio.read_segmentation(str(work / "shufflemixer-demo" / "abdomen.seg.nrrd"))
    assert {"liver", "spleen", "aorta"} <= {segment["name"] for segment in written["segments"]}
    liver_ml = float(next(line for line in printed.splitlines() if "liver" in line).split()[2])
    assert 1000 < liver_ml < 3500

"""What the Extensions Index checks, as far as that needs no public address."""

import json
import re
import runpy
import shutil
import subprocess

import pytest
from PIL import Image

ADDRESS = "https://forge.example/lab/SlicerShuffleMixer"
FILES = ("CMakeLists.txt", "ShuffleMixer.json", "ShuffleMixer.s4ext", "pyproject.toml")


@pytest.fixture
def described(root):
    return runpy.run_path(str(root / "Resources" / "publish.py"))["described"]


def moved(root, folder, address):
    for name in FILES:
        shutil.copy(root / name, folder)
    text = (root / "pyproject.toml").read_text()
    (folder / "pyproject.toml").write_text(re.sub('Homepage = ".*"', f'Homepage = "{address}"', text))
    return folder


def test_the_files_hold_the_address_of_pyproject(root, described):
    assert all(path.read_text() == text for path, text in described(root).items()), "Run Resources/publish.py"


def test_one_new_address_gives_an_entry_that_the_index_accepts(root, described, tmp_path):
    texts = {path.name: text for path, text in described(moved(root, tmp_path, f"{ADDRESS}.git")).items()}
    entry, cmake = json.loads(texts["ShuffleMixer.json"]), texts["CMakeLists.txt"]
    assert (entry["scm_url"], entry["category"]) == (f"{ADDRESS}.git", "Segmentation")
    assert not any("example.org" in text for text in texts.values())
    assert re.findall(r"(?i)project\s*\(\s*(\w+)", cmake)[0] == "ShuffleMixer"
    for key in ("ICONURL", "SCREENSHOTURLS"):
        for url in re.findall(rf'set\(EXTENSION_{key} "([^"]+)"\)', cmake)[0].split():
            with Image.open(root / url.removeprefix(f"{ADDRESS}/raw/main/")) as picture:
                assert picture.format == "PNG"
    assert (root / "LICENSE.txt").is_file()


def test_a_repository_name_that_the_index_refuses_is_refused(root, described, tmp_path):
    with pytest.raises(SystemExit, match="begins with Slicer"):
        described(moved(root, tmp_path, "https://forge.example/lab/ShuffleMixer"))


def test_a_clone_with_its_history_stays_under_100_mb(root, tmp_path):
    if not (root / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    subprocess.run(["git", "clone", "-q", "--no-local", "--single-branch", root, tmp_path], check=True)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < 100 * 2**20

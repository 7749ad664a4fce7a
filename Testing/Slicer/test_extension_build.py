"""The real CMakeLists.txt, run with stand-ins for Slicer's macros."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

USE_THE_MODULE = """
import sys
from pathlib import Path
from Host import application, user

module = application.loadModule(Path(sys.argv[1]))
panel = user.Panel(application.openPanel(module))
assert "scipy" not in sys.modules, "it would slow every start of Slicer"
module.runTest()
import ShuffleMixerCore
print(ShuffleMixerCore.__file__, "torch" in sys.modules, len(user.segmentations()))
application.closePanel(panel.widget)
"""


def filesUnder(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in files}


def keywords(path):
    lines = path.read_text().splitlines()
    return dict(line.split(" ", 1) for line in lines if line and not line.startswith("#"))


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    if not shutil.which("cmake"):
        pytest.skip("cmake is not installed; .ci/system-packages installs it")
    folder = tmp_path_factory.mktemp("build")
    for arguments in (
        ["-S", ROOT, "-B", folder, f"-DSlicer_DIR={ROOT / 'Testing' / 'Host' / 'cmake'}"],
        ["--build", folder],
        ["--install", folder, "--prefix", folder / "Extensions für Slicer"],
    ):
        subprocess.run(["cmake", *arguments], check=True)
    return folder


@pytest.fixture
def installed(build):
    return build / "Extensions für Slicer" / "lib" / "Slicer-5.10" / "qt-scripted-modules"


def test_every_file_of_the_module_the_core_and_the_models_is_installed(installed):
    module = filesUnder(ROOT / "ShuffleMixerSeg") - {"CMakeLists.txt"}
    core = {f"ShuffleMixerCore/{name}" for name in filesUnder(ROOT / "ShuffleMixerCore")}
    assert filesUnder(installed) == module | core
    for model in ("abdomen", "brain-tumor"):
        assert f"ShuffleMixerCore/models/catalog/{model}/weights.safetensors" in core


def test_the_installed_extension_passes_its_self_test_without_torch_in_slicers_process(installed, tmp_path):
    run = subprocess.run(
        [sys.executable, "-c", USE_THE_MODULE, installed / "ShuffleMixerSeg.py"],
        env={**os.environ, "PYTHONPATH": f"{installed}{os.pathsep}{ROOT / 'Testing'}"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.strip() == f"{installed / 'ShuffleMixerCore' / '__init__.py'} False 0"


def test_cmake_the_s4ext_file_and_the_catalog_entry_agree(build):
    description = keywords(ROOT / "ShuffleMixer.s4ext")
    assert keywords(build / "ShuffleMixer.s4ext").items() <= description.items()
    entry = json.loads((ROOT / "ShuffleMixer.json").read_text())
    assert entry["build_dependencies"] == description["depends"].split() == ["PyTorch"]
    assert [entry[key] for key in ("category", "scm_url", "scm_revision")] == [
        description[key] for key in ("category", "scmurl", "scmrevision")
    ]
    for key in ("iconurl", "screenshoturls"):
        assert (ROOT / description[key].removeprefix(f"{description['homepage']}/raw/main/")).is_file()


def test_the_modules_folder_is_one_that_slicer_accepts_by_drag_and_drop():
    (script,) = (ROOT / "ShuffleMixerSeg").glob("*.py")  # Slicer loads each of them as a module
    classes = [node for node in ast.parse(script.read_text("ascii")).body if isinstance(node, ast.ClassDef)]
    bases = {node.name: [ast.unparse(base) for base in node.bases] for node in classes}
    assert bases[script.stem] == ["ScriptedLoadableModule"]

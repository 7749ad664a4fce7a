"""`train.py` in a Slicer that has loaded an older pydicom."""

import shutil
import subprocess
import sys
from pathlib import Path

import pydicom

from ShuffleMixerCore.runtime.packages import worker_folder

OLD_SLICER = """
import runpy, sys, sysconfig
site, script = sys.argv[1:]
sys.path.insert(0, site)
get_path = sysconfig.get_path
sysconfig.get_path = lambda name, *rest: site if name == "purelib" else get_path(name, *rest)
import pydicom
assert pydicom.__version__ == "2.4.4"
sys.argv = [script, "--help"]
try:
    runpy.run_path(script, run_name="__main__")
except SystemExit:
    import ShuffleMixerCore.files.dicom.pixels
    print(sys.modules["pydicom"].__version__)
"""


def test_the_script_reads_dicom_with_the_pydicom_that_the_panel_installed(root, tmp_path):
    (tmp_path / "pydicom.py").write_text("__version__ = '2.4.4'")
    shutil.copytree(Path(pydicom.__file__).parent, tmp_path / worker_folder().name / "pydicom")
    command = [sys.executable, "-c", OLD_SLICER, tmp_path, root / "ShuffleMixerCore" / "train.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.stdout.splitlines()[-1] == pydicom.__version__, result.stderr

"""A package that does not load is the computer's fault, and every entry says what to do about it."""

import os
import subprocess
import sys

import pytest

from ShuffleMixerCore.worker import messages

TRAIN = ["--data", "d", "--output", "o"]
ENTRIES = {
    "worker": ["-m", "ShuffleMixerCore.worker"],
    "command": ["-m", "ShuffleMixerCore", "train", *TRAIN],
    "script": ["ShuffleMixerCore/train.py", *TRAIN],
    "doctor": ["-m", "ShuffleMixerCore", "doctor"],
}


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("error", ["OSError(126, 'Error loading fbgemm.dll')", "ImportError('no _C.dll')"])
def test_a_torch_that_does_not_load_is_explained(root, tmp_path, entry, error):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").write_text(f"raise {error}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, *ENTRIES[entry]], cwd=root, env=environment, text=True, **pipes
    ) as run:
        if entry == "worker":
            print(messages.encode(1, messages.DeviceRequest()), file=run.stdin, flush=True)
            output = next(line for line in run.stdout if '"type": "progress"' not in line)
        else:
            output = run.stdout.read()
    assert all(words in output for words in ("PyTorch does not load", ".dll", "Visual C++", "PyTorch Utils"))
    assert "Traceback" not in output

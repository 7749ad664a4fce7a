import subprocess
import sys

import numpy as np
import pytest
from Support.phantoms import phantom, save

from ShuffleMixerCore.files import read_ahead
from ShuffleMixerCore.files.read_ahead import reading_ahead
from ShuffleMixerCore.files.source import Source
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT


def test_the_scan_is_read_when_the_block_ends(scan_file):
    with reading_ahead({"ct": Source(scan_file)}, SILENT) as read:
        pass
    scan_file.unlink()
    assert np.array_equal(read(SILENT)["ct"].voxels, phantom(9)[0].voxels)


def test_warnings_and_errors_wait_until_the_volumes_are_asked_for(monkeypatch):
    def faulty(_sources, progress):
        progress.warn("A slice is missing.")
        raise InputError("It is cut off.")

    monkeypatch.setattr(read_ahead, "read_sources", faulty)
    progress, warnings = SILENT.recording()
    with reading_ahead({}, progress) as read:
        pass
    assert warnings == []
    with pytest.raises(InputError, match="cut off"):
        read(progress)
    assert warnings == ["A slice is missing."]


def test_an_error_in_the_block_stops_the_reading(monkeypatch):
    def endless(_sources, progress):
        while True:
            progress.update(0)

    monkeypatch.setattr(read_ahead, "read_sources", endless)
    with pytest.raises(InputError, match="No weights"), reading_ahead({}, SILENT):
        raise InputError("No weights.")


def test_segment_imports_torch_late_and_no_reader_that_a_nifti_file_does_without(ball_model, tmp_path):
    script = (
        "import sys; import ShuffleMixerCore.commands.segment; assert 'torch' not in sys.modules; "
        "from ShuffleMixerCore.commands.cli import main; assert main() == 0; "
        "assert not {'SimpleITK', 'highdicom', 'monai'} & sys.modules.keys()"
    )
    scan, mask = save(phantom()[0], tmp_path / "ct.nii.gz"), tmp_path / "mask.nii.gz"
    command = [sys.executable, "-c", script, "segment", scan, "--model", ball_model, "--output", mask]
    assert subprocess.run(command, check=False).returncode == 0

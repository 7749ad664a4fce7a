"""Paths on Windows need not have a common root."""

from pathlib import PureWindowsPath

from ShuffleMixerCore.training.data.naming import case_names


class AbsoluteWindowsPath(PureWindowsPath):
    def absolute(self):
        return self


def test_scans_of_one_name_on_two_drives_are_told_apart():
    scans = [AbsoluteWindowsPath(r"C:\a\ct.nii.gz"), AbsoluteWindowsPath(r"\\lab\scans\ct.nii.gz")]
    assert case_names(scans) == ["C:/a/ct.nii.gz", "//lab/scans/ct.nii.gz"]

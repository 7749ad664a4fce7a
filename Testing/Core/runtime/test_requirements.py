"""The one list of requirements, against what the code imports and what Slicer brings."""

import importlib.metadata
import sys

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from Support.environments import BUNDLED

from ShuffleMixerCore.runtime.packages import (
    BUNDLED_WITH_SLICER,
    DICOM_PACKAGES,
    INSTALLED_BY_PANEL,
    name_of,
)


def test_the_installed_package_asks_for_that_list(root):
    from setuptools.config.pyprojecttoml import read_configuration

    listed = read_configuration(root / "pyproject.toml")["project"]["dependencies"]
    ours = (*INSTALLED_BY_PANEL, *DICOM_PACKAGES, *BUNDLED_WITH_SLICER)
    assert sorted(text.partition("#")[0].strip() for text in listed) == sorted(ours)


@pytest.mark.parametrize("bundled", BUNDLED.values(), ids=BUNDLED)
def test_the_packages_that_are_left_to_slicer_are_there_in_a_fitting_version(bundled):
    for requirement in map(Requirement, BUNDLED_WITH_SLICER):
        assert bundled[requirement.name.lower()] in requirement.specifier


def test_every_package_that_the_core_imports_is_bundled_by_slicer_or_installed_by_the_panel():
    graph = grimp.build_graph("ShuffleMixerCore", include_external_packages=True, cache_dir=None)
    imported = {name.partition(".")[0] for name in graph.modules} - {"ShuffleMixerCore"}
    providers = importlib.metadata.packages_distributions()
    needed = {providers[name][0].lower() for name in imported - sys.stdlib_module_names}
    installed = set(map(name_of, INSTALLED_BY_PANEL + DICOM_PACKAGES))
    assert {"torch", "nibabel"} <= needed
    assert needed - installed - BUNDLED["5.10"].keys() == set()


def test_the_workers_packages_need_nothing_that_their_installation_leaves_out():
    def dependencies(names):
        listed = [Requirement(text) for name in names for text in importlib.metadata.requires(name) or []]
        return {canonicalize_name(each.name) for each in listed if not each.marker or each.marker.evaluate()}

    own = set(map(name_of, DICOM_PACKAGES))
    assert dependencies(own) - own - set(map(name_of, INSTALLED_BY_PANEL)) - BUNDLED["5.10"].keys() == set()

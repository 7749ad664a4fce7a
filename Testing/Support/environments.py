"""Python environments and made-up wheels for the tests of installing."""

import importlib.metadata
import sysconfig
import venv
import zipfile
from pathlib import Path

# From Slicer's SuperBuild folder. For packaging and pillow, the oldest that it can plausibly hold.
BUNDLED = {
    "5.10": {"numpy": "2.0.2", "scipy": "1.13.1", "simpleitk": "2.5.2", "packaging": "21", "pillow": "10"},
    "5.12": {"numpy": "2.4.6", "scipy": "1.17.1", "simpleitk": "2.5.5", "packaging": "21", "pillow": "10"},
}


class Environment:
    """Empty but for links to the named packages of the tests' own."""

    def __init__(self, folder, *linked):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin" / "python"
        self.site = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
        self.link(*linked)

    def link(self, *names):
        for found in map(importlib.metadata.distribution, names):
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                (self.site / top).symlink_to(found.locate_file(top))

    def installed(self):
        found = importlib.metadata.distributions(path=[str(self.site)])
        return {each.name.lower(): each.version for each in found}


def wheel(folder, name, version, *requires, files=()):
    """`files` are pairs of a path and its bytes. They come after the metadata, and are not compressed."""
    name = name.replace("-", "_")
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            f"{info}/METADATA", "\n".join([*lines, *(f"Requires-Dist: {x}" for x in requires), ""])
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
        for file, content in files:
            entry = zipfile.ZipInfo(file)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, content)
    return path

"""Writes the address in pyproject.toml into the files that describe the extension.

The Extensions Index reads addresses out of CMakeLists.txt as text, so they cannot be variables there.
"""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def described(root: Path) -> dict[Path, str]:
    """Each file's text with the present address."""
    address = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["urls"]["Homepage"]
    if not (match := re.fullmatch(r"(https://[\w./-]+/Slicer[\w-]+)(\.git|/)?", address)):
        raise SystemExit(
            f"{address} will not do. In pyproject.toml, give the https address of a repository whose name "
            "begins with Slicer."
        )
    old = re.search(r'EXTENSION_HOMEPAGE "(.+)"', (root / "CMakeLists.txt").read_text("utf-8"))
    assert old
    files = (root / name for name in ("CMakeLists.txt", "ShuffleMixer.json", "ShuffleMixer.s4ext"))
    return {path: path.read_text("utf-8").replace(old[1], match[1]) for path in files}


if __name__ == "__main__":
    for path, text in described(ROOT).items():
        path.write_text(text, "utf-8")

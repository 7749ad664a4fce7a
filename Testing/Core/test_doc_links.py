"""The docs' links lead somewhere, and the paths that docs and code name exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ("Benchmarks", "Docs", "Resources", "ShuffleMixerCore", "ShuffleMixerSeg", "Testing", ".ci")
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("Docs/**/*.md")),
    *sorted(ROOT.glob("Testing/**/*.md")),
]
CORE_FOLDERS = [path.parent.name for path in ROOT.glob("ShuffleMixerCore/*/__init__.py")]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link's file and anchor."""
    for target in re.findall(r"\]\(([^):]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [
        (file, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


def missing_paths(text):
    """Paths start at the repository's root, or for a Python file also in the core. NAME is a placeholder."""
    rooted = re.findall(rf"(?<![\w/.])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w./-]*\w", text)
    in_core = re.findall(rf"(?<![\w/.])(?:{'|'.join(CORE_FOLDERS)})/[\w/]+\.py", text)
    paths = [*rooted, *(f"ShuffleMixerCore/{path}" for path in in_core)]
    return [path for path in paths if not (ROOT / path.partition("NAME")[0]).exists()]


@each_page
def test_every_link_and_anchor_exists(page):
    assert broken_links(page) == []


@each_page
def test_every_path_that_a_page_names_exists(page):
    assert missing_paths(page.read_text(encoding="utf-8")) == []


def test_every_page_that_the_code_names_exists():
    patterns = [f"{folder}/**/*.{ending}" for folder in FOLDERS for ending in ("py", "json", "ui")]
    files = {file for pattern in patterns for file in ROOT.glob(pattern)} - {Path(__file__)}
    named = {page for file in files for page in re.findall(r"Docs/[\w/-]+\.md", file.read_text("utf-8"))}
    assert named
    assert [page for page in named if not (ROOT / page).is_file()] == []


def test_the_index_lists_every_page():
    listed = {file for file, _ in links(ROOT / "Docs" / "README.md")}
    assert listed == {page.resolve() for page in ROOT.glob("Docs/*/**/*.md")}


def test_a_wrong_link_anchor_or_path_is_found(tmp_path):
    page = tmp_path.resolve() / "page.md"
    page.write_text("# The `run`'s folder\n\n[a](#the-runs-folder) [b](page.md#gone) [c](gone.md)")
    assert broken_links(page) == [(page, "gone"), (page.with_name("gone.md"), "")]
    assert missing_paths("`Docs/README.md`, Docs/gone.md and `models/gone.py`.") == [
        "Docs/gone.md",
        "ShuffleMixerCore/models/gone.py",
    ]

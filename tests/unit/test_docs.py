"""The manual's links resolve, and what it says of the tree is true."""

import re
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "rehearsal_pipeline"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
DEVELOPMENT = ROOT / "docs" / "development.md"
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *MANUAL,
    *sorted(ROOT.glob("fixtures/*/README.md")),
]
MAX_PAGES = 27
# Besides the files at the top, these may send a reader to a page of the manual.
FOLDERS = (".ci", "benchmarks", "deploy", "examples", "fixtures", "rehearsal_pipeline", "tests")


@cache
def prose(page):
    """The page without its code blocks."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    return [target for target in targets if "://" not in target]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"]


def pictured():
    """The paths in the picture of the architecture. Two spaces of indent are one level."""
    picture = re.search(r"(?s)## Architecture.*?```text\n(.*?)```", DEVELOPMENT.read_text("utf-8"))
    parts = []
    for indent, name in re.findall(r"(?m)^( *)(\w+(?:/|\.py))", picture[1]):
        parts = [*parts[: len(indent) // 2], name]
        yield PACKAGE.joinpath(*parts)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_relative_link_and_anchor_resolves(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_each_page_that_another_file_mentions_exists():
    files = [path for path in ROOT.iterdir() if path.is_file()]
    for folder in FOLDERS:
        files += files_in(ROOT / folder)
    mentions = [
        (str(path.relative_to(ROOT)), link.decode())
        for path in files
        for link in re.findall(rb"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", path.read_bytes())
    ]
    assert mentions
    assert [(file, link) for file, link in mentions if not resolves(link, ROOT / "README.md")] == []


def test_the_readme_lists_each_page():
    listed = {ROOT / link for link in links(ROOT / "README.md")}
    assert [page.name for page in MANUAL if page not in listed] == []


def test_the_manual_stays_short():
    assert len(MANUAL) <= MAX_PAGES


def test_the_picture_of_the_architecture_has_each_folder_and_nothing_that_is_gone():
    shown = set(pictured())
    assert {path.parent for path in files_in(PACKAGE)} - {PACKAGE} - shown == set()
    assert [path for path in shown if not path.exists()] == []


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_each_python_file_that_a_page_names_exists(page):
    named = re.findall(r"\b\w+(?:/\w+)+\.py\b", page.read_text("utf-8"))
    assert [
        name for name in named if not ((ROOT / name).exists() or (PACKAGE / name).exists())
    ] == []

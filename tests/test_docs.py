"""The manual's code runs, and its links lead somewhere.

A page's Python blocks run in order, in one process and an empty folder. One fenced as `python fragment` is only parsed.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```python( fragment)?\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

# What a page takes for granted. Every other page runs as a reader would paste it.
GIVEN = {
    "architecture.md": "from dyngraph._core.tables.rows import unary",
}


def program(page):
    """The page with all but its code blanked, so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    code = ""
    for block in BLOCK.finditer(text):
        source = textwrap.dedent(block[2])
        compile(source, page.name, "exec")
        if not block[1]:
            code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + source
    return code


def run(page, folder):
    given = GIVEN.get(page.name, "")
    script = folder / "page.py"
    script.write_text(f"exec({given!r}){program(page)}", encoding="utf-8")
    return subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_the_code_of_a_page_runs(page, tmp_path):
    done = run(page, tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_failing_block_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A\n```python\nx = 0\n```\n```python fragment\nabsent\n```\n```python\n1 / x\n```\n")
    assert re.search(r"line 9\b.*ZeroDivisionError", run(page, tmp_path).stderr, re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", re.sub(r"`[^`]*`", "", prose(page))):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.name}: {path}#{anchor}"


def test_links_within_the_repository_lead_to_files_and_headings():
    assert [link for page in PAGES for link in broken_links(page)] == []


def test_a_link_to_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `out=` way\n[a](#the-out-way) [b](page.md#gone) [c](gone.md) [d](https://example.org/#e)")
    assert list(broken_links(page)) == ["page.md: page.md#gone", "page.md: gone.md#"]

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

IMPORTS = "import dyngraph, dyngraph as dg, dyngraph.nn.functional as F\nfrom dyngraph import nn, optim\n"
MODEL = "model = nn.Sequential(nn.Linear(4, 3))\nx = dg.randn(2, 4)\n"
# What a page takes for granted, besides IMPORTS.
GIVEN = {
    "activations.md": MODEL,
    "architecture.md": "from dyngraph._core.rows import unary",
    "autograd.md": "blocks = [nn.Tanh(), nn.Tanh()]",
    "cuda.md": MODEL,
    "data.md": """
images, labels = dg.randn(10, 4), dg.arange(10)
loader = dg.utils.data.DataLoader(range(10), batch_size=2, shuffle=True)""",
    "distributions.md": MODEL
    + "state, reward, mean, std, decoder, error = x, 1.0, dg.zeros(4), dg.ones(4), model, dg.sum",
    "files.md": """
model = nn.Sequential(nn.Conv2d(3, 16, 3))
optimizer, step = optim.Adam(model.parameters()), 0
dg.save(nn.Sequential(nn.Linear(2, 2), nn.ReLU()), 'model.ckpt')""",
    "optimizers.md": """
model = nn.Sequential()
model.head = nn.Linear(4, 3)
params, loss_fn, batches = model.parameters(), F.mse_loss, [(dg.randn(2, 4), dg.randn(2, 3))]
step, grad, value, path = 0, dg.ones(3), dg.ones(3), 'run.ckpt'""",
    "sequences.md": "q, k, v = dg.randn(3, 1, 2, 5, 8)\nsequences = [dg.randn(3, 16), dg.randn(5, 16)]",
}
# Readers start from these, so they must import what they use.
SELF_CONTAINED = {"README.md", "tutorial.md"}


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
    given = "" if page.name in SELF_CONTAINED else IMPORTS + GIVEN.get(page.name, "")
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


def test_links_within_the_repository_lead_to_files():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        targets = re.findall(r"\]\(([^):#]+)[)#]", prose)
        broken += [f"{page.name}: {target}" for target in targets if not (page.parent / target).exists()]
    assert broken == []

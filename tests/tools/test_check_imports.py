import subprocess
import sys
from pathlib import Path
from runpy import run_path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools/check_imports.py"
violations = run_path(str(SCRIPT))["violations"]

TREE = [
    "__init__.py", "cuda.py", "nn/__init__.py", "random/__init__.py", "_core/__init__.py", "_core/tensor.pyx",
    "_core/engine.pyx", "_core/ops/__init__.py", "_core/ops/views.pyx", "_core/ops/sums.pyx", "_core/cpu/__init__.py",
    "_core/cpu/loops.pyx", "_core/cuda/__init__.py",
]  # fmt: skip


def package(root, sources):
    for name, text in (dict.fromkeys(TREE, "") | sources).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("random/__init__.py", "from ..nn import Module", "random imports nn"),
        ("random/__init__.py", "from .. import cuda", "random imports cuda"),
        ("random/__init__.py", "import os, dyngraph.nn as layers", "random imports nn"),
        ("random/__init__.py", "def late():\n    from dyngraph import nn", ":2: random imports nn"),
        ("random/__init__.py", "import_module('..nn', __package__)", "random imports nn"),
        ("nn/__init__.py", "import dyngraph", "nn imports __init__"),
        ("nn/__init__.py", "from .. import Tensor", "nn imports __init__"),
        ("_core/tensor.pyx", "from .ops.views cimport reshape", "_core.tensor imports _core.ops"),
        ("_core/tensor.pxd", "cimport dyngraph._core.engine", "_core.tensor imports _core.engine"),
        ("_core/tensor.pyx", "from . cimport (\n    tensor,  # (a)\n    engine as walk,\n)", "imports _core.engine"),
        ("_core/tensor.pyx", "from . \\\n    cimport tensor, \\\n    engine", "imports _core.engine"),
        ("_core/ops/views.pyx", "from ..engine import run_backward", "_core.ops imports _core.engine"),
        ("_core/ops/views.pyx", "from ..cpu.loops cimport *", "must not know each other"),
        ("_core/ops/views.pyx", "from .. import cuda", "must not know each other"),
        ("_core/cpu/loops.pyx", "from ..ops cimport views", "must not know each other"),
        ("_core/cuda/__init__.py", "from ..cpu import loops", "must not know each other"),
        ("_core/extra.py", "from .tensor import Tensor", "dyngraph._core.extra is in no layer"),
        ("nn/__init__.py", "import torch.nn as nn", "must not import torch"),
        ("nn/__init__.py", "if True: from torch import Tensor", "must not import torch"),
        ("nn/__init__.py", "__import__('torch')", "must not import torch"),
        ("_core/tensor.pyi", "from torch import Tensor", "must not import torch"),
        ("_core/tensor.pyi", "from ..random import Generator", "_core.tensor imports random"),
        ("distributed/reducer.py", "if TYPE_CHECKING:\n    from ..nn import Module", "distributed imports nn"),
        ("fft/__init__.py", "_import_module('dyngraph.nn')", "fft imports nn"),
        ("random/__init__.py", "import_module(f'dyngraph.nn.{name}')", "random imports nn"),
        ("random/__init__.py", "import_module(f'{PACKAGE}.nn')", "computed name"),
        ("random/__init__.py", "import_module('dyngraph' + name)", "computed name"),
        ("random/__init__.py", "importlib.import_module(name)", "computed name"),
        ("nn/__init__.py", "from .._core.tensor import Tensor", "no deeper than _core"),
        ("nn/__init__.py", "from .._core import engine", "no deeper than _core"),
        ("_operations.pyi", "from dyngraph._core.tensor import Tensor", "no deeper than _core"),
    ],
)
def test_a_forbidden_import_is_reported_with_its_file(tmp_path, name, text, complaint):
    [found] = violations(package(tmp_path, {name: text}))
    assert name in found
    assert complaint in found


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cuda.py", "from .random import seed"),
        ("_core/engine.pyx", "from .ops.views cimport reshape\nfrom libc.stdint cimport int64_t"),
        ("_core/ops/views.pyx", "from . cimport sums\nfrom ..tensor cimport Tensor\nimport random"),
        ("nn/_operations.pyi", "from dyngraph._core import Tensor"),
        ("_core/cpu/loops.pyx", "import_module(f'{__package__}.simd.{name}')"),
        ("compat/names.py", "import_module(name)"),
        ("_core/tensor.pyx", '"""Not this:\n\nimport torch\n"""\n# nor: import torch\ntext = "a: import torch"'),
    ],
)
def test_downward_imports_and_prose_pass(tmp_path, name, text):
    assert violations(package(tmp_path, {name: text})) == []


def test_a_cycle_in_the_core_is_found_through_pxd_files(tmp_path):
    sources = {"_core/ops/views.pxd": "from .sums cimport total", "_core/ops/sums.pyx": "from .views import reshape"}
    [found] = violations(package(tmp_path, sources))
    assert all(word in found for word in ("cycle", "ops.views", "ops.sums"))


@pytest.mark.parametrize(
    "sources",
    [
        {"nn/a.py": "from .b import x", "nn/b.py": "if TYPE_CHECKING:\n    from .a import y"},
        {"nn/a.pyi": "from .b import x", "nn/b.py": "def late():\n    from . import a"},
        {"nn/__init__.py": "_import_on_first_use(__name__, 'b a')", "nn/a.py": "from . import Module"},
        {"nn/a.py": "from .tools.b import x", "nn/tools/b.py": "", "nn/tools/__init__.py": "from ..a import y"},
        {"nn/a.py": "from ..optim.b import x", "nn/b.py": "", "optim/a.py": "from ..nn.b import y", "optim/b.py": ""},
    ],
    ids=["for type checkers", "a stub and a function", "on first use", "through an __init__", "between neighbours"],
)
def test_a_cycle_is_found_in_any_layer(tmp_path, sources):
    [found] = violations(package(tmp_path, sources))
    assert "cycle" in found


def test_a_directory_without_sources_does_not_pass(tmp_path):
    assert violations(tmp_path)


@pytest.mark.parametrize(("text", "status"), [("import math", 0), ("import torch", 1)])
def test_the_exit_status_tells_the_verdict(tmp_path, text, status):
    command = [sys.executable, SCRIPT, package(tmp_path, {"cuda.py": text})]
    assert subprocess.run(command, capture_output=True).returncode == status

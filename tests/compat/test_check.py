from textwrap import dedent

import pytest

from dyngraph.compat.command import main


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Checks the folder `src`. The folder `site` holds libraries."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site")

    def run(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(text))
        return main(["check", "src"]), capsys.readouterr().out.replace(f"{tmp_path}/", "").splitlines()

    return run


def test_it_lists_what_is_missing_and_nothing_else(check):
    program = """\
        import os, torch as th, torch.nn.functional as F
        from torch.optim.adamw import AdamW
        from torch.nn import NoSuchLayer, init
        th.compile(th.ones(3).sum), th.float32.itemsize, os.nothing, init.zeros_, th.__version__.split
        F.no_such_function(th.Tensor.no_such_method).sum()
        F.no_such_function
        th.backends.cudnn.new_flag = True
        def export(model, trace=th.jit.trace):
            save = th.jit.save
            if model:
                save(model.to(th.float8_e5m2))
        raise SystemExit("must not run")"""
    assert check({"src/a.py": program, "src/.hidden/a.py": program}) == (
        1,
        [
            "src/a.py:5: torch.Tensor.no_such_method",
            "src/a.py:11: torch.float8_e5m2",
            "src/a.py:11: torch.jit.save",
            "src/a.py:3: torch.nn.NoSuchLayer",
            "src/a.py:5: torch.nn.functional.no_such_function (and 1 more)",
            "Files checked: 1. Names that dyngraph lacks: 5.",
        ],
    )


def test_a_mention_is_no_use(check):
    program = """
        import torch, typing, torch.distributed.fsdp
        from torch.distributed.tensor import DTensor
        if typing.TYPE_CHECKING:
            from torch import OnlyInStubs
        SIZES = {torch.float8_e4m3fn: 1}
        Either = DTensor | torch.Tensor
        class Mine(torch.jit.ScriptModule):
            other: torch.fx.Proxy
            def forward(self, x: DTensor, torch=None) -> torch.Future[int]:
                return isinstance(x, (DTensor, int)) or isinstance(x, DTensor) or torch.onnx.export()
        def wide(x):
            return x.dtype == torch.uint16 or x.dtype in (torch.uint32, torch.uint64) or torch.iinfo(torch.uint16)"""
    assert check({"src/a.py": program}) == (0, ["Files checked: 1. Names that dyngraph lacks: 0."])


def test_it_follows_imports_to_what_the_program_needs_of_a_library(check):
    files = {
        "src/a.py": "import lazy\nfrom library import Model\nModel().fit()\nlazy.convert()",
        "site/library/__init__.py": "from .models import *\nfrom . import broken\nraise SystemExit",
        "site/library/broken.py": "def (",
        "site/library/unused.py": "import torch\ntorch.jit.load()",
        "site/library/base.py": """\
            from torch import jit
            import library
            jit.freeze(None)
            class Base:
                def forward(self):
                    jit.trace(self)
                def export(self):
                    jit.save(self)""",
        "site/library/models.py": """\
            import torch
            from .base import Base
            class Model(Base):
                def fit(self, sharded):
                    if sharded:
                        torch.distributed.init_device_mesh(), torch.of_an_older_version()
                    import other
                    other.step()
            def never_called():
                torch.jit.load()""",
        "site/other.py": "import torch\ndef step():\n    torch.quantize_per_tensor()",
        "site/lazy/__init__.py": "import typing\nif typing.TYPE_CHECKING:\n    from .inner import convert",
        "site/lazy/inner.py": "from torch.onnx import export\ndef convert():\n    export()",
    }
    assert check(files) == (
        1,
        [
            "Libraries use these only under conditions, which may never hold:",
            "site/library/models.py:6: torch.distributed.init_device_mesh",
            "The program, or a library on its behalf, uses these:",
            "site/library/base.py:3: torch.jit.freeze",
            "site/library/base.py:6: torch.jit.trace",
            "site/lazy/inner.py:3: torch.onnx.export",
            "site/other.py:3: torch.quantize_per_tensor",
            "Files checked: 1. Names that dyngraph lacks: 4.",
        ],
    )


def test_a_subclass_of_a_missing_class_counts_once_it_is_made(check):
    status, lines = check({"src/a.py": "import torch\nclass Mine(torch.jit.ScriptModule): ...\nMine()"})
    assert (status, lines[0]) == (1, "src/a.py:2: torch.jit.ScriptModule")


@pytest.mark.parametrize(("text", "status"), [("import torch.nn", 0), ("def (", 2), (None, 2)])
def test_it_passes_only_what_it_could_read(tmp_path, text, status):
    if text:
        (tmp_path / "a.py").write_text(text)
    assert main(["check", str(tmp_path / "a.py")]) == status

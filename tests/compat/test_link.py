"""`link`, in throwaway virtual environments. They borrow dyngraph, NumPy and pytest from this one, but not PyTorch."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import dyngraph as dg
from dyngraph.compat.command import main

pytestmark = pytest.mark.slow
PROGRAM = "import torchvision, torch.nn as nn, dyngraph; assert nn.Linear is dyngraph.nn.Linear"


class Environment:
    def __init__(self, folder):
        self.folder, borrowed = folder, folder.with_name("borrowed")
        venv.create(folder, symlinks=True)
        borrowed.mkdir()
        for each in Path(sysconfig.get_path("purelib")).iterdir():
            if not each.name.startswith(("torch", "functorch", "dyngraph")):
                (borrowed / each.name).symlink_to(each)
        (borrowed / "dyngraph").symlink_to(Path(dg.__file__).parent)
        (self.site,) = folder.glob("lib/*/site-packages")
        (self.site / "borrowed.pth").write_text(str(borrowed))

    def __call__(self, *words, program="python", status=0):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.folder / "bin" / program, *words]
        done = subprocess.run(command, cwd=self.folder.parent, env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def link(self, status=0):
        return self("-m", "dyngraph", "link", status=status)

    def files(self):
        return {path for path in self.folder.rglob("*") if "__pycache__" not in path.parts}


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "with space")


def test_scripts_subprocesses_pytest_and_torchrun_get_dyngraph(environment, tmp_path):
    environment.link()
    environment("-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {PROGRAM!r}], check=True)")
    (tmp_path / "test_one.py").write_text(f"def test_one():\n    {PROGRAM}")
    assert "1 passed" in environment("-m", "pytest", "test_one.py")
    (tmp_path / "rank.py").write_text(f"{PROGRAM}; import os; print('rank', os.environ['RANK'])")
    assert environment("--standalone", "rank.py", program="torchrun") == "rank 0\n"
    assert environment("-m", "torch.distributed.run", "rank.py") == "rank 0\n"


def test_pip_takes_it_for_pytorch_and_undoes_it(environment, tmp_path):
    pytest.importorskip("pip")
    before = environment.files()
    environment.link()
    environment.link()
    needs = "torch>=2.4", "torch==2.13.0", "torch~=2.13.0", "torch<3", "torchvision==0.28.0", "torchvision>=0.15"
    with zipfile.ZipFile(wheel := tmp_path / "library-1-py3-none-any.whl", "w") as archive:
        lines = "Metadata-Version: 2.1", "Name: library", "Version: 1", *(f"Requires-Dist: {each}" for each in needs)
        archive.writestr("library-1.dist-info/METADATA", "\n".join(lines))
        archive.writestr("library-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        archive.writestr("library-1.dist-info/RECORD", "")
    assert "Would install library-1\n" in environment("-m", "pip", "install", "--no-index", "--dry-run", wheel)
    environment("-c", PROGRAM)
    environment("-m", "pip", "uninstall", "-y", "torch")
    assert environment.files() == before
    assert "No module named 'torch'" in environment("-c", "import torch", status=1)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("torch-2.1.dist-info/METADATA", "torch 2.1 is installed"),
        ("torchvision-2.1.dist-info/METADATA", "torchvision 2.1 is installed"),
        ("torch/__init__.py", "`import torch` finds"),
        ("../../../bin/torchrun", "is in the way"),
    ],
)
def test_it_changes_nothing_where_pytorch_is(environment, file, message):
    (environment.site / file).parent.mkdir(exist_ok=True)
    (environment.site / file).write_text(f"Name: {file.partition('-')[0]}\nVersion: 2.1\n")
    before = environment.files()
    assert message in environment.link(status=2) and environment.files() == before


def test_a_failure_halfway_leaves_nothing(environment):
    code = "import os, pathlib, runpy; pathlib.Path.chmod = lambda *_: os.stat('')"
    code += "; runpy.run_module('dyngraph', {}, '__main__')"
    before = environment.files()
    assert "nothing has changed" in environment("-c", code, "link", status=2) and environment.files() == before


def test_it_refuses_outside_a_virtual_environment(monkeypatch, capsys):
    monkeypatch.setattr(sys, "prefix", sys.base_prefix)
    assert main(["link"]) == 2 and "not a virtual environment" in capsys.readouterr().err


def test_a_running_process_can_switch_until_pytorch_is_imported(python):
    assert python("-c", f"from dyngraph.compat import install; install(); install(); {PROGRAM}").returncode == 0
    done = python("-c", "import torch; from dyngraph.compat import install; install()", torch="")
    assert "RuntimeError: install: torch has been imported already" in done.stderr

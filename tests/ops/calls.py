"""Which public names do tests call? As a program, this runs pytest and writes the names that no passing test called.

The tests are compiled so that each call first shows what it is about to call. That is the object itself, so a comment,
a string, a call that never runs, and NumPy's or PyTorch's function of the same name all count for nothing.
"""

import ast
import builtins
import inspect
import subprocess
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path

import numpy as np
import pytest

import dyngraph as dg

TESTS = Path(__file__).resolve().parents[1]
OWNERS = {"dg": dg, "Tensor": dg.Tensor, "F": dg.nn.functional}


def public_names():
    """Each object by a name such as `dg.add`, `Tensor.add_` or `F.relu`."""
    operators = {name for name in dir(np.ndarray) if name in dir(int) or "matmul" in name}
    operators -= {*dir(object), "__bool__", "__float__", "__index__", "__int__"}
    found = {
        f"{prefix}.{name}": getattr(owner, name)
        for prefix, owner in OWNERS.items()
        for name in dir(owner)
        if name[0] != "_" or (owner is dg.Tensor and name in operators)
    }
    return {
        name: value for name, value in found.items() if not (inspect.ismodule(value) or isinstance(value, dg.dtype))
    }


def is_only_read(value):
    """Properties, constants, and the classes whose instances only dyngraph makes."""
    made_here = dg.dtype, dg.layout, dg.memory_format, dg.OutOfMemoryError
    return not callable(value) or any(value is each for each in made_here)


class Watch(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        node.func = ast.Call(ast.Name("_calling", ast.Load()), [node.func], [])
        return node

    def visit_Attribute(self, node):
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = ast.Call(ast.Name("_reading", ast.Load()), [node.value, ast.Constant(node.attr)], [])
        return node

    def visit_Expr(self, node):
        return node if isinstance(node.value, ast.Attribute) else self.generic_visit(node)


class Recorder:
    """A plugin of pytest that strikes names off `left`."""

    def __init__(self):
        self.left, self.called, self.read = public_names(), set(), set()
        self.wanted = set(map(id, self.left.values()))

    def calling(self, function):
        if function is getattr:
            return lambda owner, name, *default: getattr(self.reading(owner, name), name, *default)
        target = function.__func__ if inspect.ismethod(function) else function
        if inspect.isbuiltin(function) and isinstance(function.__self__, dg.Tensor):
            target = getattr(dg.Tensor, function.__name__)
        if id(target) in self.wanted:
            self.called.add(id(target))
        return function

    def reading(self, owner, name):
        if owner is dg or issubclass(type(owner), dg.Tensor):
            self.read.add(f"{'dg' if owner is dg else 'Tensor'}.{name}")
        return owner

    def pytest_runtest_logstart(self):
        self.called, self.read = set(), set()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self.left = {
                name: value
                for name, value in self.left.items()
                if not (name in self.read if is_only_read(value) else id(value) in self.called)
            }


def main(output, *arguments):
    def get_code(loader, name, usual=SourceFileLoader.get_code):
        if not Path(loader.path).name.startswith("test_") and TESTS not in Path(loader.path).parents:
            return usual(loader, name)
        tree = Watch().visit(ast.parse(loader.get_data(loader.path)))
        return compile(ast.fix_missing_locations(tree), loader.path, "exec")

    recorder = Recorder()
    builtins._calling, builtins._reading, SourceFileLoader.get_code = recorder.calling, recorder.reading, get_code
    pytest.main(["-q", "--assert=plain", "-p", "no:cacheprovider", "-m", "not slow", *arguments], [recorder])
    Path(output).write_text("\n".join(recorder.left))


def uncalled_names(folder, *tests):
    """The names that these tests leave, and pytest's report. Their slow ones do not run."""
    command = [sys.executable, "-P", __file__, folder / "left", *tests, "-rf", "--basetemp", folder / "tests"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return set((folder / "left").read_text().split()), report[-2000:]


if __name__ == "__main__":
    main(*sys.argv[1:])

"""What is imported on first use. That shows only in a process that has imported nothing yet."""

import subprocess
import sys

import pytest

from dyngraph import nn


def run(code):
    done = subprocess.run([sys.executable, "-c", f"import sys, dyngraph as dg\n{code}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_method_a_function_and_a_star_import_bring_their_packages():
    loaded = run("""
print(*sys.modules)
class Mine(dg.Tensor): pass
assert dg.eye(2).as_subclass(Mine).det().item() == 1 and vars(dg.Tensor)["det"] is dg.det is dg.Tensor.det
assert "save" in dir(dg) and not hasattr(dg, "absent")
from dyngraph.nn import *
assert summary is dg.nn.summary and utils is dg.nn.utils
""")
    rare = "fft linalg serialization distributed nn.utils nn.summaries nn.modules.rnn optim _diagnostics.profiler"
    rare += " _core.vmap _core.replay _core.cuda.entries"
    assert "dyngraph.nn" in loaded and not {f"dyngraph.{name}" for name in rare.split()} & set(loaded)


def test_nn_lists_every_layer_of_a_deferred_family():
    for family, names in nn.modules._DEFERRED.items():
        assert sorted(names.split()) == sorted(getattr(nn.modules, family).__all__)


@pytest.mark.slow
def test_the_top_level_lists_every_operation_that_a_late_package_declares():
    unlisted = run("""
listed = {"dyngraph": dir(dg), "Tensor": dir(dg.Tensor), "nn.functional": dir(dg.nn.functional)}
for package in (dg, dg.nn.functional):
    for name in dir(package):
        getattr(package, name)
print(*(f"{place}.{name}" for place in listed for name in dg._core.NAMESPACES[place] if name not in listed[place]))
""")
    assert unlisted == []

"""The kernel table is the only way to a tensor's memory, and back ends can be put in front of it."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import dyngraph as dg
from dyngraph._core import Interposer, foreign
from dyngraph._core.tables.kernels import KERNELS

# Their result is a Python value, or its shape or the number of their steps depends on values.
READING = {
    "allclose",
    "equal",
    "unique",
    "unique_consecutive",
    "bincount",
    "repeat_interleave",
    "F.one_hot",
    "gcd",
    "lcm",
}
# The CPU has no such entries.
GPU_ONLY = {"transfer", "mend_product", "max_unpool", "checksum"}


class Log(Interposer):
    def __init__(self):
        self.calls = []

    def handle(self, call):
        self.calls.append(call)
        return call.forward()

    @property
    def names(self):
        return [call.name for call in self.calls]


@pytest.mark.slow
def test_the_operation_table_runs_on_a_back_end_whose_pointers_cannot_be_read():
    path = os.pathsep.join([str(Path(dg.__file__).parents[1]), str(Path(__file__).parents[1])])
    done = subprocess.run(
        [sys.executable, "-m", "ops.sealed"], env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    report = json.loads(done.stdout)
    assert report["differing"] == []
    assert set(report["reading"]) - {"training", "mathematics", "exits"} <= READING
    assert {kernel.name for kernel in KERNELS} - set(report["kernels"]) == GPU_ONLY


def test_a_call_says_what_it_reads_and_writes(device):
    x, weight, bias = (dg.ones(shape, device=device) for shape in [(2, 3), (4, 3), 4])
    with Log() as log:
        result = dg.nn.functional.linear(x, weight, bias)
    (call,) = log.calls
    assert call.accesses == [("out", False, True), ("a", True, False), ("b", True, False), ("bias", True, False)]
    assert call.addresses == [each.data_ptr() for each in (result, x, weight, bias)]


def test_a_call_can_be_kept_and_made_again():
    weight = dg.ones(3, requires_grad=True)
    weight.grad = dg.ones(3)
    with Log() as log:
        dg.optim.SGD([weight], lr=0.25).step()
    assert log.names == ["update"]
    log.calls[0].forward()
    assert weight.tolist() == [0.5] * 3


def test_what_a_kernel_calls_in_turn_is_not_seen():
    x, weight = dg.ones(1, 2, 3, 3), dg.ones(4, 2, 1, 1)
    with Log() as log:
        dg.nn.functional.conv2d(x, weight)
        foreign("twice", lambda xp, array: (dg.from_numpy(array) * 2).numpy(), [x], [dg.empty_like(x)])
    assert log.names == ["convolve", "foreign"]


def test_what_an_interposer_calls_is_seen_only_by_those_outside_it():
    class Busy(Log):
        def handle(self, call):
            dg.zeros(1)
            return super().handle(call)

    x = dg.ones(2)
    with Log() as outer, Busy() as inner:
        x.exp()
    assert (inner.names, outer.names) == (["map"], ["fill", "map"])


def test_other_threads_are_not_interposed():
    x, found = dg.ones(2), []
    with Log() as log:
        thread = threading.Thread(target=lambda: found.append((x + x).tolist()))
        thread.start()
        thread.join()
    assert (log.names, found) == ([], [[2, 2]])


def test_an_error_leaves_the_interposer_in_place_until_its_block_ends():
    x, index = dg.ones(2), dg.tensor([5])
    with Log() as log:
        with pytest.raises(IndexError):
            x.gather(0, index)
        x.exp()
    x.sum()
    assert log.names == ["gather", "map"]


def test_the_gradients_of_products_ask_for_no_value():
    x, weight = dg.randn(2, 2, 3, 3, requires_grad=True), dg.randn(2, 2, 1, 1, requires_grad=True)
    loss = (dg.nn.functional.conv2d(x, weight) @ x).sum()
    with Log() as log:
        loss.backward()
    assert "mend" in log.names
    assert not {"read", "all_finite"} & set(log.names)


def test_foreign_casts_its_results_into_outputs_of_any_layout(device):
    A = dg.tensor([[2.0, 1.0], [0.0, 4.0]], dtype=dg.float64, device=device)
    out = dg.empty(2, 2, device=device).T
    foreign("inverse", lambda xp, array: xp.linalg.inv(array), [A.T], [out])
    assert (out.tolist(), out._version) == ([[0.5, 0], [-0.125, 0.25]], 1)


def test_foreign_can_fill_its_outputs_in_place():
    out = dg.zeros(6)
    foreign("negate", lambda xp, x, out: xp.negative(x, out=out), [dg.arange(3.0)], [out[::2]], in_place=True)
    assert out.tolist() == [0, 0, -1, 0, -2, 0]


def test_foreign_refuses_a_result_of_another_shape_and_a_write_to_an_input():
    with pytest.raises(RuntimeError, match=r"wrong: expected results of shapes \[\(3,\)\], got \[\(1,\)\]"):
        foreign("wrong", lambda xp: np.ones(1), [], [dg.empty(3)])
    with pytest.raises(ValueError, match="read-only"):
        foreign("writes", lambda xp, x: x.fill(0), [dg.ones(3)], [dg.empty(3)])

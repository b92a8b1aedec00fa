"""Wherever Ctrl-C lands, the modes end as they began."""

import copy
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph._diagnostics import watchers
from dyngraph.utils.checkpoint import checkpoint


class Twice(dg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


def inside(make):
    def step():
        with make():
            pass

    return step


def modes():
    autocast = dg.is_autocast_enabled("cpu"), dg.get_autocast_dtype("cpu")
    return dg.is_grad_enabled(), autocast, dg.is_anomaly_enabled(), len(watchers.active)


def steps():
    x, lstm = dg.ones(2, 1, 2, requires_grad=True), nn.LSTM(2, 2)
    optimizer, generator = dg.optim.SGD([x], lr=0.0), dg.no_grad()(lambda: (yield))
    return {
        "no_grad": inside(dg.no_grad),
        "enable_grad": inside(dg.enable_grad),
        "inference_mode": inside(dg.inference_mode),
        "set_grad_enabled": inside(lambda: dg.set_grad_enabled(not dg.is_grad_enabled())),
        "decorator": dg.no_grad()(lambda: None),
        "generator": lambda: list(generator()),
        "autocast": inside(lambda: dg.autocast("cpu", dg.float16, enabled=not dg.is_autocast_enabled("cpu"))),
        "detect_anomaly": inside(dg.autograd.detect_anomaly),
        "Function": lambda: Twice.apply(x),
        "closure": lambda: optimizer.step(lambda: 0),
        "reshaping": lambda: dg.ones(2).unsqueeze_(0),
        "recurrent": lambda: lstm(x),
        "composed": lambda: dg.einsum("abc,abc", x, x),
        "checkpoint": dg.enable_grad()(lambda: checkpoint(dg.sin, x).sum().backward()),
    }


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("usual", [True, False])
@pytest.mark.parametrize("name", steps())
def test_an_interruption_leaves_every_mode_as_it_was(name, usual):
    step, handler = steps()[name], signal.signal(signal.SIGALRM, signal.default_int_handler)
    timer, interruptions = signal.getitimer(signal.ITIMER_REAL), 0
    try:
        with dg.set_grad_enabled(usual), dg.autocast("cpu", enabled=not usual):
            step()
            before = modes()
            for delay in np.random.default_rng(0).uniform(2e-5, 2e-4, 300):
                try:
                    signal.setitimer(signal.ITIMER_REAL, delay)
                    # Python drops an interruption that lands in a finalizer, so the loop has an end.
                    for _ in range(2000):
                        step()
                    signal.setitimer(signal.ITIMER_REAL, 0)
                except KeyboardInterrupt:
                    interruptions += 1
                assert modes() == before
    finally:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
    assert interruptions


@pytest.mark.parametrize("make", [dg.no_grad, dg.inference_mode, lambda: dg.autocast("cpu")])
def test_a_block_can_be_copied_and_pickled(make):
    with make():
        expected = modes()
    for block in copy.deepcopy(make()), pickle.loads(pickle.dumps(make())):
        with block:
            assert modes() == expected
        assert modes() != expected


def test_a_block_in_a_generator_may_end_out_of_turn():
    def waiting():
        with dg.autocast("cpu"):
            yield

    generator = waiting()
    next(generator)
    with dg.no_grad():
        generator.close()
        assert not dg.is_autocast_enabled("cpu") and not dg.is_grad_enabled()
    assert dg.is_grad_enabled()


def test_blocks_that_an_older_release_pickled_still_work():
    no_grad, inference, autocast = pickle.loads((Path(__file__).parent / "fixtures/blocks.pickle").read_bytes())
    for block in no_grad, inference:
        with block, autocast:
            assert not dg.is_grad_enabled() and dg.is_autocast_enabled("cpu")

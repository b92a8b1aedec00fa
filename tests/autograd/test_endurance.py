"""Training goes on through threads, interruptions and a very long run."""

import ctypes
import functools
import gc
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.autograd import Function, grad


def test_threads_that_train_at_once_get_the_bits_of_training_alone():
    def train(seed):
        generator = dg.Generator().manual_seed(seed)
        net = nn.Sequential(nn.Linear(64, 256), nn.LayerNorm(256), nn.Tanh(), nn.Linear(256, 4))
        with dg.no_grad():
            for parameter in net.parameters():
                parameter.normal_(generator=generator)
        optimizer = dg.optim.Adam(net.parameters())
        for _ in range(15):
            x, labels = dg.randn(128, 64, generator=generator), dg.randint(4, (128,), generator=generator)
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(x), labels).backward()
            optimizer.step()
        return [parameter.tolist() for parameter in net.parameters()]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(train, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert together == [train(seed) for seed in range(4)]


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_retained_graph_is_whole_after_an_error_in_its_backward(error, create_graph):
    errors = [error]

    class Failing(Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, g, h):
            if errors:
                raise errors.pop()
            return 2 * g + 3 * h

    x = dg.ones(2, requires_grad=True)
    a, b = Failing.apply(x * x)
    loss = (a * b + x).sum()
    with pytest.raises(error):
        loss.backward(retain_graph=True, create_graph=create_graph)
    assert dg.is_grad_enabled() and x.grad is None
    loss.backward()
    assert x.grad.tolist() == [25, 25]


def test_a_signal_stops_backward_between_two_nodes():
    x = y = dg.ones(1, requires_grad=True)
    for _ in range(100):
        y = y * 1
    # A hook written in Python would handle the signal itself; this one returns to the engine first.
    y.register_hook(functools.partial(next, map({}.get, map(ctypes.CDLL(None).kill, [os.getpid()], [signal.SIGUSR1]))))
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            y.backward(retain_graph=True)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert x.grad is None and dg.is_grad_enabled()
    assert grad(y, x)[0].item() == 1


def long_sequences(threads):
    """An LSTM's result and gradient. One or two threads each take whole sequences; three share each step."""
    dg.manual_seed(0)
    layer, x = nn.LSTM(2, 256, bidirectional=True), dg.randn(600, 12, 2, requires_grad=True)
    before = dg.get_num_threads()
    dg.set_num_threads(threads)
    try:
        y = layer(nn.utils.rnn.pack_padded_sequence(x, list(range(600, 0, -50))))[0].data
        return y, grad(y.sum(), x)[0]
    finally:
        dg.set_num_threads(before)


@pytest.mark.slow
def test_signals_are_handled_between_the_steps_of_a_recurrent_layer():
    results, handled = [], []
    previous = signal.signal(signal.SIGVTALRM, lambda _, frame: handled.append((frame.f_code.co_name, frame.f_lineno)))
    try:
        for threads in (1, 2, 3):
            handled.clear()
            signal.setitimer(signal.ITIMER_VIRTUAL, 1e-3, 1e-3)
            results.append(long_sequences(threads))
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            # A line that is one unbroken call sees one signal, in each direction.
            assert max(handled.count(place) for place in handled if place[0] == "fused") > 4
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert all(all(map(dg.equal, results[0], other)) for other in results[1:])


def train_for_long():
    weight = nn.Parameter(dg.ones(2, 2))
    optimizer, x = dg.optim.SGD([weight], lr=1e-3, momentum=0.9), dg.ones(1, 2)
    gc.disable()
    sizes, objects = [], None
    for steps in (10_000, 1_000_000):
        for _ in range(steps):
            optimizer.zero_grad()
            y = nn.functional.linear(x, weight)
            y[:, 1:].tanh_()
            (y * y).sum().backward()
            optimizer.step()
        # Listing the objects takes memory, so that is not done between the two measurements.
        objects = objects or len(gc.get_objects())
        with open("/proc/self/statm") as pages:
            sizes.append(int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE"))
    assert sizes[1] - sizes[0] < 2**19 and len(gc.get_objects()) - objects < 20, sizes


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size from /proc")
@pytest.mark.measures_memory
def test_a_million_steps_hold_constant_memory_without_the_collector():
    subprocess.run([sys.executable, __file__], check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})


if __name__ == "__main__":
    train_for_long()

"""Changing a tensor while the engine uses it may raise, or give mixed values, but corrupts no memory.

This is also the script that runs each case in a child of its own.
"""

import contextlib
import itertools
import sys
import threading
from functools import partial

import pytest
from confinement import forked, run_script

import dyngraph as dg
from dyngraph._core import Philox
from dyngraph._core.ops.layers import fused
from dyngraph.nn import functional as F
from dyngraph.nn.utils.stateless import functional_call

REFUSALS = (AttributeError, IndexError, RuntimeError, TypeError, ValueError)


def swap(make):
    return lambda tensor: setattr(tensor, "data", make(tensor.shape))


CHANGES = {
    "smaller data": swap(lambda shape: dg.ones([1] * len(shape))),
    "larger data": swap(lambda shape: dg.ones([size + 1 for size in shape])),
    "empty data": swap(lambda shape: dg.ones(0)),
    "scalar data": swap(lambda shape: dg.ones(())),
    "narrower data": swap(lambda shape: dg.ones(shape, dtype=dg.float16)),
    "expanded data": swap(lambda shape: dg.ones(()).expand(shape)),
    "wild values": lambda tensor: tensor.data.fill_(2**40),
    "resize": lambda tensor: tensor.resize_(1),
    "set": lambda tensor: tensor.set_(dg.ones(1, dtype=tensor.dtype)),
    "transpose": lambda tensor: tensor.transpose_(0, -1).unsqueeze_(0),
    "out": lambda tensor: dg.add(dg.ones(1), 1, out=tensor),
    "detach": lambda tensor: tensor.detach_(),
    "freeze": lambda tensor: tensor.requires_grad_(False),
    "drop the gradient": lambda tensor: setattr(tensor, "grad", None),
    "smaller gradient": lambda tensor: setattr(tensor.grad, "data", dg.ones(1)),
}
# Of two (n, n) float tensors and n indices.
PROGRAMS = {
    "pointwise": lambda x, w, i: (x * w).tanh() + x,
    "in place": lambda x, w, i: x.clone()[1:].mul_(w[1:]),
    "product": lambda x, w, i: F.linear(x, w, w[0]) @ x,
    "reduction": lambda x, w, i: x.amax(0) + w.sum(1) + x.cumsum(0),
    "views": lambda x, w, i: dg.cat([x[1:].T, w.view(len(w), -1)], 1),
    "indexing": lambda x, w, i: x[i] + F.embedding(i, w) + x.gather(0, i[None]) + w.index_add(0, i, x),
    "sort": lambda x, w, i: x.sort().values + w.topk(1).values,
    "loss": lambda x, w, i: F.cross_entropy(x, i) + w.softmax(0),
    "norm": lambda x, w, i: F.layer_norm(x, x.shape, w, w) + F.batch_norm(x, None, None, w[0], w[1], True),
    "convolution": lambda x, w, i: F.max_pool2d(F.conv2d(x[None, None], w[None, None, :3, :3]), 2),
    "attention": lambda x, w, i: F.scaled_dot_product_attention(x[None], w[None], x[None]),
    "recurrence": lambda x, w, i: functional_call(dg.nn.RNN(len(i), len(i)), {"weight_hh_l0": w}, x)[0],
}


def operands(n):
    return [dg.rand(n, n, requires_grad=True), dg.rand(n, n, requires_grad=True), dg.arange(n)]


def attempt(change, tensor):
    with contextlib.suppress(*REFUSALS), dg.no_grad():
        change(tensor)


@contextlib.contextmanager
def watching_memory(n):
    """Blocks come from a pool, so a stray write lands in a neighbour of the operands sooner than it crashes."""
    guards = [dg.full((size,), 7.0) for size in (1, n, n * n) for _ in range(16)][::2]
    yield
    assert all(guard.eq(7).all() for guard in guards)


def change_during_a_step(program):
    for change, moment, victim in itertools.product(CHANGES.values(), range(5), range(4)):
        with watching_memory(8):
            step(program, change, moment, victim)


def step(program, change, moment, victim):
    tensors = x, w, _ = operands(8)
    optimizer = dg.optim.Adam([x, w])
    program(*tensors).sum().backward()
    optimizer.step()
    tensors.append(result := program(*tensors))

    def hook(grad):
        attempt(change, grad if victim == 3 else tensors[victim])

    if moment == 0:
        attempt(change, tensors[victim])
    elif moment < 4:
        [result.register_hook, x.register_hook, w.register_hook][moment - 1](hook)
    with contextlib.suppress(*REFUSALS):
        (result * 2).sum().backward()
    if moment == 4:
        attempt(change, tensors[victim])
    with contextlib.suppress(*REFUSALS):
        optimizer.step()
    for tensor in (*tensors, x.grad, w.grad):
        assert tensor is None or tensor.detach().clone().shape == tensor.shape


def change_from_a_thread(program, n=200, steps=40):
    """The tensors are large enough for kernels to let go of the GIL."""
    tensors, done = operands(n), threading.Event()
    changes = [change for name, change in CHANGES.items() if name not in ("detach", "freeze")]

    def interfere():
        for change, tensor in itertools.cycle(itertools.product(changes, tensors)):
            attempt(change, tensor)
            # Back to what works, in new memory, so that most kernels start and then lose their operand.
            attempt(swap(lambda _, index=tensor is tensors[2]: dg.arange(n) if index else dg.ones(n, n)), tensor)
            if done.wait(1e-5):
                return

    sys.setswitchinterval(1e-5)
    optimizer, thread = dg.optim.Adam(tensors[:2]), threading.Thread(target=interfere)
    with watching_memory(n):
        thread.start()
        for _ in range(steps):
            with contextlib.suppress(*REFUSALS):
                program(*tensors).sum().backward()
                optimizer.step()
        assert thread.is_alive()
        done.set()
        thread.join()


def test_fused_kernels_refuse_an_operand_that_changed_after_its_check():
    x = dg.ones(4, 3)
    with pytest.raises(RuntimeError, match="attention: an operand changed"):
        fused.attention_kernel(x, x, dg.ones(5, 3), None, None, (), False, 1, 0, Philox())
    with pytest.raises(RuntimeError, match="RNN_TANH: an operand changed"):
        fused.recurrence_kernel("RNN_TANH", [4], False, dg.ones(4, 4), None, *(x.clone() for _ in range(6)))


@pytest.mark.slow
@pytest.mark.parametrize("case", [change_during_a_step, change_from_a_thread])
def test_memory_survives_a(case):
    run_script(__file__, case.__name__)


if __name__ == "__main__":
    ends = {name: forked(partial(globals()[sys.argv[1]], program), 1024, 30) for name, program in PROGRAMS.items()}
    sys.exit({name: end for name, end in ends.items() if end} or 0)

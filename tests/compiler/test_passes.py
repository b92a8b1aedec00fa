"""The passes over a program keep its bits: random chains of operations, on small tensors and on large ones."""

import math
import random

import pytest
from compiler.test_compile import frozen

import dyngraph as dg
from dyngraph.nn import functional as F

OPERATIONS = (
    lambda a, b, w: a * b,
    lambda a, b, w: a + b.tanh(),
    lambda a, b, w: 1 - a / 3,
    lambda a, b, w: (a * a + 0.5).rsqrt(),
    lambda a, b, w: a * b.mean(-1, keepdim=True),
    lambda a, b, w: a - b.sum(0),
    lambda a, b, w: a / (b.norm(dim=-1, keepdim=True) + 1),
    lambda a, b, w: a - b.amax(-1, keepdim=True),
    lambda a, b, w: a * b.sum() / b.numel(),
    lambda a, b, w: a * w[0],
    lambda a, b, w: a * w[0, 0],
    lambda a, b, w: (a + 1).mul_(b.detach()),
    lambda a, b, w: a + b.flip(0),
    lambda a, b, w: a + b[:1],
    lambda a, b, w: dg.cat([a[..., 1:], b[..., :1] * 2], -1),
    lambda a, b, w: dg.cat([a[1:] * b[:-1], a[:1]]),
    lambda a, b, w: dg.where(a > 0, a, b),
    lambda a, b, w: a.lerp(b, 0.25).clamp(-2, 2),
    lambda a, b, w: a.double().sin().to(a.dtype),
    lambda a, b, w: F.linear(a, w, w[0]),
    lambda a, b, w: a @ w,
    lambda a, b, w: a * (b @ w[:, :1]),
    lambda a, b, w: a + shifted_in_place(b),
    lambda a, b, w: a + dg.zeros_like(b).copy_(b.mean(-1, keepdim=True)),
)
SHAPES = {
    "small": [(1, 5), (2, 1), (4, 32), (9, 17), (3, 4, 48), (40, 3)],
    "large": [(5, 70, 64), (601, 33), (9000, 2)],
}


def shifted_in_place(x):
    y = x * 2
    y[1:] += x[:-1]
    y[..., :1] = 3
    return y


def check(seed, shapes):
    choices = random.Random(seed)
    shape, dtype = choices.choice(shapes), choices.choice((dg.float32, dg.float64))
    plan = [(choices.choice(OPERATIONS), choices.randrange(99), choices.randrange(99)) for _ in range(8)]
    kept = choices.randrange(8)

    def function(x, w, total):
        values = [x, x.sin()]
        for operation, first, second in plan:
            values.append(operation(values[-1 - first % 2], values[second % len(values)], w))
        total += values[-1].detach()
        gradients = dg.autograd.grad(values[-1], (x, w), total * 0.5, materialize_grads=True)
        with dg.no_grad():
            w.mul_(0.5)
            return values[kept].detach(), gradients, values[-1] @ w.t()

    compiled = dg.compile(function, fullgraph=True)
    for call in range(5):
        found = []
        for run in (compiled, function):
            dg.manual_seed(call)
            x, total = dg.randn(2, *shape, dtype=dtype)
            w = dg.randn(shape[-1], shape[-1], dtype=dtype) / shape[-1]
            if call == 4:
                w[0, 0] = math.inf
            results = run(x.clone().requires_grad_(), w.requires_grad_(), total)
            flat = [results[0], *results[1], results[2], total, w]
            found.append(frozen([each.nan_to_num(7, math.inf, -math.inf) for each in flat]))
        assert found[0] == found[1], f"seed {seed}, call {call}"
    assert dg.compiler.report(compiled).replays >= 2


def test_small_tensors():
    for seed in range(40):
        check(seed, SHAPES["small"])


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 3])
def test_large_tensors(threads):
    before = dg.get_num_threads()
    dg.set_num_threads(threads)
    try:
        for seed in range(30):
            check(seed + 100 * threads, SHAPES["large"])
    finally:
        dg.set_num_threads(before)


def assert_replays_alike(function, *operands):
    compiled = dg.compile(function, fullgraph=True)
    for _ in range(4):
        found = compiled(*operands)
    assert dg.compiler.report(compiled).replays
    assert frozen(found.nan_to_num(7)) == frozen(function(*operands).nan_to_num(7))


@pytest.mark.parametrize("dtype", [dg.float32, dg.float64])
@pytest.mark.parametrize("count", [2, 4, 7, 13, 20])
def test_arithmetic_with_more_values_at_a_time_than_there_are_registers(count, dtype):
    def function(x, column):
        terms = [(x + k) / column for k in range(count)]
        return math.prod(terms[1:], start=-terms[0]) - sum(terms)

    assert_replays_alike(function, dg.randn(300, 173, dtype=dtype), dg.randn(300, 1, dtype=dtype))


def test_fused_arithmetic_keeps_signed_zeros_and_what_a_zero_gradient_hides():
    def gradient(x, scale, upstream):
        return dg.autograd.grad(-(x * scale / x), x, upstream)[0]

    edges = dg.tensor([0.0, -0.0, 1.5, -1e-44, math.inf, -math.inf, math.nan])
    x, scale, upstream = dg.cartesian_prod(edges, edges, edges).repeat(60, 1).t().contiguous()
    assert_replays_alike(gradient, x.clone().requires_grad_(), scale, upstream)

import collections
import itertools
import math

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.nn import init

N = 20_000
FLOATS = ["float16", "bfloat16", "float32", "float64"]
above = np.vectorize(lambda z: math.erfc(z / math.sqrt(2)) / 2)


@pytest.fixture(autouse=True)
def seeded():
    dg.manual_seed(0)


def host(t):
    return t.detach().double().cpu().numpy()


def assert_follows(t, cdf):
    """Kolmogorov-Smirnov, at a level of about 1e-4."""
    ranks = cdf(np.sort(host(t).ravel()))
    assert abs(ranks - (np.arange(ranks.size) + 0.5) / ranks.size).max() < 2.2 / math.sqrt(ranks.size)


def assert_frequencies(outcomes, probabilities):
    counts = collections.Counter(outcomes)
    assert set(counts) <= set(probabilities)
    for outcome, p in probabilities.items():
        assert abs(counts[outcome] - len(outcomes) * p) <= 4.5 * math.sqrt(len(outcomes) * p * (1 - p)), outcome


CONTINUOUS = {
    "rand_like": (dg.rand_like, lambda x: x),
    "uniform_like": (dg.uniform_like, lambda x: (x + 1) / 2),
    "uniform_": (lambda t: t.uniform_(-3, 5), lambda x: (x + 3) / 8),
    "randn_like": (dg.randn_like, lambda x: 1 - above(x)),
    "normal_": (lambda t: t.normal_(1, 3), lambda x: 1 - above((x - 1) / 3)),
    "normal": (lambda t: dg.normal(t.fill_(1), 3), lambda x: 1 - above((x - 1) / 3)),
    "exponential_": (lambda t: t.exponential_(4), lambda x: 1 - np.exp(-4 * x)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distributions(name, dtype, device):
    draw, cdf = CONTINUOUS[name]
    result = draw(dg.empty(N, dtype=dtype, device=device))
    assert (result.dtype.name, result.device.type) == (dtype, device)
    assert_follows(result, cdf)
    assert abs(np.corrcoef(host(result)[::2] ** 2, host(result)[1::2] ** 2)[0, 1]) < 0.045


@pytest.mark.beyond_torch
@pytest.mark.parametrize(
    "low, high", [(-2, 2), (-0.3, 0.9), (0, 3), (0.5, 0.7), (9, 10), (6, 1e6), (12, math.inf), (-math.inf, -30)]
)
def test_truncated_normal_is_right_near_and_far_from_the_mean(low, high, device):
    z = init.trunc_normal_(dg.empty(4000, device=device), a=low, b=high)
    assert low <= host(z).min() and host(z).max() <= high
    if high < 0:
        z, low, high = -z, -high, -low
    mass = above(low) - above(high)
    assert_follows(z, lambda x: (above(low) - above(x)) / mass)
    mean = (math.exp(-low * low / 2) - math.exp(-high * high / 2)) / math.sqrt(2 * math.pi) / mass
    np.testing.assert_allclose(host(z).mean() - low, mean - low, rtol=0.1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("low, high", [(0, 1), (0.7, 0.71), (-0.1, 0.1), (-0.71, -0.7), (1e-7, 3e-7)])
def test_rounding_never_leaves_the_bounds(low, high, dtype, device):
    t = dg.empty(N, dtype=dtype, device=device)
    values = host(t.uniform_(low, high))
    assert low <= values.min() < values.max() < high
    values = host(init.trunc_normal_(t, a=low, b=high))
    assert low <= values.min() < values.max() <= high


def test_degenerate_distributions_are_constant():
    t = dg.empty(3)
    assert t.uniform_(0.7, 0.7).tolist() == [np.float32(0.7)] * 3
    assert t.normal_(2, 0).tolist() == [2] * 3
    assert init.trunc_normal_(t, 1, 0).tolist() == [1] * 3
    assert init.trunc_normal_(t, a=5, b=5).tolist() == [5] * 3


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64", "bfloat16", "float32"])
def test_integers_are_equally_likely(dtype, device):
    values = dg.randint(3, 10, (N,), dtype=dtype, device=device)
    assert values.dtype.name == dtype
    assert_frequencies(values.tolist(), dict.fromkeys(range(3, 10), 1 / 7))


def test_integers_from_a_huge_range_have_no_bias(device):
    values = dg.randint(-(2**62), 2**63, (N,), device=device).tolist()
    assert_frequencies([value >> 62 for value in values], dict.fromkeys((-1, 0, 1), 1 / 3))
    assert_frequencies([value % 3 for value in values], dict.fromkeys(range(3), 1 / 3))


@pytest.mark.parametrize(
    "draw",
    [
        lambda: dg.randint(10, (9,)),
        lambda: dg.randint(10, size=[9]),
        lambda: dg.randint(high=10, size=(9,)),
        lambda: dg.randint(low=10, shape=[9]),
        lambda: dg.randint_like(dg.empty(9), 10),
        lambda: dg.empty(9).random_(10),
        lambda: dg.empty(9).random_(to=10),
        lambda: dg.empty(9).random_(0, 10),
    ],
)
def test_a_lone_bound_is_the_upper_one(draw):
    assert draw().tolist() == dg.randint(0, 10, (9,), generator=dg.Generator().manual_seed(0)).tolist()


@pytest.mark.parametrize("dtype, last", [("bool", 1), ("uint8", 255), ("int8", 127), ("bfloat16", 256)])
def test_random_without_bounds_covers_the_dtype(dtype, last):
    assert set(dg.empty(N, dtype=dtype).random_().tolist()) == set(range(last + 1))


def test_permutations_are_equally_likely(device):
    orders = [tuple(dg.randperm(3, device=device).tolist()) for _ in range(1200)]
    assert_frequencies(orders, dict.fromkeys(itertools.permutations(range(3)), 1 / 6))
    assert sorted(dg.randperm(256, dtype=dg.uint8, device=device).tolist()) == list(range(256))
    assert dg.randperm(0, device=device).shape == (0,)


def test_bernoulli_follows_each_probability(device):
    p = dg.tensor([0.0, 0.1, 0.75, 1.0], device=device)
    for result in (dg.bernoulli(p.expand(N, 4)), dg.empty(N, 4, dtype=dg.bool, device=device).bernoulli_(p)):
        for column, chance in zip(result.T.tolist(), p.tolist(), strict=True):
            assert_frequencies(column, {0: 1 - chance, 1: chance})
    assert_frequencies(dg.empty(N, device=device).bernoulli(0.2).tolist(), {0: 0.8, 1: 0.2})


@pytest.mark.parametrize("scale", [1e-320, 1.0, 3e307])
def test_multinomial_follows_the_weights_at_any_scale(scale, device):
    weights = dg.tensor([0, 1, 0, 2, 5, 0], dtype=dg.float64, device=device) * scale
    p = {1: 1 / 8, 3: 2 / 8, 4: 5 / 8}
    assert_frequencies(dg.multinomial(weights, N, replacement=True).tolist(), p)
    assert_frequencies(weights.expand(N, 6).multinomial(1)[:, 0].tolist(), p)
    pairs = [tuple(pair) for pair in dg.multinomial(weights.expand(N, 6), 2).tolist()]
    assert_frequencies(pairs, {(i, j): p[i] * p[j] / (1 - p[i]) for i, j in itertools.permutations(p, 2)})


def test_multinomial_treats_rows_separately(device):
    assert dg.multinomial(dg.eye(3, device=device).half(), 2, True).tolist() == [[0, 0], [1, 1], [2, 2]]
    assert dg.multinomial(dg.ones(0, 3, device=device), 2).shape == (0, 2)


def test_normal_broadcasts_and_like_bernoulli_has_zero_gradients(device):
    mean = dg.tensor([[0.0], [1.0]], device=device, requires_grad=True)
    std = dg.full((N,), 2.0, device=device, requires_grad=True)
    result = dg.normal(mean, std)
    assert_follows((result - mean) / 2, lambda z: 1 - above(z))
    (result.sum() + dg.bernoulli(mean).sum()).backward()
    assert not mean.grad.any() and not std.grad.any()


DRAWS = {
    "rand": lambda **k: dg.rand(2, 9, **k),
    "randn": lambda **k: dg.randn(size=(2, 9), **k),
    "uniform": lambda **k: dg.uniform([2, 9], **k),
    "normal": lambda **k: dg.normal(0, 1, (2, 9), **k),
    "randint": lambda **k: dg.randint(99, (2, 9), **k),
    "randperm": lambda **k: dg.randperm(18, **k),
    "rand_like": lambda **k: dg.rand_like(dg.ones(9), **k),
    "randn_like": lambda **k: dg.randn_like(dg.ones(9), **k),
    "uniform_like": lambda **k: dg.uniform_like(dg.ones(9), **k),
    "randint_like": lambda **k: dg.randint_like(dg.ones(9), 99, **k),
}
FILLS = ["uniform_", "normal_", "exponential_", "random_", "bernoulli_"]
OTHERS = {name: lambda name=name, **k: getattr(dg.empty(50), name)(**k) for name in FILLS} | {
    "bernoulli": lambda **k: dg.bernoulli(dg.full((50,), 0.5), **k),
    "multinomial": lambda **k: dg.multinomial(dg.ones(50), 9, **k),
    "normal of tensors": lambda **k: dg.normal(1.0, dg.ones(9), **k),
}


@pytest.mark.parametrize("name", DRAWS)
def test_new_tensors_take_the_usual_options(name, device):
    result = DRAWS[name](dtype="float64", device=device, requires_grad=True)
    assert result.dtype is dg.float64 and result.device.type == device and result.requires_grad and result.is_leaf


@pytest.mark.parametrize("name", DRAWS | OTHERS)
def test_every_draw_takes_one_step_of_the_generator_that_it_is_given(name):
    draw, own = (DRAWS | OTHERS)[name], dg.Generator().manual_seed(0)
    assert draw(generator=own).tolist() == draw().tolist()
    assert own.get_state().tolist()[16:] == [1, 0, 0, 0, 0, 0, 0, 0]
    with pytest.raises(TypeError, match="generator"):
        draw(generator=np.random.default_rng(0))


@pytest.mark.parametrize("name", FILLS)
def test_a_fill_ignores_strides_and_stays_inside_its_view(name, device):
    expected = getattr(dg.empty(4, 3, device=device), name)()
    dg.manual_seed(0)
    base = dg.full((6, 4), -9.0, device=device)
    view = base[::2].T
    assert getattr(view, name)() is view
    assert dg.equal(view, expected) and (base[1::2] == -9).all()


@pytest.mark.parametrize("name", FILLS)
def test_a_fill_is_an_in_place_change_to_autograd(name):
    x = dg.ones(4, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        getattr(x, name)()
    y = x * 2
    getattr(y[:2], name)()
    y.sum().backward()
    assert x.grad.tolist() == [0, 0, 2, 2]


@pytest.mark.parametrize(
    "call, error, reason",
    [
        (lambda: dg.rand(2, dtype=dg.int64), RuntimeError, "rand.*int64"),
        (lambda: dg.randn_like(None), TypeError, "randn_like.*None"),
        (lambda: dg.uniform([2], min=1, max=0), RuntimeError, "in order"),
        (lambda: dg.uniform([2], max=math.nan), RuntimeError, "nan"),
        (lambda: dg.uniform([2], "float16", max=1e5), RuntimeError, "finite in float16"),
        (lambda: dg.uniform([2], min=-3e38, max=3e38), RuntimeError, "overflows"),
        (lambda: dg.uniform([2], min="0"), TypeError, "must be a number"),
        (lambda: dg.empty(2).normal_(0, -1), RuntimeError, "std"),
        (lambda: dg.empty(2).normal_(math.inf), RuntimeError, "mean"),
        (lambda: dg.normal(0.0, dg.tensor([1.0, -2.0])), RuntimeError, "std.*-2"),
        (lambda: dg.normal(0.0, 1.0), TypeError, "size"),
        (lambda: dg.normal(dg.ones(2), dtype=dg.half), TypeError, "dtype"),
        (lambda: dg.empty(2).exponential_(0), RuntimeError, "lambd"),
        (lambda: dg.randint(5, 5, (2,)), RuntimeError, "low < high"),
        (lambda: dg.randint(257, (2,), dtype=dg.uint8), RuntimeError, "out of bounds for uint8"),
        (lambda: dg.randint(2**25, (2,), dtype=dg.float32), RuntimeError, "out of bounds for float32"),
        (lambda: dg.randint(2**63 + 1, (2,)), RuntimeError, "out of bounds for int64"),
        (lambda: dg.randint(2.5, (2,)), TypeError, "integer"),
        (lambda: dg.randint(0, 5), TypeError, "shape"),
        (lambda: dg.randperm(-1), RuntimeError, "negative"),
        (lambda: dg.randperm(129, dtype=dg.int8), RuntimeError, "int8"),
        (lambda: dg.bernoulli(dg.tensor(1.5)), RuntimeError, "1.5"),
        (lambda: dg.bernoulli(dg.tensor([0.5, math.nan])), RuntimeError, "nan"),
        (lambda: dg.empty(2).bernoulli_(-0.1), RuntimeError, "-0.1"),
        (lambda: dg.empty(2).bernoulli_(dg.ones(1, 2)), RuntimeError, "broadcast"),
        (lambda: dg.multinomial(dg.tensor([1.0, -1.0]), 1), RuntimeError, "-1"),
        (lambda: dg.multinomial(dg.tensor([-1.0, -2.0]), 1), RuntimeError, "-1"),
        (lambda: dg.multinomial(dg.tensor([1.0, math.inf]), 1), RuntimeError, "got inf"),
        (lambda: dg.multinomial(dg.tensor([1.0, math.nan]), 1), RuntimeError, "got nan"),
        (lambda: dg.multinomial(dg.tensor([[1.0], [0.0]]), 1), RuntimeError, "row of zeros"),
        (lambda: dg.multinomial(dg.tensor([1.0, 0.0]), 2), RuntimeError, "1 positive"),
        (lambda: dg.multinomial(dg.ones(2), 0), RuntimeError, "num_samples"),
        (lambda: dg.multinomial(dg.ones(2, 2, 2), 1), RuntimeError, "shape"),
        (lambda: init.trunc_normal_(dg.empty(2), a=1, b=-1), RuntimeError, "a <= b"),
        (lambda: init.trunc_normal_(dg.empty(2), a=math.nan), RuntimeError, "nan"),
        (lambda: init.trunc_normal_(dg.empty(2), a=math.inf, b=math.inf), RuntimeError, "finite"),
        (lambda: init.trunc_normal_(dg.empty(2), std=1e-320, a=1), RuntimeError, "out of reach"),
        (lambda: init.trunc_normal_(dg.empty(2), mean=5, std=0), RuntimeError, "out of reach"),
        (lambda: init.trunc_normal_(dg.empty(2).half(), a=1.0001, b=1.0002), RuntimeError, "no number"),
    ],
)
def test_bad_arguments_are_refused(call, error, reason):
    with pytest.raises(error, match=reason):
        call()

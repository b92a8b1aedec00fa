"""Bools and small integers have loops of their own, which must give what int64's give."""

import itertools

import numpy as np
import pytest

import dyngraph as dg
from dyngraph._core import ROWS

SMALL = ["uint8", "int8", "int16", "int32"]
EVERY = ["bool", *SMALL, "int64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
BINARY = [name for name, row in ROWS.items() if row.small and len(row.operands) == 2 and hasattr(dg, name)]


def integers(dtype, *shape, seed=0):
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    kinds = [random.integers(limits.min, limits.max, shape), random.integers(0, 40, shape), limits.min, limits.max]
    return dg.tensor(np.choose(random.integers(4, size=shape), kinds).astype(dtype))


@pytest.mark.parametrize("dtype", SMALL)
def test_an_operation_gives_what_it_gives_in_int64(dtype):
    a, b = integers(dtype, 70, 70), integers(dtype, 70, 70, seed=1)
    for name, (x, y) in itertools.product(BINARY, [(a, b), (a, b.T), (a[:, ::2], b[:, :1]), (a[0, :5], b[0, :5])]):
        found = getattr(dg, name)(x, y)
        assert found.equal(getattr(dg, name)(x.long(), y.long()).to(found.dtype)), name
    for function in (dg.neg, dg.abs, dg.sign, dg.square, dg.bitwise_not, lambda x: x.sub(x.T, alpha=3)):
        assert function(a).equal(function(a.long()).to(a.dtype))
    assert dg.where(b > 9, a, 7).equal(dg.where(b > 9, a.long(), 7).to(a.dtype))


@pytest.mark.parametrize("dtype", SMALL)
@pytest.mark.parametrize("number", [-1, 3, 256, 2**32 + 3, 2.5])
def test_a_number_that_the_dtype_cannot_hold_is_compared_as_it_is(dtype, number):
    x = integers(dtype, 300) // 256 if dtype == "int32" else integers(dtype, 300)
    assert (x < number).tolist() == [each < number for each in x.tolist()]
    assert (x == number).tolist() == [each == number for each in x.tolist()]


def test_any_byte_but_zero_is_true():
    raw = np.random.default_rng(0).choice([0, 1, 2, 255], (2, 90, 90)).astype("uint8")
    (a, b), (x, y) = dg.from_numpy(raw.view("bool")), raw != 0
    pairs = [(a & b.T, x & y.T), (a | b, x | y), (a ^ b, x ^ y), (~a, ~x), (a == b, x == y), (a != b, x != y)]
    pairs += [(a + b, x | y), (a * b, x & y), (a.sum(0), x.sum(0)), (a.sum(1), x.sum(1)), (a.T.int(), x.T)]
    pairs += [(a[:4].all(0), x[:4].all(0)), (a[:, :2].any(1), x[:, :2].any(1))]
    for found, wanted in pairs:
        assert found.tolist() == wanted.tolist()


def test_a_long_count_does_not_wrap_round():
    assert dg.ones(3, 100_003, dtype=dg.bool).sum(1).tolist() == [100_003] * 3


@pytest.mark.parametrize("source", EVERY)
@pytest.mark.filterwarnings("ignore:.*imaginary")
def test_casts_and_transposed_copies(source):
    values = np.random.default_rng(0).integers(0, 2 if source == "bool" else 100, (67, 83))
    x = dg.tensor(values).to(dtype=source)
    for target, part in itertools.product(EVERY, [lambda x: x, lambda x: x.T, lambda x: x[::2, 1::3]]):
        found = part(x).to(dtype=target, copy=True).contiguous()
        assert np.array_equal(found.cdouble(), part(values) != 0 if target == "bool" else part(values))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32"])
def test_every_count_of_a_shift(dtype, device):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max, (50, 1), dtype, endpoint=True)
    a, counts = np.broadcast_arrays(values, np.array([*range(-40, 70), limits.min, limits.max]).astype(dtype))
    x, y = dg.tensor(a, device=device), dg.tensor(counts, device=device)
    assert np.array_equal((x << y).cpu(), a << counts)
    assert np.array_equal((x >> y).cpu(), a >> counts)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "bfloat16"])
def test_long_lines_of_widened_numbers_sort_stably(dtype):
    for spread in 2, 200:
        x = dg.tensor(np.random.default_rng(0).uniform(0 if dtype == "uint8" else -spread, spread, 20_000)).to(
            dtype=dtype
        )
        assert np.array_equal(x.argsort(), x.double().numpy().argsort(stable=True))


def test_integer_division_is_exact_beyond_a_float64(device):
    sizes = [1, 2, 3, 7, 2**26 + 1, 2**51 - 1, 2**51, 2**51 + 1, 2**53 - 1, 2**53, 2**53 + 1, 2**62 + 3, 2**63 - 1]
    pairs = list(itertools.product([0, *sizes, *(-each for each in sizes)], [*sizes, *(-each for each in sizes)]))
    a, b = dg.tensor(pairs, device=device).T
    assert (a // b).tolist() == [x // y for x, y in pairs]
    assert (a % b).tolist() == [x % y for x, y in pairs]
    assert a.fmod(b).tolist() == [abs(x) % abs(y) * (-1 if x < 0 else 1) for x, y in pairs]
    assert a.gcd(b).tolist() == [int(np.gcd(x, y)) for x, y in pairs]


@pytest.mark.parametrize("odd", [2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**40 + 5, np.nan, -np.inf])
def test_a_long_cast_treats_a_number_beyond_int32_as_a_strided_one_does(odd):
    values = np.linspace(-1000, 1000, 2000)
    values[[600, -2]] = odd
    for source, target in itertools.permutations(EVERY[1:10], 2):
        x = dg.tensor(values).to(dtype=source)[::2]
        assert np.array_equal(x.contiguous().to(dtype=target).double(), x.to(dtype=target).double(), equal_nan=True)

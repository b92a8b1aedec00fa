"""Promotion, casts, and values at the edges of a dtype."""

import itertools
import math
import operator

import numpy as np
import pytest
from ops.samples import DTYPES, FLOATS, assert_same, dtype_name, host

import dyngraph as dg

torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, math.inf, -math.inf, math.nan]


def pair(values, dtype, device):
    return dg.tensor(values, dtype=dtype, device=device), torch.tensor(values, dtype=getattr(torch, dtype))


def test_promote_types_is_pytorchs():
    for a, b in itertools.product(DTYPES, repeat=2):
        found = dg.promote_types(a, getattr(dg, b))
        assert isinstance(found, dg.dtype)
        assert f"torch.{found.name}" == str(torch.promote_types(getattr(torch, a), getattr(torch, b)))


@pytest.mark.parametrize("function", [operator.add, operator.truediv, operator.lt])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_pair_of_dtypes_promotes_as_in_pytorch(function, dtype, device):
    others = [pair(values, other, device) for other in DTYPES for values in ([2, 5], 5)]
    others += [(number, number) for number in (True, 4, 2.5)]
    for (a, torch_a), (b, torch_b) in itertools.product([pair([1, 3], dtype, device), pair(3, dtype, device)], others):
        assert_same(
            [function(a, b), function(b, a)], [function(torch_a, torch_b), function(torch_b, torch_a)], f"{b!r}"
        )


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts_joins_and_assignments_between_all_dtypes_are_pytorchs(dtype, device):
    a, torch_a = pair([0, 1, 2.75, 100.5] if dtype in FLOATS else [0, 1, 2, 101], dtype, device)
    for other in DTYPES:
        b, torch_b = pair([1, 1, 1, 1], other, device)
        found = [a.to(other), dg.cat([a, b]), b.copy_(a)]
        expected = [torch_a.to(torch_b.dtype), torch.cat([torch_a, torch_b]), torch_b.copy_(torch_a)]
        assert_same(found, expected, other, tolerance=1e-30)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_casts_round_to_nearest_even_over_the_whole_range(dtype, device):
    values = (np.arange(0, 2**32, 2**12 * 257, dtype="uint64").astype("uint32")).view("float32")
    found = dg.tensor(values, device=device).to(dtype).float()
    np.testing.assert_array_equal(host(found), host(torch.tensor(values).to(getattr(torch, dtype))))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_zeros_infinities_and_nan_give_what_pytorch_gives(dtype, device):
    a, torch_a = pair(SPECIAL, dtype, device)
    unary = "abs sqrt rsqrt reciprocal exp expm1 log log1p sin tan asin atan cosh tanh sigmoid erf erfc"
    for (
        name
    ) in f"{unary} floor round relu frac isnan isinf isfinite logical_not argmax argmin max min sum argsort".split():
        assert_same([getattr(a, name)()], [getattr(torch_a, name)()], name)
    for name in [
        "add",
        "mul",
        "div",
        "pow",
        "floor_divide",
        "remainder",
        "fmod",
        "maximum",
        "minimum",
        "eq",
        "ne",
        "le",
        "logical_and",
        "isclose",
    ]:
        assert_same([getattr(a[:, None], name)(a)], [getattr(torch_a[:, None], name)(torch_a)], name)


def test_a_gradient_comes_back_in_its_inputs_dtype(device):
    for first, second in itertools.product(FLOATS, repeat=2):
        a = dg.full((2,), 3.0, dtype=first, device=device, requires_grad=True)
        b = dg.full((), 2.0, dtype=second, device=device, requires_grad=True)
        (a * b).double().sum().backward()
        assert (dtype_name(a.grad), dtype_name(b.grad), a.grad.tolist(), b.grad.item()) == (first, second, [2, 2], 6)


def test_the_lowest_integer_divided_by_minus_one_wraps(device):
    lowest = dg.tensor([-(2**63)], device=device)
    assert [(lowest // -1).item(), (lowest % -1).item(), lowest.fmod(-1).item()] == [-(2**63), 0, 0]


def test_a_half_tensor_equals_the_number_that_filled_it(device):
    x = dg.full((1,), 0.1, dtype="float16", device=device)
    assert (x == 0.1).item() and (x == dg.tensor(0.1, device=device)).item()


def test_steps_inside_a_half_operation_do_not_overflow(device):
    assert dg.tensor([1000.0], dtype="float16", device=device).round(decimals=2).item() == 1000
    assert dg.ones(41**3, dtype="float16", device=device).norm(3).item() == 41


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_spread_of_a_constant_is_exactly_zero_and_a_large_offset_costs_no_digits(dtype, device):
    for count in (3, 7, 10):
        x = dg.full((count,), 0.1, dtype=dtype, device=device, requires_grad=True)
        x.std().backward()
        assert x.std().item() == 0 and not x.grad.any()
    offset = 2 ** (23 if dtype == "float32" else 52)
    assert dg.tensor([offset, offset + 1], dtype=dtype, device=device).var().item() == 0.5

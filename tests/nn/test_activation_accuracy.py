"""Accuracy over the whole range of each floating-point type."""

import numpy as np
import pytest
from accuracy import CASES, worst_errors

import dyngraph as dg
import dyngraph.nn.functional as F
from dyngraph._core.tables.formulas import ROWS, SPECIAL_CASES
from dyngraph._core.tables.rows import Kind, Scope

STRIDE = 32749  # a prime, so that the low bits vary too
every_function = pytest.mark.parametrize("name", CASES)


def is_activation(row):
    return row.scope != Scope.TENSOR or row.name in ("sigmoid", "tanh")


def host(t):
    return t.detach().double().cpu().numpy()


def derivatives(function, x):
    """The value, its fused and its recorded gradient, and the second derivative."""
    y = function(x.requires_grad_())
    (fused,) = dg.autograd.grad(y, x, dg.ones_like(y), retain_graph=True)
    (recorded,) = dg.autograd.grad(y, x, dg.ones_like(y), create_graph=True)
    second = dg.autograd.grad(recorded, x, dg.ones_like(y))[0] if recorded.requires_grad else dg.zeros_like(x)
    return map(host, (y, fused, recorded, second))


def test_every_public_float_function_of_one_operand_is_swept():
    rows = [row for row in (ROWS | SPECIAL_CASES).values() if row.kind == Kind.FLOAT and len(row.operands) == 1]
    exact = {"frac", "angle"}
    assert {row.name for row in rows if row.scope != Scope.PRIVATE} - set(CASES) == exact


@every_function
def test_float32_value_and_gradient_stay_within_their_bounds(name, device):
    case = CASES[name]
    (value_error, value_at), (slope_error, slope_at) = worst_errors(case, STRIDE, device)
    assert value_error <= case.value.bound, f"value at {value_at!r}"
    assert slope_error <= case.slope.bound, f"gradient at {slope_at!r}"


@every_function
def test_float64_keeps_its_digits(name, device):
    case = CASES[name]
    points = np.outer([-1, 1], np.geomspace(1e-3, 19, 301)).ravel()
    value, fused, recorded, _ = derivatives(case.function, dg.tensor(points, device=device))
    # These definitions hold options that were rounded to float32.
    tolerance = 1e-5 if name in ("leaky_relu", "hard_sigmoid", "stanh") else 1e-11
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(value, case.value.formula(points), rtol=tolerance)
        slope, defined = case.slope.formula(points), np.isfinite(value)
    np.testing.assert_allclose(fused[defined], slope[defined], rtol=tolerance, atol=1e-15)
    np.testing.assert_allclose(recorded[defined], slope[defined], rtol=tolerance, atol=1e-15)


@every_function
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_half_precision_value_is_the_float32_result_rounded_once(name, dtype, device):
    bits = np.arange(2**16, dtype="uint32")
    values = bits.astype("uint16").view("float16") if dtype == "float16" else (bits << 16).view("float32")
    x = dg.tensor(values, device=device).to(dtype)
    y = CASES[name].function(x)
    assert y.dtype == x.dtype
    np.testing.assert_array_equal(host(y), host(CASES[name].function(x.float()).to(dtype)))


@pytest.mark.parametrize(
    "name", ["expm1", "log1p", "sin", "tan", "asin", "atan", "sinh", "tanh", "erf", "sqrt", "softsign", "silu", "gelu"]
)
def test_zero_keeps_its_sign(name, device):
    y = host(CASES[name].function(dg.tensor([0.0, -0.0], device=device)))
    assert y.tolist() == [0, 0]
    assert np.signbit(y).tolist() == [False, True]


@pytest.mark.parametrize(
    "name", [name for name, row in (ROWS | SPECIAL_CASES).items() if is_activation(row) and name in CASES]
)
@pytest.mark.parametrize(("dtype", "largest"), [("float16", 6e4), ("float32", 3e38), ("float64", 1e308)])
def test_far_inputs_give_finite_first_and_second_derivatives(name, dtype, largest, device):
    points = np.outer([-1, 1], np.geomspace(5, largest, 200)).ravel()
    functions = [CASES[name].function] + [CASES["gelu, tanh"].function] * (name == "gelu")
    for function in functions:
        _, fused, recorded, second = derivatives(function, dg.tensor(points, dtype=dtype, device=device))
        assert np.isfinite(fused).all() and np.isfinite(second).all()
        np.testing.assert_allclose(recorded, fused, atol=5e-3 if dtype == "float16" else 1e-6)


def test_pow_agrees_with_c_on_every_pair_of_special_values(device):
    special = np.array([0, 1e-45, 0.5, 1, 1.0000001, 2, 3, 2.5, 2**24 - 1, 2**24, 3e38, np.inf, np.nan], "float32")
    base, exponent = np.meshgrid(*[np.concatenate([special, -special])] * 2)
    with np.errstate(all="ignore"):
        wanted = np.power(base.astype("float64"), exponent.astype("float64")).astype("float32")
    found = host(F.pow(dg.tensor(base, device=device), dg.tensor(exponent, device=device)))
    np.testing.assert_allclose(found, wanted, rtol=2**-23)
    number = ~np.isnan(wanted)
    np.testing.assert_array_equal(np.signbit(found[number]), np.signbit(wanted[number]))

"""The float64 functions are within 2 ulp of mpmath, and right at the edges."""

import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import dyngraph as dg

LARGEST, SMALLEST = np.finfo("float64").max, 5e-324
EDGES = [0, SMALLEST, 2.0**-1022, 0.5, 1, 2, 709.78, 709.79, 710.47, 710.48, 745.1, 745.2, LARGEST, math.inf, math.nan]
# The last is the float64 that is nearest to a multiple of pi / 2.
EDGES += [math.pi / 2, math.pi, 2.0**36, 6381956970095103 * 2.0**797]
EDGES = np.array([*EDGES, *(-each for each in EDGES)])


def points(count, seed=0):
    """Near zero, near one, and of every size."""
    random = np.random.default_rng(seed)
    signs = random.choice([-1, 1], count)
    spreads = [random.uniform(-size, size, count) for size in (1, 4, 30, 760)]
    sizes = [signs * 2 ** random.uniform(*span, count) for span in ((-1074, 1023), (-60, 60))]
    return np.concatenate([EDGES, *spreads, *sizes, 1 + signs * 2 ** random.uniform(-54, 0, count)])


def normal_quantile(p):
    guess = mp.mpf(scipy.special.ndtri(float(p)))
    return guess - (mp.ncdf(guess) - p) / mp.npdf(guess)


# Ours, one that is trusted at the edges, and the exact one.
FUNCTIONS = {
    **{
        name: (getattr(dg, name), getattr(np, name), getattr(mp, name))
        for name in ["exp", "expm1", "log", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    **{
        f"a{name}": (getattr(dg, f"a{name}"), getattr(np, f"arc{name}"), getattr(mp, f"a{name}"))
        for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    **{
        name: (getattr(dg, name), getattr(scipy.special, name), getattr(mp, name)) for name in ["erf", "erfc", "erfinv"]
    },
    "exp2": (dg.exp2, np.exp2, lambda x: 2**x),
    "log2": (dg.log2, np.log2, lambda x: mp.log(x, 2)),
    "sigmoid": (dg.sigmoid, scipy.special.expit, mp.sigmoid),
    "logit": (dg.logit, scipy.special.logit, lambda x: mp.log(x / (1 - x))),
    "erfcx": (
        dg.special.erfcx,
        scipy.special.erfcx,
        lambda x: mp.erfc(x) * mp.exp(x * x) if x < 1e9 else 1 / x / mp.sqrt(mp.pi),
    ),
    "ndtri": (dg.special.ndtri, scipy.special.ndtri, normal_quantile),
    "lgamma": (lambda x: x.abs().lgamma(), lambda x: scipy.special.gammaln(abs(x)), lambda x: mp.loggamma(abs(x))),
}
OF_TWO = {
    "pow": (dg.pow, np.power, mp.power),
    "atan2": (dg.atan2, np.arctan2, mp.atan2),
    "hypot": (dg.hypot, np.hypot, mp.hypot),
}


@np.errstate(all="ignore")
@mp.workprec(130)
def check(functions, device, *operands):
    ours, trusted, exact = functions
    found = ours(*(dg.tensor(each, device=device) for each in operands)).tolist()
    for value, rough, *at in zip(found, trusted(*operands).tolist(), *operands, strict=True):
        if np.isfinite(at).all() and all(at) and (value != rough or 0 < abs(rough) < math.inf) and rough == rough:
            wanted = mp.re(exact(*map(mp.mpf, at)))
            assert value == float(wanted) or abs(value - wanted) <= 2 * math.ulp(float(wanted)), at
        elif rough == 0:
            assert repr(value) == repr(rough), at
        else:
            assert value == pytest.approx(rough, rel=5e-16, abs=0, nan_ok=True), at


@pytest.mark.parametrize("count", [12, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_within_two_ulp(name, count, device):
    check(FUNCTIONS[name], device, points(count))


@pytest.mark.parametrize("name", OF_TWO)
def test_a_function_of_two_is_within_two_ulp(name, device):
    check(OF_TWO[name], device, *(each.ravel() for each in np.meshgrid(EDGES, EDGES)))
    check(OF_TWO[name], device, points(30), points(30, 1)[::-1].copy())


def test_powers_far_from_one_keep_their_digits(device):
    bases = 1 + np.random.default_rng(0).uniform(-0.5, 0.5, 200)
    check(OF_TWO["pow"], device, bases, np.linspace(-700, 700, 200) / np.log(bases))


def test_results_that_a_float64_holds_are_exact(device):
    n = dg.arange(23, dtype=dg.float64, device=device)
    assert (10**n).tolist() == [10.0**k for k in range(23)]
    assert (10**n).log10().tolist() == n.exp2().log2().tolist() == n.tolist()
    assert (n**7).tolist() == [k**7 for k in range(23)]
    assert dg.hypot(3 * n, 4 * n).tolist() == (5 * n).tolist()


def test_lgamma_left_of_zero_is_within_two_ulp_of_one_or_more(device):
    x = -np.concatenate([np.random.default_rng(0).uniform(0, 40, 100), [1e-300, 1e-17, 2.4570247382208006]])
    for at, value in zip(x, dg.tensor(x, device=device).lgamma().tolist(), strict=True):
        with mp.workprec(100):
            assert abs(value - mp.re(mp.loggamma(at))) <= 2 * math.ulp(max(abs(value), 1)), at


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sin", "tan", "lgamma", "i0", "fmod", "pow"])
def test_an_element_does_not_depend_on_its_place_or_its_neighbours(name, dtype):
    """A loop pads its last vector, and leaves unusual elements to another function."""
    x = dg.tensor(np.random.default_rng(0).permutation(points(40))).to(dtype=dtype)
    operands = (x, x.flip(0)) if name in ("fmod", "pow") else (x,)
    alone = [getattr(dg, name)(*each) for each in zip(*operands, strict=True)]
    np.testing.assert_array_equal(getattr(dg, name)(*operands), dg.stack(alone))
    np.testing.assert_array_equal(getattr(operands[0].clone(), name + "_")(*operands[1:]), dg.stack(alone))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@np.errstate(all="ignore")
def test_remainders_are_exact(dtype, device):
    a, b = (each.ravel().astype(dtype) for each in np.meshgrid(points(6), [*points(3, 1), 0.1, 1 / 3]))
    a = np.concatenate([a, np.nextafter(b * 7, 0), b * 7])
    b = np.tile(b, 3)
    x, y = dg.tensor(a, device=device), dg.tensor(b, device=device)
    np.testing.assert_array_equal(x.fmod(y).cpu(), np.fmod(a, b))
    np.testing.assert_array_equal((x % y).cpu(), a % b)

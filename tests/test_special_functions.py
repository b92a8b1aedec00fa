"""Bessel functions, incomplete gamma, zeta and the orthogonal polynomials, against SciPy and mpmath."""

import math

import mpmath
import numpy as np
import pytest
import scipy.special as scipy

import dyngraph as dg
from dyngraph import special

INF, NAN = math.inf, math.nan
POSITIVE = np.r_[np.logspace(-30, 0, 16), np.linspace(1.1, 80, 120)]
BOTH_SIDES = np.r_[-POSITIVE, 0, POSITIVE]
TOLERANCES = {"float32": 1.3e-7, "float64": 1e-14}
# Each with SciPy's function, mpmath's, and its values at 0, inf and -inf.
BESSEL = {
    "bessel_j0": (lambda x: scipy.jv(0, x), lambda x: mpmath.besselj(0, x), (1, 0, 0)),
    "bessel_j1": (lambda x: scipy.jv(1, x), lambda x: mpmath.besselj(1, x), (0, 0, 0)),
    "bessel_y0": (lambda x: scipy.yv(0, x), lambda x: mpmath.bessely(0, x), (-INF, 0, NAN)),
    "bessel_y1": (lambda x: scipy.yv(1, x), lambda x: mpmath.bessely(1, x), (-INF, 0, NAN)),
    "i0": (scipy.i0, lambda x: mpmath.besseli(0, x), (1, INF, INF)),
    "i1": (scipy.i1, lambda x: mpmath.besseli(1, x), (0, INF, -INF)),
    "i0e": (scipy.i0e, lambda x: mpmath.besseli(0, x) / mpmath.exp(x), (1, 0, 0)),
    "i1e": (scipy.i1e, lambda x: mpmath.besseli(1, x) / mpmath.exp(x), (0, 0, 0)),
    "modified_bessel_k0": (scipy.k0, lambda x: mpmath.besselk(0, x), (INF, 0, NAN)),
    "modified_bessel_k1": (scipy.k1, lambda x: mpmath.besselk(1, x), (INF, 0, NAN)),
    "scaled_modified_bessel_k0": (scipy.k0e, lambda x: mpmath.besselk(0, x) * mpmath.exp(x), (INF, 0, NAN)),
    "scaled_modified_bessel_k1": (scipy.k1e, lambda x: mpmath.besselk(1, x) * mpmath.exp(x), (INF, 0, NAN)),
    "spherical_bessel_j0": (lambda x: scipy.spherical_jn(0, abs(x)), mpmath.sinc, (1, 0, 0)),
    "airy_ai": (lambda x: scipy.airy(x)[0], mpmath.airyai, (0.3550280538878172, 0, 0)),
}
CHEBYSHEV = {
    "t": scipy.eval_chebyt,
    "u": scipy.eval_chebyu,
    "v": lambda n, x: scipy.eval_chebyu(n, x) - scipy.eval_chebyu(n - 1, x),
    "w": lambda n, x: scipy.eval_chebyu(n, x) + scipy.eval_chebyu(n - 1, x),
}
POLYNOMIALS = {
    **{f"chebyshev_polynomial_{kind}": f for kind, f in CHEBYSHEV.items()},
    **{f"shifted_chebyshev_polynomial_{kind}": lambda n, x, f=f: f(n, 2 * x - 1) for kind, f in CHEBYSHEV.items()},
    "hermite_polynomial_h": scipy.eval_hermite,
    "hermite_polynomial_he": scipy.eval_hermitenorm,
    "laguerre_polynomial_l": scipy.eval_laguerre,
    "legendre_polynomial_p": scipy.eval_legendre,
}


def host(tensor):
    return tensor.detach().double().cpu().numpy()


def leaf(values, device="cpu", dtype="float64"):
    return dg.tensor(values, dtype=dtype, device=device, requires_grad=True)


def differentiated(result, *leaves):
    """The derivative in each of the leaves in turn."""
    for count, each in enumerate(leaves, 1):
        (result,) = dg.autograd.grad(result.sum(), each, create_graph=count < len(leaves), retain_graph=True)
    return host(result)


def test_special_has_every_name_of_pytorchs():
    torch = pytest.importorskip("torch")
    assert sorted(special.__all__) == sorted(torch.special.__all__)
    assert (special.modified_bessel_i0, special.modified_bessel_i1) == (dg.i0, special.i1)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", BESSEL)
def test_bessel_functions_are_accurate_and_take_their_limits(name, dtype, device):
    function, (oracle, _, limits) = getattr(special, name), BESSEL[name]
    x = leaf(BOTH_SIDES / (4 if name == "airy_ai" else 1), device, dtype)
    # Beside a zero of a wave, the error is of the size of the wave's.
    oscillates = "_j" in name or "_y" in name or (name == "airy_ai") & (host(x) < 0)
    floor = (1e-10 if dtype == "float32" else 1e-14) * oscillates * (abs(host(x)) > 0.5)
    found, wanted = host(function(x)), oracle(host(x))
    assert np.isclose(found, wanted, TOLERANCES[dtype] + 5e-14 * (name == "airy_ai"), floor, True).all()
    ends = function(leaf([0, INF, -INF, NAN], device, dtype))
    np.testing.assert_allclose(host(ends), [*limits, NAN], rtol=TOLERANCES[dtype])


@pytest.mark.parametrize("name", BESSEL)
def test_bessel_functions_have_derivatives_of_any_order(name, device):
    x = leaf([0.03, 1.7, 150.0], device)
    for order in (1, 2, 3):
        wanted = [float(mpmath.diff(BESSEL[name][1], point, order)) for point in x.tolist()]
        np.testing.assert_allclose(differentiated(getattr(special, name)(x), *[x] * order), wanted, rtol=1e-10)


def test_derivatives_survive_where_their_closed_forms_cancel(device):
    zero, far = leaf([0.0], device), leaf([1e12], device, "float32")
    assert differentiated(special.i1(zero), zero) == 0.5
    assert differentiated(special.i0e(zero), zero) == 0
    assert differentiated(special.bessel_j0(zero), zero, zero) == -0.5
    assert differentiated(special.bessel_y1(zero), zero) == INF
    assert differentiated(special.spherical_bessel_j0(zero), zero, zero) == pytest.approx(-1 / 3)
    np.testing.assert_allclose(differentiated(special.i0e(far), far), -0.5e-18 / math.sqrt(math.tau), rtol=1e-6)


def test_bessel_functions_hold_up_to_the_ends_of_the_range(device):
    x = leaf([713.0, 1e22], device)
    np.testing.assert_allclose(host(dg.i0(x)), [float(mpmath.besseli(0, 713)), INF], rtol=1e-14)
    for dtype, tolerance in TOLERANCES.items():
        x = leaf([1e5, 1e30], device, dtype)
        wanted = [float(mpmath.besselj(1, point)) for point in x.tolist()]
        np.testing.assert_allclose(host(special.bessel_j1(x)), wanted, rtol=tolerance)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_is_accurate_in_both_tails(name, dtype, device):
    shapes = np.r_[1e-20, np.logspace(-6, 5, 23)][:, None]
    points = np.hstack([shapes * [0.3, 0.8, 0.99, 1, 1.01, 1.3, 2], 0 * shapes + np.logspace(-8, 2, 11)])
    a, x = leaf(shapes, device, dtype), leaf(points, device, dtype)
    found = host(getattr(special, name)(a, x))
    np.testing.assert_allclose(found, getattr(scipy, name)(host(a), host(x)), TOLERANCES[dtype] + 1e-12, 1e-37)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "zeta"])
def test_functions_of_two_operands_have_pytorchs_edges(name, device):
    torch = pytest.importorskip("torch")
    ends = np.array([-2.5, -1, 0, 0.5, 1, 2, 3, 2.5, INF])
    a, b = np.meshgrid(ends, ends[:-1] if name == "zeta" else ends)
    a, b = (a[:, :-1], b[:, :-1]) if name == "zeta" else (a, b)
    wanted = getattr(torch.special, name)(torch.tensor(a), torch.tensor(b))
    function = getattr(special, name)
    np.testing.assert_allclose(host(function(leaf(a, device), leaf(b, device))), wanted, rtol=1e-12)
    assert function(leaf([NAN, 2], device), leaf([2, NAN], device)).isnan().all()


@pytest.mark.parametrize(
    ("function", "oracle", "points"),
    [
        (dg.igamma, lambda a, x: mpmath.gammainc(a, 0, x, regularized=True), [(0.01, 0.4), (3, 5), (1200, 1190)]),
        (dg.igammac, lambda a, x: mpmath.gammainc(a, x, regularized=True), [(0.5, 2), (3.5, 0.5)]),
        (special.zeta, mpmath.zeta, [(1.01, 0.3), (4, 25.5)]),
    ],
)
def test_functions_of_two_operands_have_mixed_derivatives(function, oracle, points, device):
    a, x = (leaf(each, device) for each in zip(*points, strict=True))
    for leaves in ((a,), (x,), (a, a), (a, x), (x, a), (x, x), (a, x, x)):
        orders = [sum(each is variable for each in leaves) for variable in (a, x)]
        wanted = [float(mpmath.diff(oracle, point, orders)) for point in points]
        np.testing.assert_allclose(differentiated(function(a, x), *leaves), wanted, rtol=1e-11)


def test_the_gamma_density_is_right_at_zero(device):
    a, x = leaf([0.5, 1, 2, 3], device), leaf([0.0] * 4, device)
    assert differentiated(dg.igamma(a, x), x).tolist() == [INF, 1, 0, 0]
    assert differentiated(dg.igamma(a, x), x, x).tolist() == [-INF, -1, 1, 0]


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_zeta_is_accurate(dtype, device):
    s, q = leaf(1 + np.logspace(-5, 0.7, 12)[:, None], device, dtype), leaf(np.logspace(-4, 6, 21), device, dtype)
    np.testing.assert_allclose(host(special.zeta(s, q)), scipy.zeta(host(s), host(q)), TOLERANCES[dtype] + 2e-14)
    assert special.zeta(2, q.new_ones(())).item() == pytest.approx(math.pi**2 / 6)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomials_have_scipys_values_and_gradients(name, device):
    function, degrees = getattr(special, name), np.arange(20)[:, None]
    for dtype, tolerance in TOLERANCES.items():
        x = leaf(np.linspace(-1.25, 1.25, 11), device, dtype)
        found = function(x, dg.tensor(degrees, device=device))
        assert found.dtype.name == dtype
        np.testing.assert_allclose(host(found), POLYNOMIALS[name](degrees, host(x)), tolerance + 1e-12, 1e-13)
    x = leaf([-1, 0, 0.3, 1, 1.5], device)
    assert dg.autograd.gradcheck(lambda x: function(x, 5), x)
    assert dg.autograd.gradgradcheck(lambda x: function(x, 5), x)
    assert not differentiated(function(x, 2), x, x, x).any()
    assert function(x, 2.9).equal(function(x, 2))
    assert not function(x, -1).any()
    assert function(x, NAN).isnan().all()
    assert function(leaf([-INF, INF, -1e200, 1e200], device), 6).tolist() == [INF] * 4


def test_a_chebyshev_polynomial_of_a_huge_degree_is_quick():
    found = special.chebyshev_polynomial_t(leaf([0.5, 1, -1]), 6 * 10**9 + 1)
    np.testing.assert_allclose(host(found), [0.5, 1, -1], rtol=1e-5)


@pytest.mark.parametrize("function", [special.bessel_y0, special.airy_ai, dg.i0])
def test_errors_name_the_function_that_was_called(function):
    with pytest.raises(TypeError, match=f"{function.__name__}: expected a tensor"):
        function(1.0)

"""Special functions at the points that the operation table's samples avoid."""

import math

import numpy as np
import pytest
import scipy.special

import dyngraph as dg

INF, NAN = math.inf, math.nan
SPECIAL = np.outer([1, -1], [0, 2.0**-149, 0.25, 1, 2.75, 2.0**127, INF, NAN]).ravel()


def host(tensor):
    return tensor.detach().double().cpu().numpy()


def leaf(values, device="cpu"):
    return dg.tensor(values, dtype="float64", device=device, requires_grad=True)


def derivatives(function, *leaves):
    """The fused gradients, after checking that the recorded ones equal them, and the gradients of their sum."""
    total = function(*leaves).sum()
    fused = dg.autograd.grad(total, leaves, retain_graph=True)
    recorded = dg.autograd.grad(total, leaves, create_graph=True)
    np.testing.assert_allclose(list(map(host, recorded)), list(map(host, fused)), rtol=1e-14)
    second = dg.autograd.grad(sum(each.sum() for each in recorded), leaves, materialize_grads=True)
    return np.array(list(map(host, fused))), np.array(list(map(host, second)))


def assert_same_with_signs(found, wanted, rtol=0):
    np.testing.assert_allclose(found, wanted, rtol=rtol)
    np.testing.assert_array_equal(*(np.signbit(each[~np.isnan(wanted)]) for each in (found, wanted)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["arctan2", "hypot", "copysign", "nextafter", "logaddexp"])
@np.errstate(all="ignore")
def test_every_pair_of_special_values_gives_what_numpy_gives(name, dtype, device):
    a, b = np.meshgrid(*[SPECIAL.astype(dtype)] * 2)
    found = host(getattr(dg, name)(dg.tensor(a, device=device), dg.tensor(b, device=device)))
    assert_same_with_signs(found, getattr(np, name)(a, b), 0 if name == "nextafter" else 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("toward", [INF, -INF, 0.0, 1.0])
@np.errstate(all="ignore")
def test_nextafter_steps_through_every_half_precision_value(dtype, toward):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    values = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(getattr(torch, dtype))
    wanted = torch.nextafter(values, torch.full_like(values, toward)).double().numpy()
    assert_same_with_signs(host(dg.tensor(values.float().numpy()).to(dtype).nextafter(toward)), wanted)


def test_fmax_and_fmin_pass_over_a_nan():
    a, b = leaf([NAN, 1, NAN, 5]), leaf([2, NAN, NAN, 3])
    np.testing.assert_array_equal(host(dg.fmax(a, b)), [2, 1, NAN, 5])
    np.testing.assert_array_equal(host(dg.fmin(a, b)), [2, 1, NAN, 3])
    np.testing.assert_array_equal(derivatives(dg.fmax, a, b)[0], [[0, 1, 1, 1], [1, 0, 0, 0]])


@pytest.mark.parametrize("function", [dg.hypot, dg.atan2])
def test_the_origin_has_zero_derivatives(function):
    assert not np.any(derivatives(function, leaf([0.0]), leaf([0.0])))


def test_logaddexp_sends_no_nan_out_of_infinities():
    first, second = derivatives(dg.logaddexp, leaf([-INF, -INF, INF, INF]), leaf([-INF, 1, 1, INF]))
    np.testing.assert_array_equal(first, [[0, 0, 1, 0.5], [0, 1, 0, 0.5]])
    assert np.isfinite(second).all()


@pytest.mark.parametrize(("function", "pole"), [(dg.xlogy, 0.0), (dg.special.xlog1py, -1.0)])
def test_a_zero_factor_hides_the_logarithms_pole(function, pole):
    a, b = leaf([0.0]), leaf([pole])
    assert function(a, b).item() == 0 and function(a, NAN).isnan().item()
    first, second = derivatives(function, a, b)
    assert not first.any() and np.isfinite(second).all()


def test_sinc_is_smooth_at_zero():
    first, second = derivatives(dg.sinc, leaf([0, 1e-200, 1e-9]))
    np.testing.assert_allclose(first[0], np.array([0, 1e-200, 1e-9]) * -(math.pi**2) / 3, rtol=1e-14)
    np.testing.assert_allclose(second, -(math.pi**2) / 3, rtol=1e-14)


def test_float64_erfinv_reaches_into_the_tails():
    points = np.concatenate([1 - 2.0 ** -np.arange(54), [1, -1, 1.5, 1e-300]])
    np.testing.assert_allclose(host(dg.tensor(points).erfinv()), scipy.special.erfinv(points), rtol=2e-15)


@pytest.mark.parametrize("n", [0, 1, 2, 5, 30])
def test_polygamma_of_any_order_has_the_next_as_its_derivative(n):
    points = np.array([1e-3, 0.3, 1, 7.5, 1e4, -0.3, -6.2])
    x = leaf(points)
    np.testing.assert_allclose(host(dg.polygamma(n, x)), scipy.special.polygamma(n, points), rtol=1e-12)
    for order, found in enumerate(derivatives(lambda x: dg.special.polygamma(n, x), x), n + 1):
        np.testing.assert_allclose(found[0], scipy.special.polygamma(order, points), rtol=1e-12)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_nan_to_num_defaults_to_the_ends_of_the_range(dtype):
    x = dg.tensor([NAN, INF, -INF, 2], dtype=dtype, requires_grad=True)
    largest = x.new_tensor(INF).nextafter(0).item()
    assert x.nan_to_num().tolist() == [0, largest, -largest, 2]
    assert x.nan_to_num(1, 3, -4).tolist() == [1, 3, -4, 2]
    x.nan_to_num().backward(dg.ones_like(x))
    assert x.grad.tolist() == [0, 0, 0, 1]


def test_shifts_by_too_much_leave_only_the_sign(device):
    counts = dg.tensor([1, 63, 64, 1000, -1], device=device)
    assert (1 << counts).tolist() == [2, -(2**63), 0, 0, 0]
    assert (-8 >> counts).tolist() == [-4, -1, -1, -1, -1]
    assert (dg.tensor([255], dtype="uint8", device=device) << 4).tolist() == [240]


@pytest.mark.parametrize("name", ["entr", "expit", "gammaln", "ndtr", "psi"])
def test_special_has_scipys_functions(name):
    points = np.array([-9.5, 0, 0.3, 4])
    np.testing.assert_allclose(host(getattr(dg.special, name)(leaf(points))), getattr(scipy.special, name)(points))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dg.polygamma(-1, x), RuntimeError, "polygamma: n must .* -1"),
        (lambda x: dg.polygamma(1.5, x), TypeError, "integer"),
        (lambda x: x.logit(0.7), RuntimeError, "logit: eps .* 0.7"),
        (lambda x: x << 1, RuntimeError, "bitwise_left_shift: not defined for float32"),
    ],
)
def test_bad_options_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(dg.ones(2))


@pytest.mark.parametrize("share", [0.02, 0.5, 1])
def test_erfinv_gives_an_element_the_same_bits_among_any_others(share):
    rng = np.random.default_rng(0)
    tails = rng.choice([0.997, -0.9999, 1, -1, 2, np.nan], 331)
    x = dg.tensor(np.where(rng.random(331) < share, tails, rng.uniform(-0.99, 0.99, 331)).astype("float32"))
    np.testing.assert_array_equal(x.erfinv(), dg.stack([each.erfinv() for each in x]))
    np.testing.assert_allclose(x.erfinv(), scipy.special.erfinv(x.double().numpy()), rtol=2e-7)
    np.testing.assert_array_equal(x.clone().erfinv_(), x.erfinv())

"""Histograms, sampled slopes, and rarer ways to make and take apart tensors, beyond the operation table."""

import math

import numpy as np
import pytest

import dyngraph as dg

POINTS = np.random.RandomState(0).normal(size=(200, 2))


def host(tensor):
    return tensor.cpu().numpy()


@pytest.mark.parametrize("density", [False, True])
@pytest.mark.parametrize(("bins", "ends"), [([3, 4], None), (3, [-1, 1, 0, 2]), ([[-1, 0, 2.0], [0, 0.5, 1]], None)])
def test_histogramdd_counts_as_numpy_does(bins, ends, density, device):
    weights = np.arange(200.0)
    wanted, edges = np.histogramdd(POINTS, bins, ends and [ends[:2], ends[2:]], density, weights)
    given = [dg.tensor(each, dtype="float64", device=device) for each in bins] if np.ndim(bins) == 2 else bins
    found = dg.histogramdd(dg.tensor(POINTS, device=device), given, ends, dg.tensor(weights, device=device), density)
    np.testing.assert_allclose(host(found.hist), wanted)
    for ours, theirs in zip(found.bin_edges, edges, strict=True):
        np.testing.assert_allclose(host(ours), theirs, atol=1e-15)


def test_a_bin_has_its_lower_edge_and_the_last_has_both(device):
    values = dg.tensor([0, 1, 1, 2, 3, math.nan, math.inf, -1], device=device)
    assert values.histogram(3, range=(0, 3)).hist.tolist() == [1, 2, 2]
    assert [each.tolist() for each in values[1:3].histogram(2)] == [[0, 2], [0.5, 1, 1.5]]
    assert [each.tolist() for each in values[:0].histogram(2)] == [[0, 0], [0, 0.5, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.histogram(0), "must be positive"),
        (lambda x: (x / 0).histogram(2), "not finite"),
        (lambda x: x.histogram(2, range=(1, 0)), "from low to high"),
        (lambda x: x.histogram(-x), "must not decrease"),
        (lambda x: x.histogram(2, weight=x[1:]), "do not fit"),
        (lambda x: dg.histogramdd(x[None], [2]), "do not fit 3 coordinates"),
        (lambda x: dg.gradient(x[:2], edge_order=2), "at least 3 points"),
        (lambda x: dg.gradient(x, spacing=[x[:2]]), "do not fit 3 points"),
        (lambda x: dg.gradient(x, dim=(0, -1)), "distinct"),
        (lambda x: dg.empty_strided((2,), (-1,)), "stride >= 0"),
        (lambda x: dg.empty_permuted((2, 3), (0, 0)), "no order"),
        (lambda x: x.nonzero_static(size=-1), "negative"),
    ],
)
def test_arguments_that_make_no_sense_are_refused(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(dg.arange(3.0))


@pytest.mark.parametrize("edge_order", [1, 2])
def test_gradient_at_uneven_coordinates_is_numpys(edge_order, device):
    values, places = POINTS[:12].reshape(4, 6), np.array([0, 0.5, 2, 2.25])
    found = dg.gradient(
        dg.tensor(values, device=device), spacing=[dg.tensor(places, device=device), 3], edge_order=edge_order
    )
    np.testing.assert_allclose(list(map(host, found)), np.gradient(values, places, 3, edge_order=edge_order))


def test_polygamma_and_zero_work_in_place():
    x = dg.ones(2)
    assert x.polygamma_(1) is x
    assert x.tolist() == pytest.approx([math.pi**2 / 6] * 2)
    assert dg.zero_(x).tolist() == x.tolist() == [0, 0]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_frexp_is_exact_beside_every_power_of_two(dtype, device):
    form = np.finfo(dtype)
    powers = np.ldexp(np.ones((), dtype), np.arange(form.minexp - form.nmant, form.maxexp))
    special = np.array([0, -0.0, math.inf, math.nan, form.max], dtype)
    values = np.concatenate([powers, -np.nextafter(powers, np.zeros_like(powers)), special])
    mantissa, exponent = dg.frexp(dg.tensor(values, device=device))
    np.testing.assert_array_equal(host(mantissa), np.frexp(values)[0], strict=True)
    np.testing.assert_array_equal(host(exponent), np.frexp(values)[1], strict=True)


def test_uninitialised_tensors_have_the_strides_asked_for(device):
    made = dg.empty_strided((2, 3), (1, 4), device=device, requires_grad=True)
    assert (made.shape, made.stride(), made.is_leaf, made._base) == ((2, 3), (1, 4), True, None)
    other = made.double().new_empty_strided((3, 0), (2, 5))
    assert (other.shape, other.dtype, other.device) == ((3, 0), dg.float64, made.device)
    assert dg.empty_permuted((2, 3, 4), (2, 0, 1), device=device).stride() == (3, 1, 6)


def test_as_strided_scatter_counts_in_the_inputs_storage(device):
    whole = dg.arange(12.0, device=device)
    part = whole.view(3, 4).t()[1:]
    found = part.as_strided_scatter(-whole[1:4], (3,), (2,), 2)
    assert found.tolist() == [[1, 5, 9], [-1, -3, 10], [3, 7, 11]]
    assert whole.tolist() == list(range(12))
    leaves = [each.double().requires_grad_() for each in (whole, whole[:3])]
    assert dg.autograd.gradcheck(lambda x, src: x.as_strided_scatter(src, (3,), (2,), 1), leaves)


@pytest.mark.parametrize("periodic", [False, True])
def test_kaiser_window(periodic, device):
    found = dg.kaiser_window(7, periodic, 5.0, dtype="float64", device=device)
    np.testing.assert_allclose(host(found), np.kaiser(7 + periodic, 5.0)[:7], rtol=1e-13)
    assert dg.kaiser_window(3, False, beta=1000.0).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "name", ["bfloat16", "bool", "byte", "char", "cpu", "double", "float", "half", "int", "long", "short"]
)
def test_casts_take_a_memory_format(name):
    x = dg.ones(1, 2, 3, 4)
    assert getattr(x, name)(memory_format=dg.channels_last).equal(getattr(x, name)())


F = dg.nn.functional
WITH_OUT = {
    "argsort": dg.argsort,
    "isin": lambda x, **out: dg.isin(x, x[0], **out),
    "softmax": lambda x, **out: dg.softmax(x, 1, **out),
    "log_softmax": lambda x, **out: dg.log_softmax(x, 1, **out),
    "qr": dg.qr,
    "svd": dg.svd,
    "slogdet": dg.slogdet,
    "frexp": dg.frexp,
    "histogram": dg.histogram,
    "linear": lambda x, **out: F.linear(x, x, **out),
    "avg_pool2d": lambda x, **out: F.avg_pool2d(x[None], 2, **out),
    "threshold": lambda x, **out: dg.threshold(x, 0, 1, **out),
    **{name: getattr(F, name) for name in ("gelu", "hardshrink", "softplus", "softshrink")},
}


@pytest.mark.parametrize("name", WITH_OUT)
def test_out_receives_the_result(name):
    x = dg.tensor(POINTS[:2])
    wanted = WITH_OUT[name](x)
    several = isinstance(wanted, tuple)
    out = tuple(each.new_empty(0) for each in wanted) if several else wanted.new_empty(0)
    WITH_OUT[name](x, out=out)
    dg.testing.assert_close(out, tuple(wanted) if several else wanted)

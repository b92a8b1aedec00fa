"""Sizes around the kernels' blocks, chunks and tiles, on one thread and several, against NumPy in float64."""

import numpy as np
import pytest
from ops.samples import host

import dyngraph as dg

F = dg.nn.functional
SHAPES = [(1, 1023), (1025, 1), (3, 1024), (127, 129), (2, 16385), (16383, 3), (257, 255), (513, 67), (259, 1031)]
pytestmark = pytest.mark.usefixtures("one_and_three_threads")


def sample(*shape):
    """float64 values that float32 holds exactly."""
    return np.random.default_rng(shape).standard_normal(shape, "float32").astype("float64")


def layouts(array, dtype="float32"):
    yield dg.tensor(array, dtype)
    yield dg.tensor(array.T, dtype).T
    yield dg.tensor(np.repeat(array[::-1], 2, -1), dtype)[::-1, ..., ::2]


def assert_close(tensor, expected, tolerance=2e-6):
    assert tensor.shape == np.shape(expected)
    assert np.abs(host(tensor) - expected).max() <= tolerance * max(np.abs(expected).max(), 1)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_pointwise_operations_and_copies(shape):
    a, row, column = sample(*shape), sample(shape[1]), sample(shape[0], 1)
    for x in layouts(a):
        assert_close(x.clone(), a, 0)
        assert_close(x.half(), a.astype("float16"), 0)
        assert_close(dg.cat([x, x.double()], 1), np.concatenate([a, a], 1), 0)
        assert_close(dg.where(x > 0, x, dg.tensor(row)), np.where(a > 0, a, row), 0)
        assert_close(x.mul_(dg.tensor(column, "float32")).tanh(), np.tanh(a * column))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_reductions(shape):
    a = sample(*shape)
    for x in layouts(a):
        for dim in (None, 0, 1):
            assert_close(x.sum(dim), a.sum(dim))
            assert_close(x.std(dim, correction=0), a.std(dim))
            assert_close(x.amin(dim), a.min(dim), 0)
            assert_close(x.argmax(dim), a.argmax(dim), 0)
            assert_close((x > 0).sum(dim), (a > 0).sum(dim), 0)
        assert_close(x.cumsum(1), a.cumsum(1))
        assert_close(x.softmax(1), np.exp(a) / np.exp(a).sum(1, keepdims=True))


def test_many_repeated_look_ups_add_their_gradients():
    table, index = sample(37, 515), np.random.default_rng(0).integers(0, 37, 1031)
    x = dg.tensor(table, "float32", requires_grad=True)
    x[index].square().sum().backward()
    assert_close(x.grad, 2 * table * np.bincount(index, minlength=37)[:, None])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "sizes", [(1, 1031, 257), (257, 1031, 1), (13, 255, 33), (97, 257, 131), (263, 521, 67), (5, 3, 4099)]
)
def test_matrix_products_and_their_gradients(sizes, dtype):
    m, k, n = sizes
    a, b, g = sample(m, k), sample(k, n), sample(m, n)
    tolerance = 1e-5 if dtype == "float32" else 1e-13
    for x in layouts(a, dtype):
        for y in layouts(b, dtype):
            x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
            product = x @ y + F.linear(x, y.T)
            product.backward(dg.tensor(g, dtype))
            for found, expected in [(product, a @ b), (x.grad, g @ b.T), (y.grad, a.T @ g)]:
                assert_close(found, 2 * expected, tolerance)


@pytest.mark.parametrize(
    ("image", "weight", "options"),
    [
        ((3, 5, 17, 19), (37, 5, 3, 3), {"padding": 1}),
        ((2, 67, 9, 33), (13, 67, 1, 1), {}),
        ((2, 31, 13, 11), (7, 31, 3, 5), {"stride": (2, 3), "padding": (4, 1)}),
        ((5, 6, 23, 16), (6, 1, 3, 3), {"groups": 6, "dilation": 2, "stride": 2, "padding": 3}),
        ((1, 4, 5, 261), (18, 2, 2, 4), {"groups": 2, "padding": "same"}),
        ((67, 1, 7, 7), (3, 1, 7, 7), {}),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolutions_and_their_gradients(image, weight, options):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

    def run(library, dtype):
        leaves = [
            library.tensor(sample(*shape), dtype=dtype, requires_grad=True) for shape in (image, weight, weight[:1])
        ]
        result = library.nn.functional.conv2d(*leaves, **options)
        return [result, *library.autograd.grad(result, leaves, library.tensor(sample(*result.shape), dtype=dtype))]

    for found, expected in zip(run(dg, dg.float32), run(torch, torch.float64), strict=True):
        assert_close(found, host(expected), 1e-5)

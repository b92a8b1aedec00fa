"""Many lines of a few elements, such as points, colours and classes, for which the kernels have loops of their own."""

import itertools

import numpy as np
import pytest
import scipy.special

import dyngraph as dg

F = dg.nn.functional
LINES = 4099
LENGTHS = [1, 2, 3, 6, 7, 8, 9, 15, 16, 17, 32, 33]
pytestmark = pytest.mark.usefixtures("one_and_three_threads")


def with_ties(length, dtype):
    rng = np.random.default_rng(length)
    if dtype == "int64":
        return rng.choice([-(2**63), -1, 0, 1, 2**63 - 1], (LINES, length))
    values = [-np.inf, -1, -0.0, 0.0, 1e-40, 1, np.inf, np.nan]
    return rng.choice(values, (LINES, length), p=[0.14] * 7 + [0.02]).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_extremes_and_orders_take_the_first_of_equals(dtype):
    for length in LENGTHS:
        values = with_ties(length, dtype)
        x, order = dg.tensor(values), values.argsort(1, stable=True)
        np.testing.assert_array_equal(x.argmax(1), values.argmax(1))
        np.testing.assert_array_equal(x.argmin(1), values.argmin(1))
        np.testing.assert_array_equal(x.argsort(1), order)
        for k in {1, (length + 1) // 2}:
            np.testing.assert_array_equal(x.topk(k, largest=False).indices, order[:, :k])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("count", [1, 3, 8, 9])
def test_gathering_and_adding_a_few_elements_of_each_line(dtype, count):
    rng = np.random.default_rng(count)
    table, terms = rng.integers(9, size=(LINES, 5)).astype(dtype), rng.integers(9, size=(LINES, count)).astype(dtype)
    own = dg.tensor(rng.integers(5, size=(LINES, count)))
    for index in own, own[:1].expand(LINES, count), own[:, :1].expand(LINES, count):
        for x in dg.tensor(table), dg.tensor(table.T).T, dg.tensor(table[::-1])[::-1]:
            np.testing.assert_array_equal(x.gather(1, index), np.take_along_axis(table, index.numpy(), 1))
        sums = np.zeros_like(table)
        np.add.at(sums, (np.arange(LINES)[:, None], index.numpy()), terms)
        np.testing.assert_array_equal(dg.tensor(table).scatter_add(1, index, dg.tensor(terms)), table + sums)
        if dtype.startswith("float"):
            x = dg.tensor(table, requires_grad=True)
            dg.full_like(x, np.nan)  # the gradient gets this memory
            np.testing.assert_array_equal(dg.autograd.grad(x.gather(1, index), x, dg.tensor(terms))[0], sums)


@pytest.mark.parametrize("bad", [-1, 3])
def test_a_bad_index_in_the_last_line_is_refused(bad):
    x, index = dg.zeros(LINES, 3), dg.zeros(LINES, 1, dtype=dg.int64)
    index[-1] = bad
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        x.gather(1, index)
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        x.scatter_add_(1, index, dg.ones(LINES, 1))
    assert not x.any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", LENGTHS)
def test_a_rows_softmax_and_loss_do_not_depend_on_its_neighbours(dtype, length):
    rng = np.random.default_rng(length)
    values, classes = 5 * rng.standard_normal((LINES, length)).astype(dtype), rng.integers(length, size=LINES)
    values[5::7], classes[5::7] = np.nan, -100
    kept = classes >= 0

    def results(rows):
        x = dg.tensor(values[rows], requires_grad=True)
        losses = F.cross_entropy(x, dg.tensor(classes[rows]), reduction="none")
        found = x.softmax(1), x.log_softmax(1), losses, dg.autograd.grad(losses.sum(), x)[0]
        return [each.detach().numpy() for each in found]

    logarithms, chosen = scipy.special.log_softmax(values.astype("float64"), 1), np.eye(length)[classes * kept]
    shares = np.exp(logarithms)
    losses, slopes = np.where(kept, -(logarithms * chosen).sum(1), 0), np.where(kept[:, None], shares - chosen, 0)
    together = results(slice(None))
    for found, expected in zip(together, (shares, logarithms, losses, slopes), strict=True):
        np.testing.assert_allclose(found, expected, rtol=30 * np.finfo(dtype).eps, atol=30 * np.finfo(dtype).eps)
    for row in 0, 31, 32, LINES - 1:
        for found, alone in zip(together, results([row]), strict=True):
            np.testing.assert_array_equal(found[[row]], alone)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_crops_flips_and_planes_of_pictures(dtype):
    for colours in [*range(1, 10), 15, 16, 17, 31, 33, 64, 65, 128, 129, 257]:
        values = np.random.default_rng(colours).integers(200, size=(2, 23, 70, colours)).astype(dtype)
        x = dg.tensor(values)
        for part in np.s_[:, 3:20, 5:66], np.s_[:, 3:20], np.s_[:, ::-1], np.s_[:, :, ::-1], np.s_[::-1, :, :, 1:]:
            np.testing.assert_array_equal(x[part].contiguous(), values[part])
            pasted, expected = dg.zeros_like(x), np.zeros_like(values)
            pasted[part], expected[part] = x[part].contiguous(), values[part]
            np.testing.assert_array_equal(pasted, expected)
        for target in dtype, "float32", "int64":
            planes = x.permute(0, 3, 1, 2).to(dtype=target).contiguous()
            np.testing.assert_array_equal(planes, values.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("length", [3, 12, 33, 600])
def test_operands_that_broadcast_along_different_dimensions(length):
    rng = np.random.default_rng(length)
    shapes = [(5, 1, 7, 1), (1, 6, 1, length), (5, 1, 1, length), (5, 6, 7, length), (6, 1, 1), (7, length)]
    for (first, second), dtype in itertools.product(itertools.permutations(shapes, 2), ["float32", "float64"]):
        a, b = rng.integers(1, 99, first).astype("float32"), rng.integers(1, 99, second).astype(dtype)
        x, y = dg.tensor(a), dg.tensor(b[::-1])[::-1]
        for found, expected in (x * y, a * b), (x + y, a + b), (x - y, a - b), (x / y, a / b):
            np.testing.assert_array_equal(found, expected)

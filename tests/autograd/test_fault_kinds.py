"""Further inputs of the kinds in test_known_faults.py, across the API."""

import gc
import math
import weakref

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.autograd import grad

F, INF = dg.nn.functional, math.inf


def leaf(values):
    return dg.tensor(values, dtype=dg.float64, requires_grad=True)


def operand(form):
    if form == "index":
        return dg.tensor([0, 2, 1])
    if form == "mask":
        return dg.tensor([True, False, True])
    return (dg.rand(form, dtype=dg.float64) + 0.5).requires_grad_()


def assigned(x, index, value):
    y = x.clone()
    y[index] = value
    return y


VECTOR, MATRIX = (3,), (3, 3)
SAVING = {
    "index": (lambda x, i, j: x[i, j], MATRIX, "index", "index"),
    "mask": (lambda x, mask: x[mask], VECTOR, "mask"),
    "assignment": (assigned, VECTOR, "index", VECTOR),
    "masked assignment": (assigned, VECTOR, "mask", ()),
    "gather": (lambda x, index: x.gather(0, index), VECTOR, "index"),
    "index_select": (lambda x, index: x.index_select(0, index), VECTOR, "index"),
    "where": (dg.where, "mask", VECTOR, VECTOR),
    "masked_fill": (lambda x, mask: x.masked_fill(mask, 0), VECTOR, "mask"),
    "max": (lambda x: x.max(0), MATRIX),
    "sort": (lambda x: x.sort(0), MATRIX),
    "topk": (lambda x: x.topk(2), MATRIX),
    "clamp": (dg.clamp, VECTOR, VECTOR, VECTOR),
    "std": (lambda x: x.std(0), MATRIX),
    "logsumexp": (lambda x: x.logsumexp(0), MATRIX),
    "embedding": (lambda index, table: F.embedding(index, table, 1), "index", MATRIX),
    "cross_entropy": (lambda x, target, weight: F.cross_entropy(x, target, weight.detach()), MATRIX, "index", VECTOR),
    "batch_norm": (lambda x, mean, var, w: F.batch_norm(x, mean.detach(), var.detach(), w), MATRIX, *[VECTOR] * 3),
    "layer_norm": (lambda x, weight: F.layer_norm(x, VECTOR, weight), MATRIX, VECTOR),
    "conv2d": (F.conv2d, (1, 1, 4, 4), (2, 1, 3, 3)),
    "max_pool2d": (lambda x: F.max_pool2d(x, 2, return_indices=True), (1, 1, 4, 4)),
    "attention": (F.scaled_dot_product_attention, *[(1, 3, 2)] * 3, "mask"),
}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", SAVING)
def test_changing_any_operand_or_result_is_reported_or_harmless(name, create_graph):
    function, *forms = SAVING[name]

    def gradients(changed):
        dg.manual_seed(0)
        operands = [operand(form) for form in forms]
        result = function(*operands)
        results = result if isinstance(result, tuple) else (result,)
        loss = results[0].clone().sin().sum()
        for tensor in [*operands, *results][changed]:
            tensor.detach().zero_()
        leaves = [each for each in operands if each.requires_grad]
        return [each.tolist() for each in grad(loss, leaves, create_graph=create_graph, materialize_grads=True)]

    expected = gradients(slice(0))
    for place in range(len(forms) + 2):
        try:
            assert gradients(slice(place, place + 1)) == expected
        except RuntimeError as error:
            assert "changed in place" in str(error)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Muon", "LBFGS"])
def test_an_optimizer_step_before_backward_is_reported(name):
    weight = dg.nn.Parameter(dg.ones(2, 2))
    stale = (weight * weight).sum()

    def closure():
        loss = (weight * weight).sum()
        loss.backward()
        return loss

    getattr(dg.optim, name)([weight], lr=0.1).step(closure)
    with pytest.raises(RuntimeError, match="changed in place"):
        stale.backward()


def derivatives(function, values):
    """The gradient of the sum, and the Hessian's row sums."""
    x = leaf(values)
    (plain,) = grad(function(x).sum(), x)
    (first,) = grad(function(x).sum(), x, create_graph=True)
    np.testing.assert_allclose(first.tolist(), plain.tolist(), atol=1e-15, equal_nan=False)
    return np.array([first.tolist(), grad((first * (x.detach().isfinite() + 1.0)).sum(), x)[0].tolist()])


@pytest.mark.parametrize("p", [0.5, 1, 1.5, 2, 3, INF])
def test_every_norm_has_two_derivatives_of_zero_at_zero(p):
    assert not derivatives(lambda x: x.norm(p), [0.0, 0.0]).any()


def test_pow_has_its_mixed_derivative_at_an_exponent_of_zero():
    hessian = dg.autograd.functional.hessian(lambda x: x[0] ** x[1], leaf([2.0, 0.0]))
    np.testing.assert_allclose(hessian.tolist(), [[0, 0.5], [0.5, math.log(2) ** 2]])


def pair(x):
    return dg.stack([x.log(), x], 1)


G1 = pytest.mark.xfail(reason="an infinite gradient meets a zero one in the second derivative")


@pytest.mark.parametrize(
    "branch",
    [
        dg.sqrt,
        dg.log,
        dg.rsqrt,
        lambda x: 1 / x,
        lambda x: x**x,
        pytest.param(lambda x: x * x.log(), marks=G1),
        pytest.param(lambda x: x.lerp(x.log(), x), marks=G1),
        pytest.param(lambda x: pair(x).softmax(1)[:, 0], marks=G1),
        pytest.param(lambda x: pair(x).norm(dim=1), marks=G1),
        pytest.param(lambda x: pair(x).std(1), marks=G1),
        pytest.param(lambda x: pair(x).prod(1), marks=G1),
        pytest.param(lambda x: F.mse_loss(x.log(), x, reduction="none"), marks=G1),
    ],
)
def test_the_branch_not_taken_leaves_no_trace_in_two_derivatives(branch):
    found = derivatives(lambda x: dg.where(x > 0, branch(x), 3 * x), [2.0, 0.0, -1.0])
    np.testing.assert_allclose(found[:, :1], derivatives(branch, [2.0]))
    assert found[:, 1:].tolist() == [[3, 3], [0, 0]]


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x: x.softmax(1)[0, 0], marks=G1),
        lambda x: x.log_softmax(1)[0, 0],
        lambda x: x.logsumexp(1).logsumexp(0),
        lambda x: F.cross_entropy(x, dg.tensor([2, -100])[: len(x)], reduction="sum"),
        lambda x: F.nll_loss(x.log_softmax(1), dg.tensor([2, -100])[: len(x)]),
    ],
)
def test_a_masked_row_leaves_no_trace_in_two_derivatives(function):
    row = [0.5, -INF, 1.0]
    found = derivatives(function, [row, [-INF] * 3])
    np.testing.assert_allclose(found[:, :1], derivatives(function, [row]), atol=1e-15, equal_nan=False)
    assert not found[:, 1].any()


LENGTH = 2**19
G2 = pytest.mark.xfail(reason="the mean is rounded to float32")
G3 = pytest.mark.xfail(reason="look-ups add their gradients in float32")


@pytest.mark.parametrize(
    "function",
    [
        lambda x, p: x + p,
        lambda x, p: x * p[0],
        lambda x, p: p.repeat(LENGTH, 1),
        lambda x, p: F.linear(x, p.expand(2, 2), p),
        lambda x, p: F.layer_norm(x * x.new_tensor([1, 2]), (2,), p, p),
        lambda x, p: F.batch_norm(x, x[0] * 0, x[1], p, p),
        pytest.param(lambda x, p: F.batch_norm(x, None, None, p, training=True), marks=G2),
        pytest.param(lambda x, p: F.embedding(dg.zeros(LENGTH, dtype=dg.int64), p[None]), marks=G3),
        lambda x, p: F.conv2d(x.view(4, 1, 512, -1), p[0].view(1, 1, 1, 1), p[1:]).view_as(x),
    ],
)
def test_a_gradient_that_sums_many_float32_terms_keeps_its_digits(function):
    values, weights = np.random.RandomState(0).uniform(100, 101, (2, LENGTH, 2)).astype("float32")
    found = []
    for dtype in (dg.float32, dg.float64):
        parameter = dg.ones(2, dtype=dtype, requires_grad=True)
        result = function(dg.tensor(values, dtype), parameter)
        found.append(grad(result, parameter, dg.tensor(weights - 99.5, dtype))[0].tolist())
    # Batch norm's terms cancel, so the error counts against their size.
    np.testing.assert_allclose(*found, rtol=2e-6, atol=1e-8 * LENGTH)


@pytest.mark.parametrize(
    "make",
    [
        lambda: dg.arange(120, 135, 5, dtype=dg.int8),
        lambda: dg.arange(2**63 - 2, 2**63 + 1),
        lambda: dg.arange(1, -2, -1, dtype=dg.uint8),
        lambda: dg.linspace(0, 300, 2, dtype=dg.int8),
        lambda: dg.full((1,), 2**63),
        lambda: dg.tensor([1, 2**63]),
        lambda: dg.ones(1, dtype=dg.int8).masked_fill(dg.tensor([True]), 300),
        lambda: F.pad(dg.ones(1, dtype=dg.int8), (1, 0), value=300),
        lambda: dg.tensor([1]) * 2**70,
    ],
)
def test_an_integer_that_does_not_fit_is_refused(make):
    with pytest.raises((RuntimeError, OverflowError), match="overflow"):
        make()


def test_an_integer_beyond_a_narrow_dtype_compares_and_divides_rightly():
    x = dg.tensor([1, 100], dtype=dg.int8)
    assert (x == 257).tolist() == [False, False] and 257 not in x and (x.byte() > -1).all()
    assert (x // 300).tolist() == [0, 0] and (x % 300).tolist() == [1, 100]
    assert dg.arange(0, 256, 255, dtype=dg.uint8).tolist() == [0, 255]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.layer_norm(x, VECTOR),
        lambda x: x.softmax(0),
        lambda x: x.logsumexp(0).exp(),
        lambda x: x.norm(dim=0),
        lambda x: x.prod(0),
        lambda x: x.cumsum(0),
        lambda x: x.sort(0).values,
        lambda x: x.amax(1),
        lambda x: x.t() @ x,
        lambda x: x[:, [2, 0]],
        lambda x: x[x > 0],
        lambda x: F.cross_entropy(x, dg.zeros(0, dtype=dg.int64), reduction="sum"),
        lambda x: F.conv2d(x.view(0, 1, 1, 3), x.new_ones(2, 1, 1, 2)),
    ],
)
def test_an_empty_batch_has_two_empty_derivatives(function):
    x = operand((0, 3))
    (first,) = grad(function(x).square().sum(), x, create_graph=True)
    assert first.shape == grad((first * x).sum(), x)[0].shape == (0, 3)


@pytest.mark.parametrize("name", SAVING)
def test_what_is_saved_is_freed_without_the_collector_after_create_graph(name):
    function, *forms = SAVING[name]
    arrays = [operand(form).detach().numpy().copy() for form in forms]
    alive = [weakref.ref(array) for array in arrays]

    def use(operands):
        leaves = [each.requires_grad_() for each in operands if each.is_floating_point()]
        result = function(*operands)
        result = (result[0] if isinstance(result, tuple) else result).clone().reshape(-1)
        result[:1].exp_()
        grad(result.sum(), leaves, create_graph=True, allow_unused=True)

    gc.disable()
    try:
        use([dg.from_numpy(array) for array in arrays])
        del arrays
        assert all(each() is None for each in alive)
    finally:
        gc.enable()

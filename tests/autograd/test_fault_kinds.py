"""Further inputs of the kinds in test_known_faults.py, across the API."""

import gc
import math
import weakref

import numpy as np
import pytest
from ops.samples import FLOATS, gradients
from ops.table import ROWS

import dyngraph as dg
from dyngraph.autograd import grad

F, INF = dg.nn.functional, math.inf


def leaf(values):
    return dg.tensor(values, dtype=dg.float64, requires_grad=True)


DIFFERENTIABLE = [row for row in ROWS if row.dtype in FLOATS and any(each.differentiable for each in row.inputs)]


def slopes_after_change(row, arrays, changed, create_graph):
    tensors = row.tensors(dg, arrays, "cpu")
    results = [each for each in row.call(dg, tensors) if isinstance(each, dg.Tensor)]
    losses = [each.clone().sin().sum() for each in results if each.requires_grad]
    for tensor in [*tensors, *results][changed]:
        # Elements may overlap, so NumPy changes them all and a write to one counts the version up.
        tensor.detach().numpy()[...] = 0
        tensor.detach()[(slice(0, 1),) * tensor.ndim].zero_()
    leaves = [each for each in tensors if each.requires_grad]
    slopes = grad(losses, leaves, create_graph=create_graph, materialize_grads=True) if losses else []
    return [each.detach().double().numpy().tobytes() for each in slopes]


@pytest.mark.parametrize("create_graph", [False, True])
def test_changing_any_operand_or_result_of_any_operation_is_reported_or_harmless(create_graph):
    silent = set()
    for row in DIFFERENTIABLE:
        arrays = row.arrays()
        expected = slopes_after_change(row, arrays, slice(0), create_graph)
        for place in range(len(arrays) + 2):
            try:
                if slopes_after_change(row, arrays, slice(place, place + 1), create_graph) != expected:
                    silent.add((row.name, place))
            except RuntimeError as error:
                assert "changed in place" in str(error), row.name
    assert not silent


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


@pytest.mark.parametrize(
    "branch",
    [
        dg.sqrt,
        dg.log,
        dg.rsqrt,
        lambda x: 1 / x,
        lambda x: x**x,
        lambda x: x * x.log(),
        lambda x: x.lerp(x.log(), x),
        lambda x: pair(x).softmax(1)[:, 0],
        lambda x: pair(x).norm(dim=1),
        lambda x: pair(x).std(1),
        lambda x: pair(x).prod(1),
        lambda x: F.mse_loss(x.log(), x, reduction="none"),
    ],
)
def test_the_branch_not_taken_leaves_no_trace_in_two_derivatives(branch):
    found = derivatives(lambda x: dg.where(x > 0, branch(x), 3 * x), [2.0, 0.0, -1.0])
    np.testing.assert_allclose(found[:, :1], derivatives(branch, [2.0]))
    assert found[:, 1:].tolist() == [[3, 3], [0, 0]]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.softmax(1)[0, 0],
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


@pytest.mark.parametrize(
    "function",
    [
        lambda x, p: x + p,
        lambda x, p: x * p[0],
        lambda x, p: p.repeat(LENGTH, 1),
        lambda x, p: F.linear(x, p.expand(2, 2), p),
        lambda x, p: F.layer_norm(x * x.new_tensor([1, 2]), (2,), p, p),
        lambda x, p: F.batch_norm(x, x[0] * 0, x[1], p, p),
        lambda x, p: F.batch_norm(x, None, None, p, training=True),
        lambda x, p: F.embedding(dg.zeros(LENGTH, dtype=dg.int64), p[None]),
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
        lambda x: F.layer_norm(x, (3,)),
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
    x = dg.zeros(0, 3, requires_grad=True)
    (first,) = grad(function(x).square().sum(), x, create_graph=True)
    assert first.shape == grad((first * x).sum(), x)[0].shape == (0, 3)


def test_no_operation_needs_the_collector_to_free_its_operands_after_create_graph():
    def use(row):
        arrays = row.arrays()
        tensors = [dg.from_numpy(array) for array in arrays]
        for tensor, form in zip(tensors, row.inputs, strict=True):
            tensor.requires_grad_(form.differentiable)
        gradients(dg, row.call(dg, tensors), tensors, create_graph=True)
        return [weakref.ref(array) for array in arrays]

    gc.disable()
    try:
        rows = [row for row in DIFFERENTIABLE if row.dtype == "float64"]
        assert not {row.name for row in rows if any(alive() is not None for alive in use(row))}
    finally:
        gc.enable()


@pytest.mark.parametrize("index", [[2, 0], [True, False, True]])
def test_an_index_that_changes_before_backward_leaves_the_gradient_as_it_was(index, device):
    x, index = dg.ones(3, device=device, requires_grad=True), dg.tensor(index, device=device)
    picked = x[index]
    index.zero_()
    picked.sum().backward()
    assert x.grad.tolist() == [1, 0, 1]

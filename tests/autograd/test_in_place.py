"""Version counters, `.data`, and changes through views."""

import itertools

import numpy as np
import pytest
from ops.samples import assert_same, gradients

import dyngraph as dg

VIEWS = [
    lambda t: t,
    lambda t: t[1],
    lambda t: t[:, ::2],
    lambda t: t.t()[1:, None],
    lambda t: t[2, 1],
    lambda t: t[:0],
]
# Results that are made by reshaping another, which the user never sees.
COMPOSED = [
    lambda t: t.reshape(-1, 1).cumsum(0),
    lambda t: t.max(1).values,
    lambda t: t.var(0),
    lambda t: t[None] @ t.t(),
    lambda t: t @ t[0],
    lambda t: t[:, [[0], [1]]],
]


@pytest.fixture
def x(device):
    return dg.tensor(np.sin(np.arange(12.0)).reshape(3, 4), device=device, requires_grad=True)


def test_views_and_detach_share_a_version_and_data_has_its_own(device):
    base = dg.zeros(3, device=device)
    view, data = base[1:], base.data
    view.add_(1)
    base.detach()[0] = 5
    data.mul_(2)
    assert (base._version, view._version, data._version, base.tolist()) == (2, 2, 1, [10, 2, 2])


def test_a_changed_saved_tensor_is_reported_with_both_operations(x):
    y = x.tanh()
    y[0].add_(1)
    with pytest.raises(RuntimeError, match=r"tanh saved its result, which add_ .*version 0, now 1"):
        y.sum().backward()


def test_changing_an_index_afterwards_leaves_the_gradient_right(x):
    index = dg.tensor([0, 1], device=x.device)
    y = x[index]
    index.zero_()
    y.sum().backward()
    assert x.grad[:, 0].tolist() == [1, 1, 0]


def test_a_write_through_data_goes_unnoticed(x):
    loss = x.square().sum()
    x.data.fill_(3)
    loss.backward()
    assert x.grad.tolist() == [[6] * 4] * 3


def test_assigning_to_data_keeps_the_leaf_and_may_change_its_form(x):
    x.data = dg.ones(2, device=x.device)
    (x * 2).sum().backward()
    assert x.is_leaf and x.grad.dtype is dg.float32 and x.grad.tolist() == [2, 2]


def test_a_leaf_and_its_views_change_only_under_no_grad(x):
    for target in (x, x[0]):
        with pytest.raises(RuntimeError, match=r"zero_: .*leaf"):
            target.zero_()
        with dg.no_grad():
            target.zero_()
    assert x.is_leaf and x.requires_grad and not x.any()


def test_a_view_made_under_no_grad_cannot_change_a_recorded_base(x):
    y = x * 2
    with dg.no_grad():
        view = y[0]
    with pytest.raises(RuntimeError, match="no_grad"):
        view.mul_(2)


@pytest.mark.parametrize("base", [lambda t: t * 1, lambda t: t.repeat(2, 1).t()[:, ::2].detach()])
def test_changes_through_any_view_reach_every_other_to_second_order(base, x):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

    def run(library, x, written, read):
        whole = base(x)
        older = read(whole)
        written(whole).mul_(2).add_(x[0, 1].exp())
        whole[1:, 1] = x[1, 1] * x[2, 2]
        results = [whole.sin(), older.sin()]
        first = gradients(library, results, [x], create_graph=True)
        return results + gradients(library, first, [x], create_graph=True) + gradients(library, results, [x]) + first

    twin = torch.tensor(x.tolist(), dtype=torch.float64, requires_grad=True)
    for written, read in itertools.product(VIEWS, repeat=2):
        assert_same(run(dg, x, written, read), run(torch, twin, written, read))


@pytest.mark.parametrize("function", COMPOSED)
def test_a_result_behaves_as_a_tensor_of_its_own(function, x):
    changed, expected = function(x), function(x).clone()
    changed[0].mul_(2)
    expected[0].mul_(2)
    assert_same(gradients(dg, [changed], [x]), gradients(dg, [expected], [x]))
    assert not function(x).detach_().requires_grad
    with dg.no_grad():
        unrecorded = function(x)
    assert unrecorded.add_(x.sum()).requires_grad


def test_an_operand_that_the_operation_overwrites_is_saved_first(x):
    y = x.clone()
    y.mul_(y).sum().backward()
    assert_same([x.grad], [2 * x])

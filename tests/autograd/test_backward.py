"""backward, grad, hooks, and the life of a graph."""

import gc
import threading
import weakref

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.autograd import backward, grad


@pytest.fixture
def x(device):
    return dg.tensor([1.0, 2.0], device=device, requires_grad=True)


def test_backward_adds_to_the_gradients_of_leaves_only(x):
    y = x * x
    (y + y * x).sum().backward()
    x.sum().backward()
    assert x.grad.tolist() == [6, 17] and not x.grad.requires_grad and y.grad is None
    assert x.is_leaf and x.grad_fn is None and not y.is_leaf and y.grad_fn is not None


def test_backward_takes_several_outputs_of_which_one_may_feed_another(x):
    y = x * 2
    backward([x, y, y.sum()], [dg.ones_like(x), x.detach(), None])
    assert x.grad.tolist() == [5, 7]


def test_backward_with_inputs_fills_only_those(x):
    other = x.detach().requires_grad_()
    middle = x * other
    (middle * 3).sum().backward(inputs=[x, middle])
    assert (x.grad.tolist(), middle.grad.tolist(), other.grad) == ([3, 6], [3, 3], None)


def test_gradients_share_no_memory_with_each_other_or_with_the_callers(x):
    other, seed = x.detach().requires_grad_(), dg.ones_like(x)
    for _ in range(2):
        (x + other).backward(seed)
    (x * 5).backward(seed)
    assert (x.grad.tolist(), other.grad.tolist(), seed.tolist()) == ([7, 7], [2, 2], [1, 1])


def test_a_gradient_may_be_a_view_of_the_one_that_it_is_added_to(device):
    values = np.arange(1600.0).reshape(40, 40)
    x = dg.tensor(values, device=device, requires_grad=True)
    x.grad = x.detach().clone()
    x.t().backward(x.grad)
    assert x.grad.tolist() == (values + values.T).tolist()


def test_a_leaf_frozen_after_the_forward_pass_gets_no_gradient(x):
    loss = (x * 2).sum()
    x.requires_grad = False
    loss.backward()
    assert x.grad is None


def test_grad_returns_gradients_and_leaves_the_attribute_alone(x):
    y = x * 3
    found = grad((y * y).sum(), [y, x, x])
    assert [each.tolist() for each in found] == [[6, 12], [18, 36], [18, 36]] and x.grad is None


def test_an_unused_input_is_an_error_or_none_or_zeros(x):
    unused = x.detach().requires_grad_()
    with pytest.raises(RuntimeError, match="input 1"):
        grad(x.sum(), [x, unused])
    assert grad(x.sum(), unused, allow_unused=True) == (None,)
    assert grad(x.sum(), unused, materialize_grads=True)[0].tolist() == [0, 0]


def test_create_graph_nests_to_third_order(x):
    (first,) = grad((x**4).sum(), x, create_graph=True)
    (second,) = grad(first.sum(), x, create_graph=True)
    second.sum().backward()
    assert (first.tolist(), second.tolist(), x.grad.tolist()) == ([4, 32], [12, 48], [24, 48])


@pytest.mark.parametrize("function", [dg.relu, dg.abs, dg.nn.functional.leaky_relu])
def test_a_piecewise_linear_function_has_a_second_derivative_of_zero(function, x):
    (first,) = grad(function(x).sum(), x, create_graph=True)
    assert grad(first.sum(), x)[0].tolist() == [0, 0]


def test_a_second_backward_needs_retain_graph(x):
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()
    assert x.grad.tolist() == [4, 8]


def test_detach_cuts_the_graph_and_shares_memory(x):
    y = x * 2
    (y.detach() * x).sum().backward()
    assert x.grad.tolist() == [2, 4] and y.detach().data_ptr() == y.data_ptr()
    assert y.detach_() is y and y.is_leaf and not y.requires_grad


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda x: x.backward(), r"\(2,\) is not a scalar"),
        (lambda x: x.backward(x[:1]), r"\(2,\).*\(1,\)"),
        (lambda x: x.detach().sum().backward(), "does not require"),
        (lambda x: grad(x.sum(), x.detach()), "does not require"),
        (lambda x: grad(x.sum(), []), "empty"),
        (lambda x: backward([x, x], [x]), "2 outputs but 1"),
        (lambda x: (x * 2).requires_grad_(False), "detach"),
        (lambda x: setattr(x, "grad", x.detach().double()), "float64"),
        (lambda x: x.detach().register_hook(print), "does not require"),
        (lambda x: x.detach().retain_grad(), "does not require"),
        (lambda x: (x.register_hook(dg.sum), x.sum().backward()), r"hook.*\(2,\)"),
    ],
)
def test_misuse_is_refused(action, words, x):
    with pytest.raises(RuntimeError, match=words):
        action(x)


def test_hooks_see_the_whole_gradient_in_order_until_removed(x):
    seen, y = [], x * 2
    y.retain_grad()
    y.register_hook(lambda g: g * 10)
    with y.register_hook(lambda g: seen.append(g.tolist())):
        (y + y).sum().backward(retain_graph=True)
    y.sum().backward()
    assert (seen, y.grad.tolist(), x.grad.tolist()) == ([[20, 20]], [30, 30], [60, 60])


def test_a_gradient_that_a_hook_keeps_is_not_overwritten(x):
    kept, y = [], x * 2
    y.register_hook(kept.append)
    (y * 3).sum().backward()
    assert kept[0].tolist() == [3, 3]


def test_a_leafs_hook_runs_as_soon_as_its_gradient_is_complete(x):
    order, late, middle = [], x.detach().requires_grad_(), x * 2
    for name, tensor in {"x": x, "middle": middle, "late": late}.items():
        tensor.register_hook(lambda g, name=name: order.append(name))
    (middle * late).sum().backward()
    assert order == ["late", "middle", "x"]


def test_a_hook_may_run_a_backward_of_its_own(x):
    y, inner = x * x, (x * 3).sum()
    y.register_hook(lambda g: g * grad(inner, x)[0])
    y.sum().backward()
    assert x.grad.tolist() == [6, 12]


def test_an_error_in_a_hook_leaves_the_engine_usable(x):
    y = x.sum()
    y.register_hook(lambda g: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.backward()
    x.sum().backward()
    assert dg.is_grad_enabled() and x.grad.tolist() == [1, 1]


@pytest.fixture
def lent():
    """Makes a tensor on an array, with a weak reference that tells when the memory is let go. The collector is off."""

    def lend():
        array = np.ones(4)
        return dg.from_numpy(array), weakref.ref(array)

    gc.disable()
    yield lend
    gc.enable()


@pytest.mark.parametrize(
    "use",
    [
        dg.exp,
        dg.norm,
        dg.max,
        lambda y: y.softmax(0),
        lambda y: y[1:].tanh_(),
        lambda y: y[[0, 0]],
        lambda y: y.mul_(y),
    ],
)
def test_a_graph_is_freed_without_the_collector(use, lent):
    factor, alive = lent()
    result = use(dg.ones(4, requires_grad=True) * factor)
    del factor
    assert alive() is not None
    del result
    assert alive() is None


def test_backward_frees_what_was_saved_and_nothing_needless_is_saved(lent):
    (factor, saved), (term, needless) = lent(), lent()
    loss = (dg.ones(4, requires_grad=True) * factor + term).sum()
    del factor, term
    assert needless() is None and saved() is not None
    loss.backward()
    assert saved() is None


def test_the_collector_frees_cycles_through_hooks_and_attributes(lent):
    x, alive = lent()
    x.requires_grad_().register_hook(lambda g, x=x: g)
    x.itself = x
    del x
    gc.collect()
    assert alive() is None


@pytest.mark.slow
def test_a_chain_of_a_million_nodes_runs_backward():
    y = x = dg.ones(1, requires_grad=True)
    for _ in range(1_000_001):
        y = -y
    y.backward()
    assert x.grad.item() == -1


def test_threads_that_share_a_leaf_lose_no_gradient():
    x = dg.zeros(400_000, requires_grad=True)

    def work():
        for _ in range(40):
            (x * 1).sum().backward()

    workers = [threading.Thread(target=work) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert x.grad.min().item() == x.grad.max().item() == 160


def test_batched_gradients_are_those_of_each_case(device):
    x, unused = (dg.tensor([1.0, 2], device=device, requires_grad=True) for _ in range(2))
    cases = dg.eye(2, device=device)
    jacobian, nothing = dg.autograd.grad(x * x, [x, unused], cases, allow_unused=True, is_grads_batched=True)
    assert jacobian.tolist() == [[2, 0], [0, 4]] and nothing is None


def test_a_hook_after_accumulation_sees_the_leaf_with_its_total(device):
    x, seen = dg.ones(1, device=device, requires_grad=True), []
    with x.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf is x and leaf.grad.item())):
        for _ in range(2):
            (x + 2 * x).backward()
        dg.autograd.grad(x * 2, x)
    (x * 2).backward()
    assert seen == [3, 6] and not x.retains_grad
    with pytest.raises(RuntimeError, match="leaf"):
        (x * 2).register_post_accumulate_grad_hook(print)

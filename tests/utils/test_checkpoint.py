import contextlib
import gc
import weakref

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.utils.checkpoint import checkpoint, checkpoint_sequential


def direct(function, *args, **kwargs):
    return function(*args, **kwargs)


def values(tensors):
    return [each.tolist() for each in tensors]


def assert_no_difference(program):
    """The program gives the same bits whether it calls its functions directly or through `checkpoint`."""
    results = []
    for call in (direct, checkpoint):
        dg.manual_seed(0)
        results.append(values(program(call)))
    assert results[0] == results[1]


class Square(dg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensors[0] * grad


def test_random_draws_are_replayed_and_later_ones_are_undisturbed(device):
    def program(call):
        x = dg.ones(16, device=device, requires_grad=True)
        y = call(lambda t: nn.functional.dropout(t, 0.5) * dg.rand(16).to(device), x)
        between = dg.rand(2, device=device)
        y.sum().backward()
        return y, x.grad, between, dg.rand(2, device=device), dg.rand(2)

    assert_no_difference(program)


def test_without_the_random_state_the_second_run_draws_afresh():
    x = dg.ones(8, requires_grad=True)
    y = checkpoint(lambda t: t * dg.rand(8), x, preserve_rng_state=False)
    y.sum().backward()
    assert y.tolist() != x.grad.tolist()


@pytest.mark.parametrize("needs_grad", [True, False])
def test_captured_parameters_and_results_get_gradients_to_second_order(needs_grad):
    def program(call):
        net = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.GELU(), nn.Linear(4, 3), nn.Softmax(1))
        x, seed = dg.randn(2, 3, requires_grad=needs_grad), dg.randn(3, requires_grad=True)
        memory, inputs = seed.exp(), [seed, *net.parameters()] + [x] * needs_grad
        y = call(lambda t: net(t) * memory, x)
        first = dg.autograd.grad((y * y).sum(), inputs, create_graph=True)
        assert all(each.grad is None for each in inputs)
        sum((each * each).sum() for each in first).backward()
        return *first, *(each.grad for each in inputs)

    assert_no_difference(program)


def test_nesting_keywords_containers_and_functions_of_the_users():
    def program(call):
        def block(parts, *, scale):
            inner = call(lambda t: Square.apply(t.sin()), parts["x"])
            return {"pair": [inner.tanh().clone().mul_(scale), inner.argmax()], "same": parts["x"], "label": "a"}

        x = dg.randn(4, requires_grad=True)
        result = call(block, {"x": x}, scale=3)
        assert result["same"] is x and result["label"] == "a"
        return *result["pair"], *dg.autograd.grad(result["pair"][0].sum(), x)

    assert_no_difference(program)


def test_a_tensor_that_leaves_by_a_side_door_has_its_gradient_and_hooks_run_once():
    def program(call):
        x, kept, seen = dg.randn(3, requires_grad=True), [], []

        def block(t):
            kept.append(t.sin())
            kept[-1].register_hook(seen.append)
            return kept[-1].exp()

        y = call(block, x)
        (aside,) = dg.autograd.grad(kept[0].sum(), x, retain_graph=True)
        y.sum().backward()
        return aside, x.grad, *seen

    assert_no_difference(program)


def test_what_the_function_saved_is_freed_and_comes_back_once():
    lent = []

    def block(t):
        array = np.full(3, 2.0)
        lent.append(weakref.ref(array))
        return (t * dg.from_numpy(array)).sin().exp()

    gc.disable()
    try:
        y = checkpoint(block, dg.ones(3, dtype=dg.float64, requires_grad=True)).sum()
        assert [each() for each in lent] == [None]
        y.backward(retain_graph=True)
        y.backward()
        assert [each() for each in lent] == [None, None]
    finally:
        gc.enable()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


@pytest.mark.parametrize("changed", ["argument", "bias", "constant", "saved by a function"])
def test_a_change_to_what_the_function_reads_is_reported(changed):
    tensors = {name: dg.ones(2) for name in ["argument", "bias", "constant", "saved by a function"]}
    x, bias, constant, other = tensors.values()
    bias.requires_grad_()

    class Scale(dg.autograd.Function):
        @staticmethod
        def forward(ctx, t):
            ctx.save_for_backward(other)
            return t * other

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0]

    y = checkpoint(lambda t: Scale.apply((t + bias).sin() * constant), x)
    with dg.no_grad():
        tensors[changed].add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_a_function_that_does_something_else_the_second_time_is_reported():
    functions = iter([dg.sin, dg.exp])
    y = checkpoint(lambda t: next(functions)(t), dg.ones(1, requires_grad=True))
    with pytest.raises(RuntimeError, match=r"SinBackward.*ExpBackward"):
        y.backward()


def test_each_run_has_its_own_context():
    entered = []

    @contextlib.contextmanager
    def noting(name):
        entered.append(name)
        yield

    y = checkpoint(dg.sin, dg.ones(1, requires_grad=True), context_fn=lambda: (noting("first"), noting("second")))
    assert entered == ["first"]
    y.backward()
    assert entered == ["first", "second"]


@pytest.mark.parametrize(("segments", "calls"), [(1, 5), (2, 7), (5, 9)])
def test_all_segments_but_the_last_run_twice(segments, calls):
    net, x, seen = nn.Sequential(*(nn.Linear(2, 2) for _ in range(5))), dg.randn(3, 2), []
    expected = dg.autograd.grad(net(x).sum(), list(net.parameters()))
    for layer in net:
        layer.register_forward_hook(lambda *details: seen.append(None))
    checkpoint_sequential(net, segments, x, use_reentrant=False).sum().backward()
    assert values(each.grad for each in net.parameters()) == values(expected)
    assert len(seen) == calls
    with pytest.raises(ValueError, match="5 functions into 6 segments"):
        checkpoint_sequential(net, 6, x)


@pytest.mark.filterwarnings("error")
def test_the_second_run_has_the_autocast_state_of_the_first():
    model, x = dg.nn.Sequential(dg.nn.Linear(4, 4), dg.nn.Tanh(), dg.nn.Linear(4, 2)), dg.randn(3, 4)
    with dg.autocast("cpu", dg.bfloat16):
        losses = model(x).sum(), checkpoint(model, x).sum()
    plain, recomputed = (dg.autograd.grad(loss, model[0].weight)[0] for loss in losses)
    assert plain.equal(recomputed)

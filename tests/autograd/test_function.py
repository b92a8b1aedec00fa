"""autograd.Function: operations whose gradient the user writes."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.autograd import Function, grad
from dyngraph.autograd.function import once_differentiable

VALUES = np.array([0.5, -1.0, 2.0])


def leaf(device="cpu"):
    return dg.tensor(VALUES, device=device, requires_grad=True)


def assert_close(tensor, expected):
    np.testing.assert_allclose(tensor.detach().cpu().numpy(), expected, rtol=1e-12)


def function(forward, backward):
    return type("Custom", (Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)})


class ScaledExp(Function):
    @staticmethod
    def forward(ctx, x, scale):
        y = (x * scale).exp()
        ctx.save_for_backward(y, None)
        ctx.scale = scale
        return y

    @staticmethod
    def backward(ctx, g):
        y, nothing = ctx.saved_tensors
        assert nothing is None and ctx.needs_input_grad == (True, False)
        return g * y * ctx.scale, None


class SinCos(Function):
    @staticmethod
    def forward(x):
        return x.sin(), x.cos(), x > 0, "label"

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, g_sin, g_cos, g_mask, g_label):
        (x,) = ctx.saved_tensors
        return g_sin * x.cos() - g_cos * x.sin()


def test_a_saved_result_carries_derivatives_of_any_order(device):
    x = leaf(device)
    y = ScaledExp.apply(x, 3.0)
    for order in range(1, 4):
        (y,) = grad(y.sum(), x, create_graph=True)
        assert_close(y, 3.0**order * np.exp(3 * VALUES))


def test_several_outputs_of_which_some_are_unused(device):
    x = leaf(device)
    sin, cos, mask, label = SinCos.apply(x)
    assert label == "label" and not mask.requires_grad
    assert_close(grad(cos.sum(), x, retain_graph=True)[0], -np.sin(VALUES))
    assert_close(grad((sin * cos).sum(), x)[0], np.cos(2 * VALUES))


def test_unused_outputs_arrive_as_none_on_request():
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        constant = x * 3
        ctx.mark_non_differentiable(constant)
        return x * 2, x * 5, constant

    x = leaf()
    first, _, constant = function(forward, lambda ctx, a, b, c: a * 2 if b is c is None else None).apply(x)
    first.sum().backward()
    assert_close(x.grad, [2, 2, 2])
    assert not constant.requires_grad


def test_returning_an_input_leaves_its_history_alone():
    x = leaf()
    (function(lambda ctx, x: x, lambda ctx, g: -g).apply(x) + 3 * x).sum().backward()
    assert x.is_leaf
    assert_close(x.grad, [2, 2, 2])


def test_a_dirty_view_rewrites_its_base():
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(7)

    x = leaf()
    y = x.clone()
    function(forward, lambda ctx, g: 7 * g).apply(y[1:])
    y.sum().backward()
    assert_close(x.grad, [1, 7, 7])


def test_backward_may_call_backward():
    def backward(ctx, g):
        with dg.enable_grad():
            inner = ctx.saved_tensors[0].detach().requires_grad_()
            return grad(inner**3, inner, g)

    x = leaf()
    function(lambda ctx, x: ctx.save_for_backward(x) or x**3, backward).apply(x).sum().backward()
    assert_close(x.grad, 3 * VALUES**2)


def test_a_changed_or_freed_saved_tensor_is_an_error():
    y = ScaledExp.apply(leaf(), 1.0)
    loss = y.sum()
    loss.backward(retain_graph=True)
    y.add_(1)
    with pytest.raises(RuntimeError, match=r"ScaledExp saved .* add_ has changed"):
        loss.backward()
    loss = ScaledExp.apply(leaf(), 1.0).sum()
    loss.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


@pytest.mark.parametrize(
    "answer, error, message",
    [
        (lambda g: (g, g), RuntimeError, "expected 1 gradients"),
        (lambda g: g[:2], RuntimeError, r"shape \(2,\), which does not fit \(3,\)"),
        (lambda g: 1.0, TypeError, "expected a tensor, got float"),
    ],
)
def test_a_wrong_gradient_is_named(answer, error, message):
    with pytest.raises(error, match=f"Custom.backward: .*{message}"):
        function(lambda ctx, x: x * 2, lambda ctx, g: answer(g)).apply(leaf()).sum().backward()


def test_once_differentiable_refuses_a_second_derivative():
    backward = once_differentiable(lambda ctx, g: 2 * g * ctx.saved_tensors[0])
    x = leaf()
    y = function(lambda ctx, x: ctx.save_for_backward(x) or x * x, backward).apply(x)
    (slope,) = grad(y.sum(), x, create_graph=True)
    assert_close(slope, 2 * VALUES)
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.sum().backward()


def test_saving_a_result_or_a_view_of_it_makes_no_cycle():
    def forward(ctx, x):
        result = x + 1
        ctx.save_for_backward(x, result, result[:2])
        return result

    array = VALUES.copy()
    alive = weakref.ref(array)
    gc.disable()
    try:
        function(forward, lambda ctx, g: g).apply(dg.from_numpy(array).requires_grad_())
        del array
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("forward", [lambda ctx, x: x, lambda ctx, x: x.view_as(x), lambda ctx, x: x[:]])
def test_a_result_that_is_an_input_or_its_view_stays_on_that_memory(forward):
    x = leaf()
    y = x * 1
    result = function(forward, lambda ctx, g: -g).apply(y)
    with dg.no_grad():
        result.mul_(5)
        assert_close(y, 5 * VALUES)
        y.add_(1)
    assert_close(result, 5 * VALUES + 1)
    assert_close(grad(result.sum(), x, retain_graph=True)[0], [-1, -1, -1])
    for target in result, result[1:]:
        with pytest.raises(RuntimeError, match=r"mul_: a view of an input .* Function"):
            target.mul_(5)
    earlier, part = result * 2, result[1:]
    y.mul_(3)
    assert_close(grad(earlier.sum(), x, retain_graph=True)[0], [-2, -2, -2])
    for stale in result, part:
        with pytest.raises(RuntimeError, match=r"Function returned a view .* changed in place"):
            stale.sum().backward()


def test_a_result_that_is_returned_twice_is_one_tensor():
    x = leaf()
    first, second = function(lambda ctx, x: (x * 2,) * 2, lambda ctx, g, h: 2 * (g + h)).apply(x)
    total = first.mul_(3) + second
    assert_close(total, 12 * VALUES)
    assert_close(grad(total.sum(), x)[0], [12, 12, 12])


def test_results_on_one_memory_each_have_their_gradient():
    x = leaf()
    twice = function(lambda ctx, x: (y := x * 2, y[:]), lambda ctx, g, h: 2 * g + 20 * h)
    whole, view = twice.apply(x)
    assert view.data_ptr() == whole.data_ptr()
    assert_close(grad((whole + view).sum(), x, retain_graph=True)[0], [22, 22, 22])
    assert_close(grad(whole.mul_(3).sum(), x, retain_graph=True)[0], [6, 6, 6])
    with pytest.raises(RuntimeError, match="changed in place"):
        view.sum().backward()


@pytest.mark.slow
@pytest.mark.parametrize("dirty", [False, True])
def test_a_function_of_very_many_tensors_takes_linear_time(dirty):
    def forward(ctx, *inputs):
        outputs = tuple(each.mul_(2) if dirty else each * 2 for each in inputs)
        ctx.mark_dirty(*outputs[: len(outputs) * dirty])
        ctx.save_for_backward(*inputs, *outputs)
        return outputs

    x, start = dg.ones(60_000, requires_grad=True), time.process_time()
    outputs = function(forward, lambda ctx, *gs: tuple(2 * g for g in gs)).apply(*(each * 1 for each in x))
    dg.stack(outputs).sum().backward()
    assert (x.grad == 2).all() and time.process_time() - start < 10


def test_keywords_and_defaults_become_inputs_in_the_order_of_the_parameters():
    class Affine(Function):
        @staticmethod
        def forward(x, scale=2, shift=0):
            return x * scale + shift

        @staticmethod
        def setup_context(ctx, inputs, output):
            _, ctx.scale, _ = inputs

        @staticmethod
        def vjp(ctx, g):
            return g * ctx.scale, None, g if ctx.needs_input_grad[2] else None

    x, shift = leaf(), leaf()
    assert [each.tolist() for each in grad(Affine.apply(shift=shift, x=x).sum(), [x, shift])] == [[2] * 3, [1] * 3]
    assert_close(grad(Affine.apply(x).sum(), x)[0], [2, 2, 2])
    assert_close(grad(ScaledExp.apply(scale=2, x=x).sum(), x)[0], 2 * np.exp(2 * VALUES))


def test_forward_may_ask_for_gradients_of_variadic_inputs():
    def forward(ctx, energy, *tensors):
        with dg.enable_grad():
            copies = [each.detach().requires_grad_() for each in tensors]
            value = energy(*copies)
            ctx.slopes = grad(value, copies)
        return value

    x, y = leaf(), leaf()
    solve = function(forward, lambda ctx, g: (None, *(g * slope for slope in ctx.slopes))).apply
    (3 * solve(lambda a, b: (a * a + b).sum(), x, y)).backward()
    assert_close(x.grad, 6 * VALUES)
    assert_close(y.grad, [3, 3, 3])


def test_threads_in_one_backward_each_keep_their_saved_tensors():
    entered, finished, x = threading.Event(), threading.Event(), leaf()

    def backward(ctx, g):
        if threading.current_thread() is threading.main_thread():
            other.start()
            assert entered.wait(10)
        else:
            entered.set()
            assert finished.wait(10)
        return 2 * g * ctx.saved_tensors[0]

    y = function(lambda ctx, x: ctx.save_for_backward(x) or x * x, backward).apply(x).sum()
    other = threading.Thread(target=lambda: y.backward(retain_graph=True))
    y.backward(retain_graph=True)
    finished.set()
    other.join()
    assert_close(x.grad, 4 * VALUES)


@pytest.mark.parametrize(
    ("methods", "error", "words"),
    [
        ({}, NotImplementedError, "method forward"),
        ({"forward": lambda ctx, x, n: x * n}, NotImplementedError, "method backward"),
        ({"forward": lambda ctx, x, n: x * n, "backward": lambda ctx, g: (g, g)}, RuntimeError, "input 1 is not a"),
        ({"forward": lambda ctx, x, n: ctx.mark_dirty(y := x * n) or y}, RuntimeError, "one of its inputs"),
        ({"forward": lambda ctx, x, n: ctx.saved_tensors}, RuntimeError, "only while backward"),
    ],
)
def test_a_malformed_function_is_named(methods, error, words):
    with pytest.raises(error, match=words):
        type("Custom", (Function,), methods).apply(leaf(), 2).sum().backward()


def test_backward_may_differentiate_with_respect_to_what_was_saved():
    class Cube(dg.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return x * w**3

        @staticmethod
        def backward(ctx, g):
            x, saved = ctx.saved_tensors
            assert saved is w and x.requires_grad
            with dg.enable_grad():
                return dg.autograd.grad(x * saved**3, (x, w), g)

    w = dg.tensor(2.0, requires_grad=True)
    start = dg.tensor(1.0, requires_grad=True)
    Cube.apply(start * 5, w).backward()
    assert (start.grad.item(), w.grad.item()) == (40, 60)

import itertools

import pytest

import dyngraph as dg
from dyngraph.autograd import Function, gradcheck, gradgradcheck
from dyngraph.autograd.gradcheck import GradcheckError


def leaf(device="cpu"):
    return dg.tensor([0.5, -1.25], dtype=dg.float64, device=device, requires_grad=True)


def cube(gradient):
    class Cube(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, g):
            return gradient(g, *ctx.saved_tensors)

    return Cube.apply


def test_right_gradients_pass_and_leave_no_trace(device):
    x, y, state = leaf(device), leaf(device), dg.get_rng_state()
    for check in (gradcheck, gradgradcheck):
        assert check(lambda a, power, b: (a**power * b, a.argmax(), a.detach(), a[:0]), (x, 3, y), fast_mode=True)
    assert x.tolist() == [0.5, -1.25] and x.grad is None and x._version == 0
    assert dg.equal(dg.get_rng_state(), state)


@pytest.mark.parametrize(
    "function",
    [
        cube(lambda g, x: 2 * x * x * g),
        cube(lambda g, x: 3 * x * x),
        cube(lambda g, x: g * float("nan")),
        cube(lambda g, x: None),
        lambda x: x.detach() * 2,
    ],
)
def test_a_wrong_or_missing_gradient_fails(function):
    assert not gradcheck(function, leaf(), raise_exception=False)
    with pytest.raises(GradcheckError, match="Jacobian mismatch for input 0"):
        gradcheck(function, leaf())


@pytest.mark.parametrize("gradient", [lambda g, x: 3 * x.detach() * x * g, lambda g, x: 3 * x * x * g.detach()])
def test_a_gradient_that_is_right_only_to_first_order_fails_the_second_check(gradient):
    assert gradcheck(cube(gradient), leaf())
    assert not gradgradcheck(cube(gradient), leaf(), raise_exception=False)
    assert not gradgradcheck(cube(gradient), leaf(), leaf(), raise_exception=False)


def test_a_gradient_that_varies_needs_a_tolerance():
    noise = itertools.count()
    function = cube(lambda g, x: 3 * x * x * g + 1e-9 * next(noise))
    assert gradcheck(function, leaf(), nondet_tol=1e-7)
    with pytest.raises(GradcheckError, match="nondet_tol"):
        gradcheck(function, leaf())


def test_inputs_may_be_captured_strided_and_used_under_no_grad():
    layer, x = dg.nn.Linear(2, 2).double(), dg.randn(2, 4, dtype=dg.float64).t()[::2].requires_grad_()
    with dg.no_grad():
        assert gradcheck(lambda *_: layer(x).tanh(), (x, *layer.parameters()))
        assert gradgradcheck(lambda *_: layer(x).tanh(), (x, *layer.parameters()))


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="at least one input"):
        gradcheck(dg.sin, leaf().detach())
    with pytest.raises(RuntimeError, match="expanded"):
        gradcheck(dg.sin, leaf().expand(2, 2))
    with pytest.raises(NotImplementedError, match="masked"):
        gradcheck(dg.sin, leaf(), masked=True)
    with pytest.raises(TypeError, match="tolerance"):
        gradgradcheck(dg.sin, leaf(), tolerance=1)
    with pytest.warns(UserWarning, match="float32") as caught:
        assert gradcheck(dg.sin, leaf().float(), eps=1e-2)
    assert caught[0].filename == __file__

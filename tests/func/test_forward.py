"""Forward mode: `jvp`, `linearize` and dual tensors."""

import gc
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph._core import cpu_memory_stats
from dyngraph.autograd import Function, gradcheck, gradgradcheck
from dyngraph.autograd.forward_ad import dual_level, enter_dual_level, exit_dual_level, make_dual, unpack_dual
from dyngraph.autograd.function import once_differentiable
from dyngraph.autograd.gradcheck import GradcheckError
from dyngraph.func import functional_call, grad, grad_and_value, jvp, linearize, vjp
from dyngraph.nn import functional as F
from dyngraph.utils.checkpoint import checkpoint


def normal(*shape, seed=0):
    return dg.tensor(np.random.default_rng(seed).standard_normal(shape))


def assert_close(found, expected, tolerance=1e-9):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found.detach().numpy(), expected.detach().numpy(), tolerance, tolerance)


def slope(mode, function, direction):
    """The derivative of a scalar function along a direction, as a function."""
    if mode == "reverse":
        return lambda x: (grad(function)(x) * direction).sum()
    if mode == "linearize":
        return lambda x: linearize(function, x)[1](direction)
    return lambda x: jvp(function, (x,), (direction,))[1]


def differences(function, x, direction, step=1e-6):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def random_program(seed):
    """Views of a few 3x3 matrices, changed in place and read in a random order."""

    def program(x):
        draw = random.Random(seed)
        pool = [x.clone(), x.sin().t(), dg.ones_like(x), x.new_ones(3, 6)[:, ::2].detach()]
        pool += [each.t() for each in pool]
        for _ in range(8):
            a, b, index = draw.choice(pool), draw.choice(pool), draw.randrange(3)
            step = draw.choice(
                [
                    lambda a, b, i: a.add_(b.clone().cos()),
                    lambda a, b, i: a[i].mul_(b[:, i].clone()),
                    lambda a, b, i: a.__setitem__((slice(None), i), b.sum(0) / 3),
                    lambda a, b, i: a.__setitem__(dg.tensor([i]), b.clone().tanh()[:1].clone()),
                    lambda a, b, i: a.diagonal().fill_(0.5),
                    lambda a, b, i: a.copy_(b[i].clone()),
                    lambda a, b, i: pool.append(a[::-1]),
                    lambda a, b, i: pool.append(a.clone() @ b.clone() / 3),
                    lambda a, b, i: pool.append(dg.cat([a, b])[i : i + 3]),
                ]
            )
            step(a, b, index)
        return sum((each * normal(3, 3, seed=place)).sin().sum() for place, each in enumerate(pool))

    return program


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_have_the_same_derivatives_in_any_mix_of_modes(seed):
    program, (x, u, v) = random_program(seed), normal(3, 3, 3, seed=seed)
    first = slope("reverse", program, u)
    assert_close(first(x), differences(program, x, u), 1e-6)
    second = slope("reverse", first, v)(x)
    with dg.set_grad_enabled(seed % 2 == 0):
        for inner in "forward", "linearize":
            assert_close(slope(inner, program, u)(x), first(x))
        for inner, outer in itertools.product(["forward", "reverse", "linearize"], repeat=2):
            found = slope(outer, slope(inner, program, u), v)(x)
            assert_close(found, second)
            assert not found.requires_grad


@pytest.mark.parametrize("modes", list(itertools.product(["forward", "reverse"], repeat=3)), ids="-".join)
def test_third_derivatives_go_through_transposed_rules(modes):
    def function(x):
        return x.softmax(0).cumsum(0).norm() + dg.linalg.solve(x + 4 * dg.eye(3), x).exp().sum()

    x, *directions = normal(4, 3, 3)
    found = expected = function
    for mode, direction in zip(modes, directions, strict=True):
        found, expected = slope(mode, found, direction), slope("reverse", expected, direction)
    assert_close(found(x), expected(x))
    assert not found(x).requires_grad


LAYERS = {
    "lstm": lambda: (nn.LSTM(4, 3, batch_first=True), (2, 9, 4)),
    "gru": lambda: (nn.GRU(4, 3, bidirectional=True), (9, 2, 4)),
    "transformer": lambda: (nn.TransformerEncoderLayer(4, 2, 8, dropout=0.2), (5, 2, 4)),
    "convolution": lambda: (nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.MaxPool2d(2)), (2, 2, 5, 5)),
    "transposed": lambda: (nn.Sequential(nn.ConvTranspose1d(2, 4, 3, 2), nn.GroupNorm(2, 4)), (2, 2, 5)),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("grad_enabled", [False, True])
def test_fused_layers_carry_the_tangents_of_inputs_and_weights(name, grad_enabled):
    layer, shape = LAYERS[name]()
    weights = {key: each.detach() for key, each in layer.double().named_parameters()}

    def function(x):
        dg.manual_seed(0)
        moved = {key: each + x[0] * normal(*each.shape) for key, each in weights.items()}
        result = functional_call(layer, moved, normal(*shape) + x[1] * normal(*shape, seed=1))
        return (result[0] if isinstance(result, tuple) else result).sin().sum()

    x, u, v = normal(3, 2) / 4
    first = slope("reverse", function, u)
    with dg.set_grad_enabled(grad_enabled):
        assert_close(slope("forward", function, u)(x), first(x))
        assert_close(slope("forward", first, v)(x), slope("reverse", first, v)(x), 1e-7)


def test_sparse_tensors_carry_tangents_inside_a_function_but_cannot_leave_it():
    x, tangent = normal(2, 3, 3)
    found = jvp(lambda z: z.triu().to_sparse().coalesce() @ z, (x,), (tangent,))[1]
    assert_close(found, tangent.triu() @ x + x.triu() @ tangent)
    with pytest.raises(NotImplementedError, match="sparse"):
        jvp(lambda z: z.to_sparse(), (x,), (tangent,))


ROUTINES = {name: getattr(dg.linalg, name) for name in ("eig", "eigvals", "svd", "qr", "det", "pinv", "matrix_exp")} | {
    "eigh": lambda A: dg.linalg.eigh(A + A.mH),
    "cholesky": lambda A: dg.linalg.cholesky(A @ A.mH + dg.eye(3)),
    "cholesky_ex": lambda A: dg.linalg.cholesky_ex(A @ A.mH + dg.eye(3), upper=True),
    "triangular_solve": lambda A: dg.triangular_solve(A, A + 4 * dg.eye(3)),
}


@pytest.mark.parametrize("name", ROUTINES)
@pytest.mark.parametrize("is_complex", [False, True])
def test_lapack_s_results_have_tangents(name, is_complex):
    x = dg.complex(*normal(2, 3, 3)) if is_complex else normal(3, 3)
    assert gradcheck(ROUTINES[name], x.requires_grad_(), check_forward_ad=True, check_backward_ad=False)


def test_of_values_that_are_unpooled_to_one_place_the_last_gives_its_tangent():
    x, tangent = normal(2, 1, 2)
    found = jvp(lambda z: F.max_unpool1d(z, dg.tensor([[1, 1]]), 2, 1), (x,), (tangent,))[1]
    assert found.tolist() == [[0, tangent[0, 1].item(), 0]]


def test_what_only_changes_a_gradient_leaves_the_tangent_alone():
    table, tangent = normal(2, 4, 3)
    index, hooked = dg.tensor([0, 1, 1]), nn.Identity()
    hooked.register_full_backward_hook(lambda module, inputs, outputs: (2 * inputs[0],))

    def function(x):
        return hooked(F.embedding(index, x, padding_idx=0, scale_grad_by_freq=True, sparse=True))

    assert jvp(function, (table.requires_grad_(),), (tangent,))[1].equal(tangent[index])


def test_the_tangent_of_an_untaken_branch_brings_no_nan():
    x = dg.tensor([-1.0, 0.0, 4.0])
    assert jvp(lambda z: dg.where(z > 0, z.sqrt(), z), (x,), (dg.ones(3),))[1].tolist() == [1, 1, 0.25]


def test_memory_does_not_grow_with_the_number_of_steps():
    weight, used = dg.randn(64, 64) / 8, []

    def function(x):
        state = dg.zeros_like(x)
        for _ in range(30):
            state = (state @ weight + x).softmax(1).exp()
            state[0] = x[1]
            used.append(cpu_memory_stats()["live"])
        return state

    gc.disable()
    try:
        jvp(lambda z: jvp(function, (z,), (weight,))[1], (weight,), (weight,))
    finally:
        gc.enable()
    assert used[-1] == used[5]


def test_a_write_changes_no_tangent_that_something_else_has():
    x, tangent = normal(2, 4)
    given = tangent.clone()
    with dual_level():
        y = make_dual(x.clone(), given)
        copy = y + 0
        y[0] = 1
        earlier = unpack_dual(y).tangent
        y[1] = 1
        unpack_dual(copy).tangent.mul_(2)
        assert unpack_dual(y).tangent.tolist() == [0, 0, *tangent[2:].tolist()]
        assert unpack_dual(copy).tangent.equal(2 * tangent)
    assert earlier[1] == tangent[1]
    assert given.equal(tangent)


def test_a_dual_is_an_ordinary_tensor_once_its_level_has_ended():
    with dual_level():
        y = make_dual(normal(3), normal(3)).exp()
        view = y[1:]
        assert (y.requires_grad, y.grad_fn, y.is_leaf) == (False, None, True)
    view.mul_(2)
    assert not (y * view[0]).requires_grad
    with dual_level():
        assert unpack_dual(y * 2).tangent is None
    y.requires_grad_().sum().backward()
    assert y.grad.tolist() == [1, 1, 1]


def test_backward_in_a_level_gives_gradients_that_have_tangents():
    x, tangent = normal(2, 3)
    with dual_level():
        leaf = make_dual(x, tangent).requires_grad_()
        leaf.exp().sum().backward()
        assert not leaf.grad.requires_grad
        assert_close(unpack_dual(leaf.grad).tangent, x.exp() * tangent)
        with pytest.raises(NotImplementedError, match="tangent"):
            dg.optim.SGD([leaf], lr=1).step()
        with dg.no_grad():
            leaf -= leaf.grad
        assert leaf.is_leaf
        assert leaf.requires_grad
        assert_close(unpack_dual(leaf.requires_grad_(False)).tangent, tangent - normal(2, 3)[0].exp() * tangent)
        assert unpack_dual(leaf.detach_()).tangent is None


def test_a_hessian_product_is_differentiable_by_its_direction():
    x, v = normal(2, 3)
    _, (product, change) = jvp(grad_and_value(lambda z: z.exp().sum()), (x,), (v.requires_grad_(),))
    assert_close(dg.autograd.grad(product.sum() + change, v)[0], 2 * x.exp())


def test_no_grad_lets_tangents_pass_and_inference_mode_stops_them():
    weight = normal(3).requires_grad_()
    with dual_level():
        x = make_dual(normal(3), normal(3, seed=1))
        with dg.no_grad():
            y, plain = x * weight, weight * 2
            out = dg.mul(x, weight, out=dg.empty(0, dtype=dg.float64))
        assert not (y.requires_grad or plain.requires_grad or unpack_dual(y).tangent.requires_grad)
        assert unpack_dual(y).tangent.equal(unpack_dual(out).tangent)
        with dg.inference_mode():
            y = x * weight
        assert unpack_dual(y).tangent is None
        assert unpack_dual(dg.inference_mode()(dg.sin)(x)).tangent is None


def test_nested_levels_keep_their_tangents_apart():
    outer, inner = enter_dual_level(), enter_dual_level()
    x = make_dual(make_dual(dg.tensor(2.0), dg.tensor(1.0), level=outer), dg.tensor(10.0), level=inner)
    primal, tangent = unpack_dual(x**3)
    with pytest.raises(RuntimeError, match="innermost"):
        exit_dual_level(level=outer)
    exit_dual_level()
    assert [each.item() for each in (*unpack_dual(primal), *unpack_dual(tangent))] == [8, 12, 120, 120]
    exit_dual_level()
    with pytest.raises(RuntimeError, match="no dual level"):
        make_dual(x, x)


def test_threads_have_levels_of_their_own():
    x = normal(50)

    def work(scale):
        return [jvp(lambda z: z.sin().cumsum(0), (x,), (scale * x,))[1] for _ in range(20)]

    with ThreadPoolExecutor(3) as pool, dual_level():
        for scale, results in enumerate(pool.map(work, range(6))):
            assert all(dg.allclose(each, (scale * x * x.cos()).cumsum(0)) for each in results)
        with pytest.raises(RuntimeError, match="thread"):
            pool.submit(dg.sin, make_dual(x, x)).result()


def test_a_checkpoint_works_in_a_level_and_after_it():
    x, tangent = normal(2, 3)
    weight = normal(3, seed=1).requires_grad_()
    y, found = jvp(lambda z: checkpoint(lambda a: (a * weight).sin(), z), (x,), (tangent,))
    assert_close(found, (x * weight).cos() * weight * tangent)
    assert_close(dg.autograd.grad(y.sum(), weight)[0], (x * weight).cos() * x)


def test_tangents_have_the_dtype_of_their_results_under_autocast():
    with dg.autocast("cpu"):
        y, tangent = jvp(lambda z: F.linear(z, z).softmax(0), (dg.randn(3, 3),), (normal(3, 3),))
    assert y.dtype == tangent.dtype == dg.bfloat16


class Exp(Function):
    @staticmethod
    def forward(ctx, x, scale):
        y = dg.from_numpy(np.exp(x.detach().numpy() * scale))
        ctx.scale = scale
        ctx.save_for_backward(y)
        ctx.save_for_forward(None, y)
        return y, x.argmax()

    @staticmethod
    def backward(ctx, grad, _):
        return grad * ctx.saved_tensors[0] * ctx.scale, None

    @staticmethod
    def jvp(ctx, tangent, none):
        assert none is None
        return tangent * ctx.saved_tensors[1] * ctx.scale, None


@pytest.mark.parametrize("outer", ["forward", "reverse"])
@pytest.mark.parametrize("inner", ["forward", "reverse", "linearize"])
def test_a_function_s_rules_compose_through_its_saved_result(outer, inner):
    x, u, v = normal(3, 4)
    found = slope(outer, slope(inner, lambda z: Exp.apply(z, 2.0)[0].sum(), u), v)(x)
    assert_close(found, (4 * (2 * x).exp() * u * v).sum())


def test_a_function_may_change_a_view_of_a_dual_in_place():
    class Double(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def jvp(ctx, tangent):
            return 3 * tangent

    def function(x):
        y = x.clone()
        Double.apply(y[1:])
        return y

    assert [each.tolist() for each in jvp(function, (dg.ones(2),), (dg.ones(2),))] == [[1, 2], [1, 3]]


def test_a_function_without_a_fitting_rule_is_refused():
    class Once(Function):
        @staticmethod
        def forward(ctx, x):
            return x * x

        @staticmethod
        @once_differentiable
        def backward(ctx, grad):
            return grad

    x = normal(3)
    with pytest.raises(NotImplementedError, match=r"Once.*jvp"):
        jvp(Once.apply, (x,), (x,))
    with pytest.raises(RuntimeError, match="once_differentiable"):
        jvp(vjp(Once.apply, x)[1], (x,), (x,))
    Once.jvp = staticmethod(lambda ctx, tangent: tangent[:1])
    with pytest.raises(RuntimeError, match=r"Once.jvp.*shape \(1,\)"):
        jvp(Once.apply, (x,), (x,))


def test_gradcheck_finds_a_wrong_jvp():
    class Wrong(Exp):
        jvp = staticmethod(lambda ctx, tangent, _: (tangent, None))

    inputs = normal(3).requires_grad_(), 0.5
    assert gradcheck(Exp.apply, inputs, check_forward_ad=True)
    assert gradgradcheck(Exp.apply, inputs, check_fwd_over_rev=True)
    assert gradcheck(Wrong.apply, inputs)
    assert not gradgradcheck(Wrong.apply, inputs, check_fwd_over_rev=True, raise_exception=False)
    with pytest.raises(GradcheckError, match="forward mode gives"):
        gradcheck(Wrong.apply, inputs, check_forward_ad=True, check_backward_ad=False)


def test_an_argument_may_change_in_place_unless_something_outside_differentiates_it():
    assert jvp(lambda z: z.mul_(z), (dg.tensor(3.0),), (dg.tensor(1.0),))[1].item() == 6
    assert grad(lambda z: z.mul_(z))(dg.tensor(3.0)).item() == 6
    with pytest.raises(RuntimeError, match="clone it first"):
        grad(lambda z: z.mul_(2))(dg.tensor(3.0, requires_grad=True) * 1)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: jvp(dg.sin, x, x), "tuple"),
        (lambda x: jvp(dg.sin, (x,), (x, x)), "structure"),
        (lambda x: jvp(dg.sin, (x.long(),), (x,)), "floating-point"),
        (lambda x: jvp(lambda z: 1.0, (x,), (x,)), "only tensors"),
        (lambda x: jvp(lambda z: x, (x,), (x,), strict=True), "independent"),
        (lambda x: jvp(lambda z: make_dual(z, x), (x,), (x,)), "already"),
        (lambda x: linearize(dg.sin, x)[1](x[0]), "shape"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_level_open(call, reason):
    with pytest.raises(RuntimeError, match=reason):
        call(normal(2))
    with pytest.raises(RuntimeError, match="no dual level"):
        exit_dual_level()

"""`grad`, `grad_and_value`, `vjp`, and modules as their arguments."""

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.func import functional_call, grad, grad_and_value, stack_module_state, vjp


def tensor(values, requires_grad=False):
    return dg.tensor(values, dtype=dg.float64, requires_grad=requires_grad)


def test_grad_nests_to_any_depth_and_leaves_no_history():
    function = dg.sin
    for _ in range(5):
        function = grad(function)
    found = function(tensor(0.3))
    assert found.item() == pytest.approx(np.cos(0.3))
    assert not found.requires_grad


def test_each_result_has_history_only_if_it_depends_on_something_outside():
    weight = tensor(3.0, True)
    gradient, (value, aux) = grad_and_value(lambda x: (x * x, [x * weight, x + 1, "text"]), has_aux=True)(tensor(2.0))
    assert [each.requires_grad for each in (gradient, value, *aux[:2])] == [False, False, True, False]
    assert aux[2] == "text"
    aux[0].backward()
    assert weight.grad.item() == 2


def test_backward_reaches_arguments_and_captured_tensors_unless_the_call_was_under_no_grad():
    x, weight = tensor(2.0, True), tensor(3.0, True)
    slope = grad(lambda z: weight * z**3)
    slope(x).backward()
    assert (x.grad.item(), weight.grad.item()) == (36, 12)
    with dg.no_grad():
        assert not slope(x).requires_grad


def test_the_outer_graph_is_neither_walked_nor_freed():
    x, seen = tensor(2.0, True), []
    y = x.exp()
    y.register_hook(seen.append)
    with dg.no_grad():
        assert grad(lambda z: z * y)(y).item() == y.item()
    assert not seen
    y.backward()
    assert x.grad.item() == y.item()


def test_a_pullback_is_differentiable_by_its_cotangent_and_survives_a_change_of_the_output():
    output, pull = vjp(lambda x: {"y": 3 * x, "n": x.argmax()}, tensor([1.0, 2.0]))
    output["y"].mul_(5)
    cotangent = tensor([1.0, 1.0], True)
    pull({"n": output["n"], "y": cotangent})[0].sum().backward()
    assert cotangent.grad.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: grad(dg.sum, 1)(x), "only 1 positional"),
        (lambda x: grad(dg.dot, (0, -2))(x, x), "unique"),
        (lambda x: grad(dg.sum, [0])(x), "an int or"),
        (lambda x: grad(lambda z: z)(2.0), "only tensors"),
        (lambda x: grad(lambda z: (z.sum(),))(x), "scalar tensor, got tuple"),
        (lambda x: grad(dg.sum, has_aux=True)(x), "has_aux"),
        (lambda x: vjp(lambda z: (z, z), x)[1](x), "structure"),
        (lambda x: vjp(dg.sin, x)[1](x[0]), "of shape"),
    ],
)
def test_bad_arguments_are_named(call, reason):
    with pytest.raises(RuntimeError, match=reason):
        call(tensor([1.0, 2.0]))


def test_the_gradient_of_a_functional_call_is_that_of_the_module():
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)), dg.randn(5, 3)
    found = grad(lambda given: functional_call(model, given, x).sum())(dict(model.named_parameters()))
    model(x).sum().backward()
    assert all(found[name].equal(each.grad) for name, each in model.named_parameters())


def test_stacked_states_are_new_leaves_of_like_models():
    models = [nn.BatchNorm1d(2) for _ in range(3)]
    parameters, buffers = stack_module_state(models)
    assert parameters["weight"].is_leaf
    assert parameters["weight"].requires_grad
    assert buffers["running_var"].tolist() == [[1, 1]] * 3
    for others in [], [models[0], nn.BatchNorm1d(2).eval()], [models[0], nn.BatchNorm1d(2, affine=False)]:
        with pytest.raises(RuntimeError, match="stack_module_state"):
            stack_module_state(others)

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.autograd import functional

X, Y = np.array([[0.5, -1.0], [2.0, 0.25]]), np.array([1.5, -0.5])
FUNCTIONS = {
    "one to one": (lambda x: (x @ x).sin(), X),
    "two to two": (lambda x, y: (x.exp() * y, y.sum() ** 3), (X, Y)),
    "unused and constant": (lambda x, y: (x * x, y.detach()), (X, Y)),
    "a tuple of one": (lambda y: (y.flip(0) * y,), (Y,)),
}
SCALAR_FUNCTIONS = {
    "one input": (lambda x: (x @ x).sin().sum(), X),
    "two inputs": (lambda x, y: (x * y).logsumexp((0, 1)), (X, Y)),
    "linear in one": (lambda x, y: (x**3).sum() + y.sum(), (X, Y)),
}
CASES = [
    pytest.param(name, *case, id=f"{name}-{label}")
    for names, cases in [(["vjp", "jvp", "jacobian"], FUNCTIONS), (["vhp", "hvp", "hessian"], SCALAR_FUNCTIONS)]
    for name in names
    for label, case in cases.items()
]


def mapped(function, nest):
    return tuple(mapped(function, each) for each in nest) if isinstance(nest, tuple) else function(nest)


def leaves(nest):
    return [leaf for each in nest for leaf in leaves(each)] if isinstance(nest, tuple) else [nest]


def derive(engine, name, func, arrays, create_graph):
    inputs = mapped(lambda array: engine.tensor(array, requires_grad=True), arrays)
    partners = func(*leaves(inputs)) if name == "vjp" else inputs
    v = [] if name in ("jacobian", "hessian") else [mapped(lambda each: each.detach().cos(), partners)]
    with engine.no_grad():
        result = getattr(engine.autograd.functional, name)(func, inputs, *v, create_graph=create_graph)
    if not create_graph:
        assert not any(each.requires_grad for each in leaves(result))
        return result
    total = sum((each * each).sum() for each in leaves(result))
    return result, engine.autograd.grad(total, leaves(inputs), materialize_grads=True)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(("name", "func", "arrays"), CASES)
def test_results_their_nesting_and_their_gradients_are_pytorchs(name, func, arrays, create_graph):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    ours, theirs = (derive(engine, name, func, arrays, create_graph) for engine in (dg, torch))
    assert mapped(lambda each: [*each.shape], ours) == mapped(lambda each: [*each.shape], theirs)
    for found, expected in zip(leaves(ours), leaves(theirs), strict=True):
        np.testing.assert_allclose(found.detach().numpy(), expected.detach().numpy(), rtol=1e-10, atol=1e-12)


def test_an_input_stands_apart_from_its_twin_and_from_what_is_captured(device):
    x = dg.tensor(3.0, device=device, requires_grad=True)
    for create_graph in (False, True):
        slopes = functional.jacobian(lambda a, b: a * a * b * x, (x, x), create_graph)
        assert [each.item() for each in slopes] == [54, 27]
        assert functional.jvp(lambda a: a * a * x, x, create_graph=create_graph)[1].item() == 18
    assert x.grad is None


def test_empty_and_integer_outputs_have_derivatives_of_zero():
    x = dg.ones(2)
    empty, count = functional.jacobian(lambda t: (t[:0], t.argmax()), x)
    assert empty.shape == (0, 2) and count.tolist() == [0, 0]
    assert [each.tolist() for each in functional.jvp(lambda t: (t.argmax(), t * 3), x, x)[1]] == [0, [3, 3]]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: functional.vjp(dg.sin, x), RuntimeError, "v can be left out only"),
        (lambda x: functional.jvp(dg.sin, x, x[:1]), RuntimeError, r"shapes \[\(2,\)\], got \[\(1,\)\]"),
        (lambda x: functional.hessian(dg.sin, x), RuntimeError, "one element"),
        (lambda x: functional.jacobian(dg.sin, [x]), TypeError, "inputs must be a tensor"),
        (lambda x: functional.jacobian(lambda t: 1.0, x), TypeError, "result must be a tensor"),
        (lambda x: functional.jacobian(lambda a, b: a * 2, (x, x), strict=True), RuntimeError, "independent"),
        (lambda x: functional.hessian(dg.sum, x, strict=True), RuntimeError, "independent"),
        (lambda x: functional.jacobian(dg.sin, x, strategy="sideways"), ValueError, "sideways"),
    ],
)
def test_misuse_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call(dg.ones(2))

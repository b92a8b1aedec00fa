"""`out=`, and NumPy's names for the arguments of reductions."""

import inspect
import pickle

import pytest
from ops.samples import assert_same
from ops.table import ROWS

import dyngraph as dg


def takes_out(row):
    function = getattr(dg, row.name, None)
    if not inspect.isroutine(function) or row.name.startswith("__") or "as_tuple" in row.kwargs:
        return False
    return "out" in inspect.signature(function, follow_wrapped=False).parameters and (
        row.name != "where" or row.args[1:]
    )


@pytest.mark.parametrize("row", [pytest.param(row, id=row.name) for row in ROWS if takes_out(row)])
def test_out_gets_the_result_and_is_returned(row):
    tensors = [tensor.detach() for tensor in row.tensors(dg, row.arrays(), "cpu")]
    expected = row.call(dg, tensors)
    for make in (dg.zeros_like, lambda result: result.new_empty(0)):
        out = [make(result) for result in expected]
        given = tuple(out) if len(out) > 1 else out[0]
        found = row.call(
            dg, tensors, lambda *args, out=given, **kwargs: getattr(dg, row.name)(*args, **kwargs, out=out)
        )
        assert all(result is target for result, target in zip(found, out, strict=True))
        assert_same(out, expected)


@pytest.mark.parametrize(
    "make", [lambda **options: dg.linspace(0, 0.3, 4, **options), lambda **options: dg.ones(4, **options)]
)
def test_a_factory_computes_in_the_dtype_of_out(make, device):
    out = dg.empty(4, dtype="float64", device=device)
    assert make(out=out) is out and out.tolist() == make(dtype="float64").tolist()


def test_out_may_be_an_operand_and_named_results_keep_their_names():
    x = dg.tensor([3.0, 1, 2])
    assert dg.sort(x, out=(x, dg.empty(3, dtype="int64"))).values is x
    assert dg.add(x, x[::-1], out=x).tolist() == [4, 4, 4]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dg.add(x, 1, out=dg.ones(2)), RuntimeError, "add: a result of shape"),
        (lambda x: dg.cumsum(x, 0, out=x.long()), RuntimeError, "cumsum: a float32 result"),
        (lambda x: dg.clamp(x.requires_grad_(), 0, out=dg.ones(3)), RuntimeError, "clamp: out= cannot"),
        (lambda x: dg.sort(x, out=x), TypeError, "sort: out= must be a tuple of 2"),
        (lambda x: dg.var(x, 0, axis=0), TypeError, "var: give either"),
    ],
)
def test_what_does_not_fit_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(dg.ones(3))


@pytest.mark.parametrize("function", [dg.max, dg.randn, dg.kron, dg.var_mean, dg.arcsin, dg.linalg.solve])
def test_functions_can_be_pickled(function):
    assert pickle.loads(pickle.dumps(function)) is function

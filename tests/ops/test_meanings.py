"""Calls that could be read in two ways mean what they mean in PyTorch."""

import math

import numpy as np
import pytest

import dyngraph as dg

SAME = [
    "cube[[E.tensor([0, 1]), E.tensor([2, 1])]]",
    "cube[[[0, 1], [2, 1]]]",
    "cube[[np.array([0, 1]), np.array([2, 1])]]",
    "cube[[E.tensor(0), E.tensor(1)]]",
    "cube[[E.tensor(0)] * 32]",
    "cube[[slice(1), 0]]",
    "cube[[None, ..., 1]]",
    "cube[[np.int64(0), 2]]",
    "cube[:, [E.tensor([0]), E.tensor([1])]]",
    "E.tensor([E.ones(1, 1), E.ones(1, 1)])",
    "E.tensor([[E.ones(1), 2.0]])",
    "E.tensor([[1.0], E.ones(1)])",
    "E.FloatTensor([E.ones(1), E.ones(1)])",
    "E.tensor([np.ones(1), np.ones(1)])",
    "E.arange(3.5, dtype=E.long)",
    "E.arange(3.5, dtype=E.int32)",
    "E.arange(0.5, 3.7, 1.5, dtype=E.long)",
    "E.arange(-2.5, 3, dtype=E.int16)",
    "E.linspace(-3.5, 4.7, 7, dtype=E.int32)",
    "E.logspace(0.5, 2.7, 3, dtype=E.long)",
    "cube.byte().any(1)",
    "cube.byte().all()",
    "cube.bool().square()",
    "E.nn.functional.hardtanh(cube + 2**40, -1.5, 2**41)",
    "E.nn.functional.relu6(cube)",
    "E.nn.functional.threshold(cube, 3.5, 2.5)",
    "cube.byte().add(cube.byte(), alpha=-2)",
    "E.where(cube > 3, cube.half(), -1e9)",
    "cube.half().masked_fill(cube > 3, -math.inf)",
    "np.exp(cube.double()).floor()",
    "np.argsort(cube)",
]
OVERFLOWS = [
    "cube.half().masked_fill(cube > 3, -1e9)",
    "cube.half().masked_fill_(cube > 3, E.tensor(-1e9))",
    "cube.bfloat16().masked_fill(cube > 3, E.finfo(E.float32).min)",
    "cube.float().fill_(1e300)",
    "E.full((2,), 65520, dtype=E.half)",
    "cube.half().index_fill(0, E.tensor([0]), 1e9)",
    "cube.half().scatter(0, cube % 2, 1e9)",
    "E.nn.functional.pad(cube.half(), (1, 1), value=1e9)",
    "cube.byte() ** 258",
    "cube.char().pow_(200)",
    "cube.byte().add(cube.byte(), alpha=258)",
    "E.addcmul(*[cube.byte()] * 3, value=258)",
]


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def run(engine, source):
    return eval(source, {"E": engine, "np": np, "math": math, "cube": engine.arange(27).view(3, 3, 3)})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("source", SAME)
def test_the_result_is_pytorchs(torch, source):
    np.testing.assert_array_equal(run(dg, source).numpy(), run(torch, source).numpy(), strict=True)


@pytest.mark.parametrize("source", OVERFLOWS)
def test_a_number_that_does_not_fit_is_refused_as_in_pytorch(torch, source):
    for engine in (torch, dg):
        with pytest.raises(RuntimeError, match="without overflow"):
            run(engine, source)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "function, point, incoming, slope",
    [
        (dg.log, 2.0**-140, 2.0**-130, 2.0**10),
        (dg.log2, 2.0**-140, 2.0**-100, 2.0**40 / math.log(2)),
        (dg.log10, 2.0**-140, 2.0**-100, 2.0**40 / math.log(10)),
        (dg.logit, 2.0**-140, 2.0**-130, 2.0**10),
        (lambda x: x / 2.0**-140, 2.0**-140, 2.0**-130, 2.0**10),
        (lambda x: 1 / x, 2.0**-100, 2.0**-100, -(2.0**100)),
        (lambda x: dg.tensor(3.0, device=x.device) / x, 2.0**-100, 2.0**-100, -3 * 2.0**100),
        (dg.reciprocal, 2.0**-100, 2.0**-100, -(2.0**100)),
        (dg.rsqrt, 2.0**-100, 2.0**-100, -(2.0**49)),
    ],
)
def test_a_gradient_is_finite_where_only_the_slope_overflows(function, point, incoming, slope, create_graph, device):
    x = dg.tensor(point, device=device, requires_grad=True)
    (found,) = dg.autograd.grad(function(x), x, dg.tensor(incoming, device=device), create_graph=create_graph)
    assert found.item() == pytest.approx(slope, rel=1e-6)

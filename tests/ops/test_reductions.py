"""Reductions of tensors that are large enough for blocks, chunks and shortcuts."""

import math

import numpy as np
import pytest
import torch

import dyngraph as dg
from dyngraph._core.cpu.memory import restart_cpu_peak

REDUCTIONS = {
    "sum": lambda x, dim: x.sum(dim),
    "var": lambda x, dim: x.var(dim),
    "std": lambda x, dim: x.std(dim),
    "logsumexp": lambda x, dim: x.logsumexp(dim),
    "amax": lambda x, dim: x.round().amax(dim),
    "amin": lambda x, dim: x.amin(dim),
    "nanmean": lambda x, dim: x.nanmean(dim),
    "l1": lambda x, dim: x.norm(1, dim),
    "l2": lambda x, dim: x.norm(2, dim),
    "l3": lambda x, dim: x.norm(3, dim),
    "count_nonzero": lambda x, dim: x.count_nonzero(dim),
    "all": lambda x, dim: x.all(dim),
}
LAYOUTS = [((70, 3, 80), (0, 2)), ((5, 1300), (1,)), ((1300, 5), (1,)), ((9, 1025), (0,)), ((2, 40_000), (1,))]


def agree(function, *arrays, device="cpu"):
    found = []
    for engine in (dg, torch):
        leaves = [engine.tensor(each, device=device if engine is dg else "cpu").requires_grad_() for each in arrays]
        result = function(engine, *leaves)
        found.append([result, *(engine.autograd.grad(result.sin().sum(), leaves) if result.requires_grad else ())])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours.detach().cpu().numpy(), theirs.detach().numpy(), rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_and_its_gradient_in_any_layout(name):
    for shape, dims in LAYOUTS:
        values = np.random.default_rng(0).standard_normal(shape)
        values.flat[::1009] = 0
        agree(lambda _, x, dims=dims: REDUCTIONS[name](x, dims), values)
        agree(lambda _, x, dims=dims: REDUCTIONS[name](x[..., 1:].transpose(0, 1), dims), values)


@pytest.mark.parametrize("name", [name for name in REDUCTIONS if name != "amax"] + ["argmax"])
def test_a_reduction_stores_no_terms(name):
    x = dg.randn(500, 400)
    restart_cpu_peak()
    before = restart_cpu_peak()
    REDUCTIONS.get(name, dg.argmax)(x, 0)
    assert restart_cpu_peak() - before < x.numel()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int32", "uint8", "bfloat16"])
def test_the_first_extreme_is_found_down_the_columns(dtype, device):
    x = dg.randint(9, (40, 3, 20), device=device).to(dtype=dtype)
    if x.is_floating_point():
        x[5:7, 1] = math.nan
    values = x.double().cpu().numpy()
    for dim in (0, 1):
        assert x.argmax(dim).tolist() == values.argmax(dim).tolist()
        assert x.min(dim).indices.tolist() == values.argmin(dim).tolist()


@pytest.mark.parametrize(
    ("values", "gradient"),
    [
        ([2.0, 3.0, 4.0], [12, 8, 6]),
        ([2.0, 0.0, 4.0], [0, 8, 0]),
        ([2.0, math.inf], [math.inf, 2]),
        ([1e-200, 1e-200, 1.0], [1e-200, 1e-200, 0]),
        ([1e-200] * 4, [0] * 4),
        ([1e200, 1e200], [1e200, 1e200]),
    ],
)
def test_the_gradient_of_a_product_divides_only_where_it_may(values, gradient, device):
    x = dg.tensor(values, dtype=dg.float64, device=device, requires_grad=True)
    assert dg.autograd.grad(x.prod(), x)[0].tolist() == gradient


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, math.inf])
def test_distances_and_their_gradients(p, device):
    random = np.random.default_rng(0)
    a, b = random.standard_normal((2, 9, 20)), random.standard_normal((7, 20))
    b[0] = a[0, 0]
    agree(lambda engine, a, b: engine.cdist(a, b, p), a, b, device=device)


def test_equal_looks_at_every_element(device):
    a = dg.arange(6000, device=device).view(60, 100).T
    assert a.equal(a.contiguous())
    for place in [(0, 0), (0, 59), (99, 59)]:
        b = a.clone()
        b[place] = -1
        assert not a.equal(b)


def test_bfloat16_is_summed_exactly_and_rounded_once():
    for shape, dims in LAYOUTS:
        x = dg.randint(-200, 200, shape).bfloat16()
        assert x.sum(dims).equal(x.long().sum(dims).bfloat16())

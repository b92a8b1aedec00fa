"""Work and memory follow what an operation touches. Work is counted in the elements that kernels write."""

import contextlib

import numpy as np
import pytest

import dyngraph as dg
from dyngraph._core.cpu.memory import cpu_memory_stats
from dyngraph._core.interpose.watch import watch_kernels

F = dg.nn.functional


@contextlib.contextmanager
def new_results():
    """The sizes in bytes of what kernels fill. A kernel that updates its result in place is left out."""
    sizes = []

    def count(name, run, result, inputs):
        run()
        if name in ("copy", "add") or not any(each.data_ptr() == result.data_ptr() for each in inputs):
            sizes.append(result.nbytes)

    watch_kernels("cpu", count)
    try:
        yield sizes
    finally:
        watch_kernels("cpu", None)


PAIR = dg.tensor([3, 1])
FEW_PLACES = {
    "rows": lambda x: x[PAIR],
    "cells": lambda x: x[PAIR, PAIR],
    "index_select": lambda x: x.index_select(1, PAIR),
    "gather": lambda x: x.gather(0, PAIR.expand(1, 2)),
    "take": lambda x: x.take(PAIR),
    "embedding": lambda x: F.embedding(PAIR, x),
    "assignment": lambda x: x.__setitem__((slice(None), PAIR), x[:, :2] + 1),
    "mask of rows": lambda x: x.__setitem__(dg.arange(len(x)) == 5, 1),
    "index_copy_": lambda x: x.index_copy_(1, PAIR, x[:, :2]),
    "index_add_": lambda x: x.index_add_(dim=0, index=PAIR.int(), source=x[:2], alpha=2),
    "index_fill_": lambda x: x.index_fill_(0, PAIR, 1),
    "index_reduce_": lambda x: x.index_reduce_(0, PAIR, x[:2], "amax"),
    "index_put_": lambda x: x.index_put_((PAIR, PAIR), x[0, :2], accumulate=True),
    "scatter_": lambda x: x.scatter_(1, PAIR.expand(len(x), 2), 1),
    "put_": lambda x: x.put_(PAIR, x[0, :2]),
    "searchsorted": lambda x: dg.searchsorted(x, x[:, :1]),
}


@pytest.mark.parametrize("dtype", [dg.float32, dg.bfloat16, dg.uint8])
@pytest.mark.parametrize("name", FEW_PLACES)
def test_a_few_places_of_a_strided_tensor_cost_no_copy_of_it(name, dtype):
    table = dg.zeros(1000, 1001, dtype=dtype)[:, :-1]
    with new_results() as sizes:
        FEW_PLACES[name](table)
    assert max(sizes, default=0) < table.nbytes / 20


NARROW = {
    "argmax": (lambda x: x.argmax(), lambda a: a.argmax()),
    "argmin": (lambda x: x.argmin(0), lambda a: a.argmin(0)),
    "topk": (lambda x: x.view(-1).topk(5, largest=False).indices, lambda a: a.argsort(None, stable=True)[:5]),
    "cumsum": (lambda x: x.cumsum(1, dtype=x.dtype), lambda a: a.cumsum(1, dtype=a.dtype)),
    "median": (lambda x: x.median(), lambda a: np.quantile(a, 0.5, method="lower")),
    "medians": (lambda x: x.median(1).values, lambda a: np.quantile(a, 0.5, 1, method="lower")),
    "unique": (lambda x: dg.stack(x.unique(return_counts=True)), lambda a: np.unique(a, return_counts=True)),
    "bincount": (lambda x: (x.view(-1) & 63).bincount(), lambda a: np.bincount(a.ravel() & 63)),
    "isin": (lambda x: dg.isin(x, x[0, :9]), lambda a: np.isin(a, a[0, :9])),
    "tril": (lambda x: x.tril(3), lambda a: np.tril(a, 3)),
}


@pytest.mark.parametrize("name", NARROW)
def test_bytes_are_widened_a_part_at_a_time(name):
    array = np.random.default_rng(0).integers(-128, 128, (1500, 1500), "int8")
    ours, right = NARROW[name]
    with new_results() as sizes:
        found = ours(dg.from_numpy(array))
    np.testing.assert_array_equal(found.numpy(), right(array))
    assert max(sizes) < 2 * array.nbytes


@pytest.mark.parametrize("right", [False, True])
def test_a_search_in_a_large_narrow_table_finds_every_place(right):
    table, values = np.arange(300_001, dtype="int32") // 3, np.array([[-1, 0, 7], [99_999, 100_000, 10**9]])
    found = dg.searchsorted(dg.from_numpy(table), dg.from_numpy(values), right=right)
    assert found.tolist() == table.searchsorted(values, "right" if right else "left").tolist()


@pytest.mark.parametrize("dtype", [dg.uint8, dg.int32, dg.float16])
def test_narrow_random_integers_are_the_wide_ones(dtype, device):
    wide, narrow = (
        dg.randint(200, (1300,), dtype=each, device=device, generator=dg.Generator(device).manual_seed(1))
        for each in (dg.int64, dtype)
    )
    assert narrow.tolist() == wide.tolist()


def write_rows(x):
    result = x * 0
    for step in range(len(x)):
        result[step] = x[step]
    return result


@pytest.mark.parametrize(
    "pieces",
    [
        lambda x: dg.stack(x.unbind(0)),
        lambda x: dg.cat(x.split(1)),
        lambda x: dg.cat([x[dg.tensor([step])] for step in range(len(x))]),
        write_rows,
    ],
    ids=["unbind", "split", "look-ups", "assignments"],
)
def test_three_derivatives_through_many_pieces_are_linear_in_their_number(pieces):
    x = dg.full((200, 50), 0.5, requires_grad=True)
    with new_results() as sizes:
        result = pieces(x) ** 4
        for _ in range(3):
            (result,) = dg.autograd.grad(result.sum(), x, create_graph=True)
    assert (result == 12).all() and sum(sizes) < 100 * x.nbytes


@pytest.mark.parametrize(
    "left, right",
    [((60, 50), (70, 50, 2)), ((70, 2, 50), (1, 50, 60)), ((3, 1, 60, 50), (70, 50, 1)), ((50,), (70, 50, 3))],
)
def test_the_gradient_of_a_shared_factor_builds_no_product_for_each_use(left, right):
    rng = np.random.default_rng(0)
    a, b = (dg.tensor(rng.integers(-3, 3, shape), dtype=dg.float64, requires_grad=True) for shape in (left, right))
    product = a @ b
    with new_results() as sizes:
        found = dg.autograd.grad(product.square().sum(), (a, b))
    assert max(sizes) <= 3 * max(a.nbytes, b.nbytes, product.nbytes)
    spelled_out = (a.unsqueeze(-1) * b.unsqueeze(-3) if a.ndim > 1 else a.unsqueeze(-1) * b).sum(-2)
    assert all(map(dg.equal, found, dg.autograd.grad(spelled_out.square().sum(), (a, b))))


def test_a_second_derivative_through_views_of_views_keeps_no_gradient_for_each():
    x = dg.ones(300, 200, requires_grad=True)
    (slope,) = dg.autograd.grad(sum(x.t()[k].pow(3).sum() for k in range(200)), x, create_graph=True)
    before, most = cpu_memory_stats()["live"], []

    def note(name, run, result, inputs):
        run()
        most.append(cpu_memory_stats()["live"])

    watch_kernels("cpu", note)
    try:
        slope.square().sum().backward()
    finally:
        watch_kernels("cpu", None)
    assert (x.grad == 36).all() and max(most) - before < 20 * x.nbytes

"""Reading and writing by index gives PyTorch's results on any layout, and touches only what the index names."""

import numpy as np
import pytest

import dyngraph as dg

LAYOUTS = {
    "contiguous": lambda x: x,
    "cut": lambda x: x[1:, :, :-1],
    "stepped": lambda x: x[::2, 1:, ::3],
    "permuted": lambda x: x.permute(2, 0, 1),
}


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def operands(engine, layout, dtype, device):
    """A base, a view of it, and a maker of more tensors, all with the same whole numbers in either engine."""
    rng = np.random.default_rng(0)

    def numbers(*shape, low=1, high=4, dtype=dtype):
        return engine.tensor(rng.integers(low, high, shape), device=device).to(getattr(engine, dtype))

    base = numbers(41, 37, 53, high=100)
    return base, LAYOUTS[layout](base), numbers


def rows(numbers, *shape):
    return numbers(*shape, low=0, high=3, dtype="int64")


def like(x, dim, count):
    return (*x.shape[:dim], count, *x.shape[dim + 1 :])


READS = {
    "rows": lambda x, n: x[rows(n, 4)],
    "columns": lambda x, n: x[:, :, rows(n, 2, 2)],
    "neighbours": lambda x, n: x[:, rows(n, 5), rows(n, 5)],
    "apart": lambda x, n: x[rows(n, 5), :, rows(n, 2, 1)],
    "take": lambda x, n: x.take(n(9, high=x.numel(), dtype="int64")),
    "mask": lambda x, n: x[x[..., 0] > 90],
    "gather": lambda x, n: x.gather(1, rows(n, *like(x, 1, 2))),
    "gather by an expansion": lambda x, n: x.gather(1, rows(n, len(x), 2, 1).expand(like(x, 1, 2))),
    "gather by a repeated plane": lambda x, n: x.gather(1, rows(n, 1, 2, x.size(2)).expand(like(x, 1, 2))),
    "gather from an expansion": lambda x, n: x[0].expand(3, -1, -1).gather(1, rows(n, 3, 2, x.size(2))),
}
WRITES = {
    "index_copy_": lambda x, n: x.index_copy_(1, rows(n, 1), n(*like(x, 1, 1))),
    "index_fill_": lambda x, n: x.index_fill_(2, rows(n, 2), 7),
    "index_add_": lambda x, n: x.index_add_(0, rows(n, 2).int(), n(*like(x, 0, 2))),
    "scatter_add_": lambda x, n: x.scatter_add_(1, rows(n, *like(x, 1, 2)), n(*like(x, 1, 2))),
    "scatter_ of a number": lambda x, n: x.scatter_(2, rows(n, 3, 3, 4), 5),
    "scatter_reduce_": lambda x, n: x.scatter_reduce_(1, rows(n, *like(x, 1, 2)), n(*like(x, 1, 2)), "prod"),
    "index_reduce_": lambda x, n: x.index_reduce_(1, rows(n, 3), n(*like(x, 1, 3)), "amin", include_self=False),
    "index_put_": lambda x, n: x.index_put_((rows(n, 9), rows(n, 9)), n(9, x.size(2)), accumulate=True),
    "put_": lambda x, n: x.put_(rows(n, 9) * 1000, n(9), accumulate=True),
    "assignment": lambda x, n: x.__setitem__((slice(None), [2, 0], [1, 1]), n(len(x), 2)),
    "assignment apart": lambda x, n: x.__setitem__(([2, 0], slice(None), [1, 1]), n(x.size(1))),
    "assignment by a mask of rows": lambda x, n: x.__setitem__(x[:, 0, 0] > 80, 0),
}


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", [*READS, *WRITES])
@pytest.mark.filterwarnings("ignore:index_reduce")
def test_values_are_pytorchs(torch, name, layout, dtype, device):
    def run(engine, device):
        base, view, numbers = operands(engine, layout, dtype, device)
        result = (READS | WRITES)[name](view, numbers)
        return (result if name in READS else base).cpu().numpy()

    np.testing.assert_array_equal(run(dg, device), run(torch, "cpu"), strict=True)


@pytest.mark.parametrize("layout", ["contiguous", "permuted"])
@pytest.mark.parametrize("name", [*READS, *(name for name in WRITES if name != "index_reduce_")])
def test_two_orders_of_gradient_are_pytorchs(torch, name, layout, device):
    def run(engine, device):
        start, _, numbers = operands(engine, layout, "float64", device)
        leaves = [start.requires_grad_()]

        def tracked(*shape, **options):
            leaves.extend([] if options else [numbers(*shape).requires_grad_()])
            return numbers(*shape, **options) if options else leaves[-1]

        base = start * 1
        result = (READS | WRITES)[name](LAYOUTS[layout](base), tracked)
        loss = (result if name in READS else base).pow(3).sum()
        first = engine.autograd.grad(loss, leaves, create_graph=True)
        if name == "scatter_reduce_":  # PyTorch has no second derivative of it
            return first
        return *first, *engine.autograd.grad(sum(each.square().sum() for each in first), leaves)

    for ours, theirs in zip(run(dg, device), run(torch, "cpu"), strict=True):
        np.testing.assert_allclose(ours.detach().cpu().numpy(), theirs.detach().numpy(), rtol=1e-12)


def test_the_last_of_several_writes_wins_at_any_thread_count(device):
    index = dg.arange(40_000, device=device).view(4, -1) % 3
    values = dg.arange(40_000.0, device=device).view(4, -1)
    found = dg.zeros(3, 4, device=device).t().scatter_(1, index, values)
    assert found.tolist() == [[max(n for n in range(end - 3, end) if n % 3 == slot) for slot in range(3)]
                              for end in range(10_000, 40_001, 10_000)]  # fmt: skip


def test_a_bad_index_leaves_the_target_as_it_was():
    target = dg.zeros(3, 4).t()
    with pytest.raises(IndexError, match="index 9 is out of range"):
        target.index_copy_(0, dg.tensor([0, 9]), dg.ones(2, 3))
    assert not target.any()


def test_a_source_or_an_index_that_is_part_of_the_target_is_read_first(device):
    x = dg.tensor([2, 0, 1], device=device)
    assert x.scatter_(0, x, x).tolist() == [0, 1, 2]
    x = dg.arange(6.0, device=device).view(3, 2)
    assert x.index_copy_(0, dg.tensor([1, 2], device=device), x[:2]).tolist() == [[0, 1], [0, 1], [2, 3]]

"""Writing by index: repeated indices, views, changed indices and bad arguments."""

import math

import numpy as np
import pytest
from ops.samples import assert_same, gradients, host

import dyngraph as dg


def leaf(values, device="cpu"):
    return dg.tensor(values, dtype="float64", device=device, requires_grad=True)


WRITES = {
    "scatter": lambda x, index, source: x.scatter_(0, index, source),
    "index_copy": lambda x, index, source: x.index_copy_(0, index, source),
    "index_put": lambda x, index, source: x.index_put_((index,), source),
}
USES = WRITES | {
    "scatter_add": lambda x, index, source: x.scatter_add_(0, index, source.detach()),
    "scatter_reduce": lambda x, index, source: x.scatter_reduce_(0, index, source, "prod"),
    "index_add": lambda x, index, source: x.index_add_(0, index, source),
    "index_reduce": lambda x, index, source: x.index_reduce_(0, index, source, "amin"),
    "index_fill": lambda x, index, source: x.index_fill_(0, index, 1),
    "take": lambda x, index, source: x.take(index),
    "take_along_dim": lambda x, index, source: x.take_along_dim(index, 0),
}


@pytest.mark.parametrize("name", WRITES)
def test_the_last_write_wins_and_only_it_gets_a_gradient(name, device):
    x, source = leaf([1, 2, 3], device), leaf([4, 5, 6, -0.0], device)
    result = WRITES[name](x.clone(), dg.tensor([2, 0, 2, 0], device=device), source)
    result.sum().backward()
    assert str(result.tolist()) == "[-0.0, 2.0, 6.0]"
    assert (x.grad.tolist(), source.grad.tolist()) == ([0, 1, 0], [0, 0, 1, 1])


@pytest.mark.parametrize("name", USES)
def test_a_changed_index_is_an_error_in_backward(name):
    index = dg.tensor([2, 0])
    result = USES[name](leaf([1, 2, 3]).clone(), index, leaf([4, 5]))
    index[0] = 1
    with pytest.raises(RuntimeError, match=f"{name} saved .* changed in place"):
        result.sum().backward()


@pytest.mark.parametrize("use", [dg.masked_select, lambda x, mask: x.masked_scatter(mask, x)])
def test_a_changed_mask_is_an_error_in_backward(use):
    mask = dg.tensor([True, False])
    result = use(leaf([1, 2]), mask)
    mask.zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        result.sum().backward()


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("bad", [3, -4])
def test_an_index_out_of_range_is_refused_and_nothing_is_written(name, bad):
    x = dg.zeros(3)
    with pytest.raises(IndexError, match=str(bad)):
        USES[name](x, dg.tensor([0, bad]), dg.ones(2))
    assert x.tolist() == [0, 0, 0]


def test_a_write_through_a_view_reaches_the_base(device):
    source, m = leaf([1, 2, 3], device), dg.zeros(2, 2, dtype="float64", device=device)
    m[1].index_add_(0, dg.tensor([1, 0, 1], device=device), source)
    m.square().sum().backward()
    assert (m.tolist(), source.grad.tolist()) == ([[0, 0], [2, 4]], [8, 4, 8])


def test_operands_that_overlap_the_target_are_read_first():
    x = dg.tensor([1, 2, 0])
    assert x.scatter_(0, x, x).tolist() == [0, 1, 2]
    assert x.index_add_(0, dg.tensor([2, 0, 1]), x).tolist() == [1, 3, 2]


def test_a_long_float32_sum_keeps_its_accuracy():
    terms = dg.full((200_000,), 0.1)
    assert dg.zeros(1).index_add(0, terms.long(), terms).item() == pytest.approx(20_000, rel=1e-7)


def test_a_product_has_exact_gradients_at_zeros():
    source = leaf([0, 3, 0, 0, 5])
    result = source.new_zeros(2).scatter_reduce(0, dg.tensor([0, 0, 1, 1, 1]), source, "prod", include_self=False)
    (slope,) = dg.autograd.grad(result.sum(), source, create_graph=True)
    assert slope.tolist() == [3, 0, 0, 0, 0]
    assert dg.autograd.grad(slope.sum(), source)[0].tolist() == [1, 1, 5, 5, 0]


@pytest.mark.parametrize("reduce", ["amax", "amin"])
def test_ties_share_the_gradient_and_nan_wins(reduce):
    x, source = leaf([2, 7, 9]), leaf([2, 2, math.nan, 1])
    result = x.scatter_reduce(0, dg.tensor([0, 0, 1, 1]), source, reduce, include_self=False)
    result.backward(dg.ones_like(x))
    np.testing.assert_array_equal(host(result), [2, math.nan, 9])
    assert (x.grad.tolist(), source.grad.tolist()) == ([0, 0, 1], [0.5, 0.5, 1, 0])


def test_the_older_spellings_of_scatter():
    x, index = dg.full((2,), 3), dg.tensor([1, 1])
    assert x.scatter(0, index, value=5).tolist() == [3, 5]
    assert x.scatter(0, index, 2, reduce="add").tolist() == [3, 7]
    assert x.scatter(0, index, x, reduce="multiply").tolist() == [3, 27]


ONES, FIRST = dg.ones(2, 2), dg.tensor([0])
REFUSED = {
    "does not fit": lambda: ONES.scatter(0, dg.zeros(1, 3).long(), dg.ones(3, 3)),
    "int64 or int32": lambda: ONES.scatter(0, ONES, ONES),
    "cannot put float64": lambda: ONES.index_add(0, FIRST, dg.ones(1, 2).double()),
    "source of shape": lambda: ONES.index_add(0, FIRST, dg.ones(1, 1)),
    "reduce must be": lambda: ONES.scatter_reduce(0, ONES.long(), ONES, "median"),
    "needs 4 elements, got 3": lambda: ONES.masked_scatter(ONES.bool(), dg.ones(3)),
    "leaf": lambda: leaf([1]).index_fill_(0, FIRST, 0),
    "one_hot: index 2": lambda: dg.nn.functional.one_hot(FIRST + 2, 2),
    "one_hot: index -1": lambda: dg.nn.functional.one_hot(FIRST - 1, 2),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_arguments_are_refused(message):
    with pytest.raises(RuntimeError, match=message):
        REFUSED[message]()


def random_index(random, shape):
    """Any mix of items. Arrays are of one length or broadcast; a mask is the only array."""
    key, use_mask = [], random.rand() < 0.3
    for size in shape:
        choices = [
            int(random.randint(-size, size)),
            slice(random.choice([None, 1, -2]), random.choice([None, 3, -1]), random.choice([None, 2])),
            slice(None),
            random.rand(size) < 0.6 if use_mask else random.randint(-size, size, [(2,), (3, 1)][random.randint(2)]),
        ]
        key.append(choices[random.randint(3 if use_mask and any(map(np.ndim, key)) else 4)])
    start = random.randint(len(key) + 1)
    key[start : start + random.randint(2)] = [...]
    key.insert(random.randint(len(key) + 1), None)
    return tuple(key)


@pytest.mark.slow
def test_random_mixed_indices_read_and_write_as_in_pytorch():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    random, values = np.random.RandomState(0), np.arange(120.0).reshape(2, 3, 4, 5)

    def run(library, key):
        x = library.tensor(values, requires_grad=True)
        written = x.clone()
        written[key] = -x.detach()[key]
        results = [x[key], written]
        return results + gradients(library, results, [x])

    for _ in range(300):
        key = random_index(random, values.shape)
        assert_same(run(dg, key), run(torch, key), str(key))


def test_a_gpu_is_not_waited_for_and_reports_bad_values_at_its_next_wait(cuda):
    x, index = dg.ones(3, device="cuda"), dg.tensor([0, 3, 1], device="cuda")
    for call in (
        lambda: x.scatter(0, index, x),
        lambda: x.scatter_reduce(0, index, x, "amax", include_self=False),
        lambda: x.index_fill(0, index, 0),
        lambda: x.masked_scatter(x > 0, x[:2]),
        lambda: x.quantile(x * 1.1, interpolation="lower"),
        lambda: x.repeat_interleave(index, output_size=3),
        lambda: dg.nn.functional.one_hot(index, 3),
    ):
        call()
        with pytest.raises(IndexError):
            dg.cuda.synchronize()


def test_index_fill_refuses_a_complex_value_for_a_real_tensor():
    with pytest.raises(RuntimeError, match="index_fill: a complex64 value cannot be stored in a float32"):
        dg.zeros(2).index_fill(0, dg.tensor([0]), dg.tensor(1j))

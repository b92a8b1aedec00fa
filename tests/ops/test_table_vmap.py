"""Every row of the operation table under `vmap`, against a loop."""

import numpy as np
import pytest
from ops.samples import REFUSALS, host, weights_for
from ops.test_table import each_row, in_place_forms, is_differentiable

import dyngraph as dg
from dyngraph.func import jacfwd, jacrev, vmap

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIZE = 3


def is_unmappable(row):
    """Whether its result is a Python value, or has a shape that depends on values."""
    dtypes = [each.dtype for each in row.inputs]
    return (
        row.name in ("allclose", "equal", "is_conj", "is_neg", "nonzero", "argwhere", "masked_select", "bincount")
        or row.name.startswith("unique")
        or (row.name in ("__getitem__", "index_put") and "bool" in dtypes)
        or (row.name == "repeat_interleave" and "int64" in dtypes)
        or (row.name == "F.one_hot" and len(row.args) == 1)
    )


def is_mappable(row):
    return row.inputs and not is_unmappable(row)


def batches_of(row, device, dtype=None):
    """For each tensor of the row, a stack of different examples."""
    dtype = dtype or row.dtype
    cases = [[each.values(dtype, 10 * case + seed) for seed, each in enumerate(row.inputs)] for case in range(SIZE)]
    return row.tensors(dg, [np.stack(arrays) for arrays in zip(*cases, strict=True)], device, dtype)


def splits(count):
    """Which tensors to map over: all, and each alone."""
    return [(0,) * count] + [tuple(0 if i == j else None for j in range(count)) for i in range(count) if count > 1]


def looped(function, stacks, dims):
    cases = [
        function(*(x if dim is None else x[case] for x, dim in zip(stacks, dims, strict=True))) for case in range(SIZE)
    ]
    return [dg.stack(parts) for parts in zip(*cases, strict=True)]


def derivatives(results, leaves, orders):
    """The results, and their gradients of so many orders."""
    found = list(results)
    for order in range(orders):
        roots = [y for y in results if y.requires_grad]
        if not roots:
            break
        seeds = [weights_for(dg, y, seed) for seed, y in enumerate(roots)]
        results = dg.autograd.grad(roots, leaves, seeds, True, order < orders - 1, materialize_grads=True)
        found += results
    return found


def assert_close(found, expected, tolerance=1e-9):
    for one, other in zip(found, expected, strict=False):
        assert (one.shape, one.dtype, one.device) == (other.shape, other.dtype, other.device)
        np.testing.assert_allclose(host(one), host(other), rtol=tolerance, atol=tolerance)
    # A derivative that is constant may have no history on one side.
    for extra in found[len(expected) :] + expected[len(found) :]:
        assert not extra.any()


def assert_maps(function, stacks, orders=0, tolerance=1e-9):
    for dims in splits(len(stacks)):
        given = [x if dim == 0 else x[0] for x, dim in zip(stacks, dims, strict=True)]
        given = [x.detach().clone().requires_grad_(x.requires_grad) for x in given]
        leaves = [x for x in given if x.requires_grad]
        found, expected = vmap(function, dims)(*given), looped(function, given, dims)
        assert_close(found, expected, tolerance)
        # The first order without a record takes other paths.
        for order in range(1, orders + 1):
            assert_close(derivatives(found, leaves, order), derivatives(expected, leaves, order), tolerance)


@each_row(is_unmappable)
def test_what_depends_on_one_example_s_values_is_refused(row, device):
    with pytest.raises((RuntimeError, ValueError), match="vmap"):
        vmap(lambda *tensors: row.call(dg, tensors))(*batches_of(row, device))


@each_row(is_mappable)
def test_vmap_equals_a_loop_in_values_and_in_two_orders_of_derivatives(row, device):
    assert_maps(lambda *tensors: row.call(dg, tensors), batches_of(row, device), 2)


@pytest.mark.slow
@each_row(is_mappable)
def test_nested_vmaps_over_strided_batches_equal_a_loop(row, device):
    stacks = [dg.stack([x, x.flip(0)], -1) for x in batches_of(row, device)]
    inner = vmap(lambda *tensors: row.call(dg, tensors), -1)
    loops = [
        looped(lambda *tensors: row.call(dg, tensors), [x[..., at] for x in stacks], [0] * len(stacks)) for at in (0, 1)
    ]
    expected = [dg.stack(parts, 1) for parts in zip(*loops, strict=True)]
    leaves = [x for x in stacks if x.requires_grad]
    assert_close(derivatives(vmap(inner)(*stacks), leaves, 1), derivatives(expected, leaves, 1))


@pytest.mark.slow
@each_row(lambda row: is_mappable(row) and len(row.inputs) > 1)
def test_nested_vmaps_over_different_operands_equal_a_loop(row, device):
    def function(*tensors):
        return row.call(dg, tensors)

    stacks = batches_of(row, device)
    leaves = [x for x in stacks if x.requires_grad]
    for alone in splits(len(stacks))[1:]:
        others = tuple(0 if dim is None else None for dim in alone)
        for outer, inner in dict.fromkeys([(alone, others), (others, alone)]):
            found = vmap(vmap(function, inner), outer)(*stacks)
            expected = looped(lambda *given, inner=inner: looped(function, given, inner), stacks, outer)
            assert_close(derivatives(found, leaves, 1), derivatives(expected, leaves, 1))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "complex128"])
@each_row(lambda row: is_mappable(row) and not row.only)
def test_vmap_equals_a_loop_in_other_dtypes(row, device, dtype):
    stacks = batches_of(row, device, dtype)
    try:
        for case in range(SIZE):
            row.call(dg, [x[case] for x in stacks])
    except REFUSALS:
        pytest.skip("the operation does not take the dtype")
    orders, tolerance = (0, 2e-2) if dtype == "bfloat16" else (1, 1e-9)
    assert_maps(lambda *tensors: row.call(dg, tensors), stacks, orders, tolerance)


@each_row(lambda row: is_mappable(row) and in_place_forms(row))
def test_in_place_forms_equal_a_loop(row, device):
    stacks = batches_of(row, device)
    for form in in_place_forms(row):

        def changing(first, *others, form=form):
            return row.call(dg, [first.clone(), *others], form)

        try:
            changing(*(x[0] for x in stacks))
        except REFUSALS:
            continue  # The result does not fit the first operand.
        assert_maps(changing, stacks, 1)


@pytest.mark.slow
@each_row(is_differentiable)
def test_jacobians_in_both_modes_equal_the_rows_of_a_loop(row, device):
    tensors = row.tensors(dg, row.arrays(), device)
    places = [place for place, tensor in enumerate(tensors) if tensor.requires_grad]

    def summary(*varied):
        given = dict(zip(places, varied, strict=True))
        results = row.call(dg, [given.get(place, tensor) for place, tensor in enumerate(tensors)])
        flat = [dg.view_as_real(y) if y.is_complex() else y for y in results if isinstance(y, dg.Tensor)]
        values = dg.cat([y.reshape(-1).double() for y in flat] + [varied[0].new_zeros(1).double()])
        return dg.stack([(values * weights_for(dg, values, seed)).sum() for seed in range(SIZE)])

    primals, argnums = [tensors[place].detach() for place in places], tuple(range(len(places)))
    expected = list(jacrev(summary, argnums, chunk_size=1)(*primals))
    assert_close(list(jacrev(summary, argnums)(*primals)), expected)
    assert_close(list(jacfwd(summary, argnums)(*primals)), expected, 1e-7)

"""Every row of the operation table in forward mode."""

import numpy as np
import pytest
from ops.samples import REFUSALS, assert_same, gradients, weights_for
from ops.test_table import each_row, in_place_forms, is_differentiable

import dyngraph as dg
from dyngraph.func import jvp, vjp

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STEP = 1e-6


def as_function(row, device, dtype=None, form=None):
    """The row as a function of its differentiable tensors, those tensors, and a direction for each."""
    tensors = row.tensors(dg, row.arrays(dtype), device, dtype)
    places = [place for place, tensor in enumerate(tensors) if tensor.requires_grad]

    def function(*varied):
        given = dict(zip(places, varied, strict=True))
        arguments = [given.get(place, tensor) for place, tensor in enumerate(tensors)]
        if form is not None:
            arguments[0] = arguments[0].clone()
        results = row.call(dg, arguments, form)
        return [y for y in results if isinstance(y, dg.Tensor) and (y.is_floating_point() or y.is_complex())]

    primals = tuple(tensors[place].detach() for place in places)
    return function, primals, tuple(weights_for(dg, x, 7 + seed) - 0.7 for seed, x in enumerate(primals))


def assert_matches_differences(function, primals, directions):
    found = jvp(function, primals, directions)[1]
    above, below = (
        function(*(x + step * v for x, v in zip(primals, directions, strict=True))) for step in (STEP, -STEP)
    )
    for tangent, high, low in zip(found, above, below, strict=True):
        assert (tangent.shape, tangent.dtype, tangent.requires_grad) == (high.shape, high.dtype, False)
        slope = ((high - low) / (2 * STEP)).where(high != low, 0)
        np.testing.assert_allclose(tangent.cpu().numpy(), slope.cpu().numpy(), rtol=1e-5, atol=1e-6)


@each_row(is_differentiable)
def test_tangents_match_finite_differences_alone_and_over_either_mode(row, device):
    function, primals, directions = as_function(row, device)

    def pulled(*varied):
        results, pull = vjp(function, *varied)
        return pull(results)

    assert_matches_differences(function, primals, directions)
    assert_matches_differences(lambda *varied: jvp(function, varied, directions)[1], primals, directions)
    assert_matches_differences(pulled, primals, directions)


@each_row(lambda row: is_differentiable(row) and in_place_forms(row))
def test_in_place_forms_have_the_same_tangents(row, device):
    function, primals, directions = as_function(row, device)
    expected = jvp(function, primals, directions)[1]
    for form in in_place_forms(row):
        changing = as_function(row, device, form=form)[0]
        try:
            changing(*primals)
        except REFUSALS:
            continue  # The result does not fit the first operand.
        with dg.no_grad():
            # A comparison has no tangent, and writes constants.
            assert_same(jvp(changing, primals, directions)[1], expected or [dg.zeros_like(primals[0])])


@each_row(lambda row: is_differentiable(row) and not row.only)
def test_complex_tangents_are_the_adjoints_of_the_gradients(row, device):
    function, primals, directions = as_function(row, device, "complex128")
    leaves = [x.clone().requires_grad_() for x in primals]
    try:
        pulled = gradients(dg, results := [y for y in function(*leaves) if y.requires_grad], leaves)
    except REFUSALS:
        pytest.skip("the operation takes no complex numbers")
    kept = [y.requires_grad for y in function(*leaves)]
    tangents = [each for each, keep in zip(jvp(function, primals, directions)[1], kept, strict=True) if keep]
    seeds = [weights_for(dg, y, seed) for seed, y in enumerate(results)]

    def inner(lefts, rights):
        return sum((a.conj() * b).real.sum().item() for a, b in zip(lefts, rights, strict=True))

    assert inner(seeds, tangents) == pytest.approx(inner(pulled, directions), rel=1e-6, nan_ok=True)

"""A sample or a feature that `where` did not take may hold anything: the gradients are those of a clean one."""

import math

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.autograd import grad

F = dg.nn.functional
SAMPLE, WHOLE = (1,), slice(None)


def twice(x, w):
    """The second product adds to a gradient that is there already."""
    return x @ w + x @ w


# The function, its operands' shapes, which operand is spoilt and where, and the results that this reaches.
CASES = {
    "linear": (F.linear, [(4, 5), (3, 5), (3,)], 0, SAMPLE, SAMPLE),
    "linear_3d": (F.linear, [(4, 2, 5), (30, 5)], 0, SAMPLE, SAMPLE),
    "linear_weight": (F.linear, [(4, 5), (3, 5)], 1, (2, 0), (WHOLE, 2)),
    "shared_weight": (twice, [(3, 5), (5, 6)], 0, SAMPLE, SAMPLE),
    "shared_input": (twice, [(9, 5), (5, 6)], 1, (0, 2), (WHOLE, 2)),
    "bmm": (dg.bmm, [(2, 4, 5), (2, 5, 3)], 1, (1, 0, 2), (1, WHOLE, 2)),
    "mv": (dg.mv, [(4, 5), (5,)], 0, SAMPLE, SAMPLE),
    "einsum": (lambda a, b: dg.einsum("ik,jk->ij", a, b), [(4, 5), (3, 5)], 0, SAMPLE, SAMPLE),
    "conv": (F.conv2d, [(3, 2, 5, 5), (4, 2, 3, 3), (4,)], 0, SAMPLE, SAMPLE),
    "conv_pixel": (F.conv1d, [(1, 2, 9), (4, 2, 3)], 0, (0, 1, 8), (0, WHOLE, 6)),
    "conv_weight": (lambda x, w: F.conv2d(x, w, stride=2), [(3, 2, 5, 5), (4, 2, 3, 3)], 1, (2,), (WHOLE, 2)),
    "conv_one_window": (F.conv2d, [(3, 2, 3, 3), (4, 2, 3, 3)], 1, (2,), (WHOLE, 2)),
    "depthwise": (lambda x, w: F.conv2d(x, w, groups=4), [(3, 4, 5, 5), (4, 1, 3, 3)], 0, SAMPLE, SAMPLE),
    "conv_transposed": (F.conv_transpose2d, [(3, 2, 4, 4), (2, 4, 3, 3)], 0, SAMPLE, SAMPLE),
    "conv_transposed_weight": (F.conv_transpose1d, [(3, 2, 4), (2, 4, 3)], 1, (0, 2), (WHOLE, 2)),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (20,), w, b), [(4, 20), (20,), (20,)], 0, (1, 3), SAMPLE),
    "layer_norm_weight": (lambda x, w: F.layer_norm(x, (5,), w), [(4, 5), (5,)], 1, (3,), (WHOLE, 3)),
    "group_norm": (lambda x, w: F.group_norm(x, 2, w), [(3, 4, 5), (4,)], 0, SAMPLE, SAMPLE),
    "batch_norm": (
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True), [(4, 3, 5), (3,), (3,)], 0, (0, 2), (WHOLE, 2)
    ),
    "attention": (F.scaled_dot_product_attention, [(3, 2, 4, 8)] * 3, 1, SAMPLE, SAMPLE),
}  # fmt: skip


def gradients(name, device, value, create_graph, taken_whole=False):
    function, shapes, spoilt, place, reached = CASES[name]
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape).astype("float32") for shape in shapes]
    if value is not None:
        arrays[spoilt][place] = value
    operands = [dg.tensor(array, device=device, requires_grad=True) for array in arrays]
    result = function(*operands)
    taken = dg.ones_like(result, dtype=dg.bool)
    taken[reached] = taken_whole
    weights = dg.tensor(rng.standard_normal(result.shape).astype("float32"), device=device)
    found = grad((dg.where(taken, result, 0) * weights).sum(), operands, create_graph=create_graph)
    return [each.detach().cpu().numpy() for each in found]


@pytest.mark.parametrize("name", CASES)
def test_an_untaken_result_sends_back_no_nan(name, device):
    for create_graph in (False, True):
        expected = gradients(name, device, None, create_graph)
        for value in (math.nan, math.inf):
            for found, clean in zip(gradients(name, device, value, create_graph), expected, strict=True):
                np.testing.assert_allclose(found, clean, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_a_taken_nan_is_not_hidden(name, device):
    assert any(np.isnan(found).any() for found in gradients(name, device, math.nan, False, taken_whole=True))


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
def test_an_untaken_activation_sends_back_no_nan_in_any_order(name, device):
    x = dg.tensor([-1.0, 0.0, 2.0], device=device, requires_grad=True)
    slope = dg.where(x > 0, getattr(x.sqrt(), name)(), 0)
    for _ in range(3):
        (slope,) = grad(slope.sum(), x, create_graph=True)
        assert slope[:2].tolist() == [0, 0] and slope[2].isfinite()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("place", [0, -1])
def test_a_nan_at_either_end_of_a_large_factor_is_found(place, dtype):
    x, w = dg.ones(301, 299, dtype=dtype), dg.ones(302, 299, dtype=dtype, requires_grad=True)
    x[place, place] = math.nan
    weights = dg.ones(301, 302, dtype=dtype)
    weights[place] = 0
    assert grad(F.linear(x, w), w, weights)[0].eq(300).all()

"""Gradient clipping."""

import math

import pytest

import dyngraph as dg
from dyngraph.nn.utils import clip_grad_norm_, clip_grad_value_


def with_grad(values, **options):
    grad = dg.tensor(values, **options)
    param = dg.zeros_like(grad, requires_grad=True)
    param.grad = grad
    return param


def test_gradients_are_clipped_as_one_vector_and_a_tied_one_counts_once(device):
    a, b = with_grad([3.0], device=device), with_grad([[-4.0]], dtype="float64", device=device)
    others = [a, dg.zeros(2, device=device), with_grad([], device=device)]
    assert clip_grad_norm_([a, b, *others], 1).item() == 5
    assert (a.grad.item(), b.grad.item()) == pytest.approx((0.6, -0.8))


def test_gradients_within_the_limit_keep_their_bits(device):
    param = with_grad([0.1, 0.2], device=device)
    before = param.grad.tolist()
    clip_grad_norm_(param, math.inf)
    clip_grad_norm_(param, 1)
    assert param.grad.tolist() == before


@pytest.mark.parametrize("dtype, size", [("float16", 60000.0), ("float32", 1e30)])
def test_a_norm_survives_squares_beyond_the_dtype(dtype, size, device):
    param = with_grad([size] * 4, dtype=dtype, device=device)
    assert clip_grad_norm_(param, 2).item() == pytest.approx(2 * size)
    assert param.grad.tolist() == pytest.approx([1] * 4, rel=1e-2)


def test_a_non_finite_norm_is_refused_on_request_before_anything_changes(device):
    param = with_grad([math.inf, 1.0], device=device)
    with pytest.raises(RuntimeError, match="non-finite"):
        clip_grad_norm_(param, 1, error_if_nonfinite=True)
    assert param.grad.tolist() == [math.inf, 1]


def test_a_used_generator_gets_a_warning():
    with pytest.warns(UserWarning, match="empty generator"):
        assert clip_grad_norm_(iter([]), 1).item() == 0


def test_values_are_clamped(device):
    param = with_grad([-3.0, 0.25, 2.0], device=device)
    clip_grad_value_([param], 0.5)
    assert param.grad.tolist() == [-0.5, 0.25, 0.5]


@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_grad_value_])
def test_a_negative_limit_or_a_stray_object_is_refused(clip):
    with pytest.raises(ValueError, match="at least 0"):
        clip(with_grad([1.0]), -1)
    with pytest.raises(TypeError, match="expected a tensor"):
        clip([("weight", with_grad([1.0]))], 1)

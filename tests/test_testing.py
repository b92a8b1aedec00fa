"""`assert_close` passes what is close, and says where the rest differs."""

import math

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.testing import assert_close


def test_close_values_pass_in_any_container(device):
    x = dg.ones(2, device=device, requires_grad=True)
    assert_close({"a": [x, 1.0, None], "b": np.ones(2)}, {"a": (x + 1e-6, 1 + 1e-9, None), "b": np.ones(2)})
    assert_close(x * math.nan, x.double() * math.nan, equal_nan=True, check_dtype=False)
    assert_close(x, x + 1, rtol=0.5, atol=0)


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        ([dg.tensor([[1.0, 2, 5]])], [dg.tensor([[1.1, 2, 3]])], r"\[0\] 2 of 3 .* at \(0, 2\), are 5.0 and 3.0"),
        (dg.tensor(2**60), dg.tensor(2**60 + 1), "1 of 1"),
        (math.nan, math.nan, "1 of 1"),
        (dg.ones(2), dg.ones(1), "shapes differ"),
        (dg.ones(2), dg.ones(2).double(), "dtypes differ"),
        ([1], [1, 2], "lengths differ"),
        ({"a": 1}, {"b": 1}, "keys differ"),
    ],
)
def test_a_difference_is_named(actual, expected, message):
    with pytest.raises(AssertionError, match=message):
        assert_close(actual, expected)


def test_a_comparison_that_makes_no_sense_is_refused():
    with pytest.raises(TypeError, match="Tensor with a list"):
        assert_close(dg.ones(1), [1.0])
    with pytest.raises(ValueError, match="both rtol and atol"):
        assert_close(1, 1, rtol=0.1)

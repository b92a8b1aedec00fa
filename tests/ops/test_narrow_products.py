"""Products in the dtypes that compute in a wider one."""

import itertools

import numpy as np
import pytest
from ops.samples import host

import dyngraph as dg

SHAPES = [(1, 1, 1), (1, 2100, 19), (3, 40, 600), (7, 33, 70), (200, 257, 65), (5, 600, 270), (9, 0, 4), (70, 9, 1)]
# A sweep of several blocks either way, and a b that is staged once for several blocks of rows.
SHAPES += [(1, 2100, 70), (4, 9, 1100), (130, 500, 100), (200, 31, 300)]
LAYOUTS = {"rows": lambda x: x, "columns": lambda x: x.mT.contiguous().mT, "gaps": lambda x: x.repeat(1, 2)[:, ::2]}


def normal(*shape):
    return dg.tensor(np.random.RandomState(len(shape) + shape[0]).standard_normal(shape), dtype="float32")


def widened_in_place(x):
    """With the same strides, on which the order of a sum may depend."""
    return dg.empty_strided(x.shape, x.stride(), dtype="float32" if x.is_floating_point() else "int64").copy_(x)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int8", "int32"])
@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
def test_a_product_is_the_wide_one_rounded_once(m, k, n, dtype):
    for first, second in itertools.product(LAYOUTS.values(), repeat=2):
        a, b = first((normal(m, k) * 9).to(dtype)), second((normal(k, n) * 9).to(dtype))
        assert dg.equal(a @ b, (widened_in_place(a) @ widened_in_place(b)).to(dtype))


@pytest.mark.parametrize("scales", [(1e-39, 1e30), (1e-19, 1e-19), (1e-20, 1e-15), (1e19, 1e19)])
def test_bfloat16_keeps_subnormal_terms_and_sums(scales):
    a, b = (normal(40, 50) * scales[0]).bfloat16(), (normal(50, 60) * scales[1]).bfloat16()
    np.testing.assert_array_equal(host((a @ b).float()), host((a.float() @ b.float()).bfloat16().float()))


@pytest.mark.parametrize("rows", [2, 200])
def test_a_bias_and_a_gradient_so_far_enter_before_the_rounding(rows):
    def results(dtype):
        x, w, b = (normal(*shape).bfloat16().to(dtype).requires_grad_() for shape in ((rows, 70), (300, 70), (300,)))
        y = dg.nn.functional.linear(x, w, b)
        return [y, *dg.autograd.grad([y, x.clone()], [x, w], [normal(rows, 300).bfloat16().to(dtype), x * 0])]

    assert all(dg.equal(a, b.bfloat16()) for a, b in zip(results("bfloat16"), results("float32"), strict=True))

"""Scans as compositions: for complex numbers, higher derivatives, and a back end without the kernel."""

import math
from collections.abc import Callable

from ...dtypes import promote_types
from ...tensor import Tensor
from ..define.checks import in_double, is_inexact
from ..pointwise.operation import chain
from ..pointwise.where import where
from ..shape.cat import stack


def scan(combine: Callable[..., tuple[Tensor, ...]], *items: Tensor) -> tuple[Tensor, ...]:
    """Running results, along the first dimension, of an associative `combine(*earlier, *later)`.

    Neighbours are combined and the pairs are scanned: linear work in a logarithmic number of operations, and a graph
    through which gradients of any order flow.
    """
    count = len(items[0])
    if count < 2:
        return tuple(item.clone() for item in items)
    odd = scan(combine, *combine(*(item[:-1:2] for item in items), *(item[1::2] for item in items)))
    even = combine(*(done[: (count - 1) // 2] for done in odd), *(item[2::2] for item in items))
    results = tuple(item.new_empty(item.shape) for item in items)
    for result, item, at_odd, at_even in zip(results, items, odd, even, strict=True):
        result[0], result[1::2], result[2::2] = item[0], at_odd, at_even
    return results


def running_products(input: Tensor, axis: int) -> Tensor:
    x = input.transpose(0, axis)
    if is_inexact(x):
        # After a zero, `chain` keeps a stretch that overflows from making a NaN. Only a factor that is not finite may.
        (products,) = scan(lambda a, b: (chain(a, b),), x.to(promote_types(x.dtype, "float64"), copy=True))
        products = where(products.eq(0) & (x.isfinite().logical_not().cumsum(0) > 0), math.nan, products)
    else:
        (products,) = scan(lambda a, b: (a * b,), x)
    return products.transpose(0, axis).to(x.dtype).contiguous()


def running_log_sums(input: Tensor, axis: int) -> Tensor:
    def add(a: Tensor, b: Tensor) -> tuple[Tensor]:
        return (a.logaddexp(b) if a.is_complex() else stack([a, b]).logsumexp(0),)

    x = input.transpose(0, axis)
    (sums,) = scan(add, where(x.eq(-math.inf), -math.inf, in_double(x)))
    return sums.transpose(0, axis).to(x.dtype).contiguous()

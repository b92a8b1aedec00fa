"""A matrix product whose absent terms add nothing, even where the other factor is NaN or infinite."""

import math

from ..._core import Tensor, all_finite, mend_product, mends_products, where

# The least positive number of each width.
_TINY = {4: 2.0**-149, 8: 2.0**-1074}


def masked_product(a: Tensor, b: Tensor, absent: Tensor | None = None) -> Tensor:
    """a @ b without the terms of the `absent` zeros of `a`, by default all its zeros. With `absent`, none is negative.

    It is differentiated as a plain product, so the gradient of an absent element is the caller's to drop.
    """
    product = a @ b
    if all_finite(product):
        return product
    a, b = a.detach(), b.detach()
    if mends_products(product):
        # The kernel leaves out every zero, but a weight that only underflowed has to show what it weighs.
        mend_product(product, a if absent is None else a + where(absent, a.new_zeros(()), _TINY[a.element_size()]), b)
        return product
    signs, finite = a.sign() if absent is None else (~absent).to(a.dtype).expand_as(a), b.isfinite()
    # The terms that are not finite add up to an infinity if they are all that one, and otherwise to NaN.
    count, balance = signs.abs() @ (~finite).to(a.dtype), signs @ where(b.isinf(), b.sign(), 0)
    excess = where(count > 0, where(balance.abs() == count, balance * math.inf, math.nan), 0)
    product.data.copy_(a @ where(finite, b, 0) + excess)
    return product

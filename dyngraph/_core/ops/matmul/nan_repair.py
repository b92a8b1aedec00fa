"""Keeps an infinite or NaN factor out of a product's gradient wherever the incoming gradient is zero."""

from collections.abc import Callable

from ...tensor import Tensor
from ..pointwise.operation import OPERATIONS

_where = OPERATIONS["where"].run


def mended(product: Callable[[Tensor, Tensor], Tensor], plain: Tensor, grad: Tensor, factor: Tensor) -> Tensor:
    """`plain` is `product(grad, factor)`. Elements that only zeros times bad values have spoilt are computed again."""
    good = factor.isfinite()
    spoilt_anyway = product((grad != 0).to(grad.dtype), (~good).to(grad.dtype)).real > 0.5
    return _where(plain.isfinite() | spoilt_anyway, plain, product(grad, _where(good, factor, 0)))

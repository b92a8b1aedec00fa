"""Whether tensors are equal, or nearly so."""

from ...dtypes import as_dtype
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand, in_double
from ..pointwise.operation import OPERATIONS
from .axes import same_elements

_FLOAT64 = as_dtype("float64")


@op(complex=True)
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether |input - other| <= atol + rtol * |other|."""
    if not (rtol >= 0 and atol >= 0):
        raise RuntimeError(f"isclose: rtol and atol must not be negative, got {rtol} and {atol}")
    if not (as_tensor_operand("isclose", input).is_complex() | as_tensor_operand("isclose", other).is_complex()):
        return OPERATIONS["isclose"].run(input, other, None, (rtol, atol, bool(equal_nan)), False, _FLOAT64)
    a, b = in_double(input.detach()), in_double(other.detach())
    close = input.eq(other) | ((a - b).isfinite() & ((a - b).abs() <= atol + rtol * b.abs()))
    return close | (a.isnan() & b.isnan()) if equal_nan else close


@op(complex=True)
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether all elements are close, as `isclose` defines it."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@op(complex=True)
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two tensors have the same shape and elements."""
    return same_elements(input, other)

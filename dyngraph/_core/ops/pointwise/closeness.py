"""Whether tensors are equal, or nearly so."""

from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand, in_double


@op(complex=True)
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether |input - other| <= atol + rtol * |other|."""
    if not (rtol >= 0 and atol >= 0):
        raise RuntimeError(f"isclose: rtol and atol must not be negative, got {rtol} and {atol}")
    a, b = (in_double(as_tensor_operand("isclose", each).detach()) for each in (input, other))
    close = input.eq(other) | ((a - b).isfinite() & ((a - b).abs() <= atol + rtol * b.abs()))
    return close | (a.isnan() & b.isnan()) if equal_nan else close


@op(complex=True)
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether all elements are close, as `isclose` defines it."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@op(complex=True)
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two tensors have the same shape and elements."""
    same_shape = as_tensor_operand("equal", input).shape == as_tensor_operand("equal", other).shape
    return same_shape and bool(input.eq(other).all())

"""Sums and moments of the elements that a mask of bools picks. The others, even NaNs, have no effect."""

from typing import Any

from ._core import Dims, DTypeLike, Tensor, as_tensor_operand, where
from .autograd import Function

__all__ = ["mean", "std", "sum", "var"]


def _picked(op: str, input: Tensor, mask: Tensor | None) -> Tensor:
    shape = as_tensor_operand(op, input).shape
    return input.new_ones(shape, dtype="bool") if mask is None else as_tensor_operand(op, mask).bool().expand(shape)


def sum(
    input: Tensor,
    dim: Dims | None = None,
    *,
    keepdim: bool = False,
    dtype: DTypeLike = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The sum; 0 of none."""
    return where(_picked("masked.sum", input, mask), input, input.new_zeros(())).sum(dim, keepdim, dtype=dtype)


def mean(
    input: Tensor,
    dim: Dims | None = None,
    *,
    keepdim: bool = False,
    dtype: DTypeLike = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The mean; NaN of none."""
    count, terms = _picked("masked.mean", input, mask).sum(dim, keepdim), input.to(dtype=dtype)
    # A half-precision sum could overflow where its mean does not.
    is_half = terms.is_floating_point() and terms.itemsize == 2
    result: Tensor = _Share.apply(sum(terms.float() if is_half else terms, dim, keepdim=keepdim, mask=mask), count)
    return result.to(dtype=terms.dtype if is_half else dtype)


class _Share(Function):
    """total / count. The tangent of a mean is the mean of the tangents, so of none it is NaN too."""

    @staticmethod
    def forward(ctx: Any, total: Tensor, count: Tensor) -> Tensor:
        ctx.save_for_backward(count)
        return total / count

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad / ctx.saved_tensors[0], None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: Any) -> Any:
        return tangent / ctx.saved_tensors[0]


def var(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The variance, whose divisor is the count less `correction`. That is 1 unless `unbiased` is False."""
    if unbiased is not None and correction is not None:
        raise TypeError("masked.var: give either unbiased or correction")
    picked = _picked("masked.var", input, mask)
    deviations = where(picked, input - mean(input, dim, keepdim=True, dtype=dtype, mask=mask), 0)
    divisor = picked.sum(dim, keepdim).double() - (int(unbiased is not False) if correction is None else correction)
    squares = deviations.abs().double().square()
    return (squares.sum(dim, keepdim) / divisor.clamp_min(0)).to(deviations.dtype)


def std(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The square root of `var`."""
    return var(input, dim, unbiased, correction=correction, keepdim=keepdim, dtype=dtype, mask=mask).sqrt()

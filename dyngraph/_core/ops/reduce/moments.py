"""Means that skip NaN, and means together with their spread."""

from collections.abc import Callable

from ...signatures import Dims, DTypeLike
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_float_operand, as_tensor_operand
from ..pointwise.arithmetic import where
from .statistics import std, var


@op(out=True)
def nansum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """`sum`, in which a NaN counts as zero."""
    numbers = where(as_tensor_operand("nansum", input).isnan(), False, input)
    return numbers.sum(dim, keepdim, dtype=dtype)


@op(out=True)
def nanmean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """The mean of the elements that are not NaN."""
    input = as_float_operand("nanmean", as_tensor_operand("nanmean", input).to(dtype=dtype))
    # In float64, so that a total that only the division brings back into range survives.
    total = nansum(input, dim, keepdim, dtype="float64")
    return (total / input.eq(input).sum(dim, keepdim)).to(input.dtype)


def _with_mean(spread: Callable[..., Tensor]) -> Callable[..., tuple[Tensor, Tensor]]:
    def both(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> tuple[Tensor, Tensor]:
        first = spread(input, dim, unbiased, keepdim, correction=correction)
        return first, input.mean(None if isinstance(dim, bool) else dim, keepdim)

    both.__name__ = both.__qualname__ = f"{spread.__name__}_mean"
    both.__doc__ = f"`{spread.__name__}` and `mean`, over the same dimensions."
    return op(both, at="dyngraph", out=True)


var_mean = _with_mean(var)
std_mean = _with_mean(std)

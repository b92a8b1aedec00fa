"""Variances and covariances, and sums and means that skip NaN."""

import math
from collections.abc import Callable
from typing import Any

from ...dtypes import promote_types
from ...layout import normalize_dims
from ...signatures import Dims, DTypeLike
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_inexact_operand, as_tensor_operand, floated, in_double, require, widened
from ..pointwise.operation import chain
from ..pointwise.where import where
from ..shape.complex_views import view_as_complex, view_as_real
from ..tape.function import with_gradient
from .dims import checked_dims, drop_reduced, over_parts
from .norm import root_of_squares, sum_of_squares


def _centred(op: str, input: Tensor, dim: Dims, unbiased: bool | None, correction: float | None) -> tuple[Any, ...]:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError(f"{op}: give either unbiased={unbiased} or correction={correction}")
    if correction is None:
        correction = 1 if unbiased is None or unbiased else 0
    dims = checked_dims(op, as_inexact_operand(op, input), dim)
    count = math.prod(input.size(axis) for axis in normalize_dims(op, dims, input.ndim))
    wide = widened(input)
    # Halved, since a distance from the mean can be twice the largest float. A quarter of the divisor makes up for it.
    centred = (wide.mean(dims, True) * -0.5).add(wide, alpha=0.5)
    # The mean was rounded, which matters when the spread is of that size: a constant must give exactly zero.
    return centred - centred.detach().mean(dims, True), dims, max(count - correction, 0) / 4


def _mean_square(centred: Tensor, dims: Dims, divisor: float) -> Tensor:
    if centred.is_complex():
        return _mean_square(*over_parts(centred, dims), divisor).squeeze(-1)
    spread = sum_of_squares("var", centred, dims, divisor, False)
    return with_gradient("var", spread, centred, lambda g, x: chain(g * 2 / divisor, x))


@op(out=True, complex=True)
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance over some dimensions, or all. The divisor is their size less `correction`, which is 1 by default."""
    centred, dims, divisor = _centred("var", input, dim, unbiased, correction)
    return drop_reduced("var", _mean_square(centred, dims, divisor), dims, keepdim).to(input.dtype.to_real())


@op(out=True, complex=True)
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`."""
    centred, dims, divisor = _centred("std", input, dim, unbiased, correction)
    return drop_reduced("std", root_of_squares("std", centred, dims, divisor), dims, keepdim).to(input.dtype.to_real())


@op(out=True, complex=True)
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


@op(out=True, complex=True)
def nanmean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """The mean of the elements that are not NaN."""
    input = as_inexact_operand("nanmean", as_tensor_operand("nanmean", input).to(dtype=dtype))
    # In float64, so that a total that only the division brings back into range survives.
    total = nansum(input, dim, keepdim, dtype=promote_types(input.dtype, "float64"))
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
    return op(both, at="dyngraph", out=True, complex=True)


var_mean = _with_mean(var)
std_mean = _with_mean(std)


def _weights(name: str, given: Tensor | None, samples: Tensor) -> Tensor:
    if given is None:
        return samples.new_ones(samples.size(1), dtype="float64")
    if as_tensor_operand("cov", given).numel() != samples.size(1) or given.ndim > 1:
        raise RuntimeError(f"cov: {name} of shape {tuple(given.shape)} do not fit {samples.size(1)} observations")
    if given.is_complex() or given.is_floating_point() != (name == "aweights"):
        raise RuntimeError(f"cov: fweights are integers and aweights are floats, got {name} of {given.dtype.name}")
    require(given >= 0, RuntimeError, f"cov: {name} must not be negative")
    return given.reshape(-1).double()


def _covariances(op: str, input: Tensor, correction: int, fweights: Tensor | None, aweights: Tensor | None) -> Tensor:
    """In float64, where no product of float32 values overflows."""
    if as_tensor_operand(op, input).ndim > 2:
        raise RuntimeError(f"{op}: expected at most two dimensions, got shape {tuple(input.shape)}")
    samples = in_double(input if input.ndim == 2 else input.reshape(1, input.numel()))
    importance = _weights("aweights", aweights, samples)
    weights = _weights("fweights", fweights, samples) * importance
    total = weights.sum()
    centred = samples - (samples * weights).sum(1, True) / total
    return (centred * weights) @ centred.mH / (total - correction * (weights * importance).sum() / total).clamp(0)


@op(complex=True)
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariances of the rows. `fweights` say how often each column occurs, `aweights` how much it matters."""
    result = _covariances("cov", input, correction, fweights, aweights).squeeze()
    return result.to(floated("cov", input).dtype if aweights is None else promote_types(input.dtype, aweights.dtype))


@op(complex=True)
def corrcoef(input: Tensor) -> Tensor:
    """The correlation coefficients of the rows."""
    covariances = _covariances("corrcoef", input, 1, None, None)
    spreads = covariances.diagonal().real.sqrt()
    ratios = covariances / spreads / spreads.unsqueeze(1)
    kept = view_as_complex(view_as_real(ratios).clamp(-1, 1)) if ratios.is_complex() else ratios.clamp(-1, 1)
    return kept.squeeze().to(floated("corrcoef", input).dtype)

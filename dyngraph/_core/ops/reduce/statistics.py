"""Variances and covariances, and sums and means that skip NaN."""

from collections.abc import Callable

from ...dtypes import promote_types
from ...signatures import Dims, DTypeLike
from ...tensor import Tensor, is_recording
from ..define import op
from ..define.checks import as_inexact_operand, as_tensor_operand, floated, in_double, is_inexact, require, widened
from ..pointwise.operation import OPERATIONS
from ..pointwise.where import where
from ..shape.complex_views import view_as_complex, view_as_real
from ..tape.function import with_gradient
from .axes import Axes, all_finite
from .norm import is_sound, rescued

_HALF_DEVIATION, _SCALED_BY, _L2_GRADIENT = (
    OPERATIONS[name].run for name in ("half_deviation", "scaled_by", "l2_gradient")
)
_GRAM_BAND = 48  # rows, which fill the panels of a product on every instruction set


def _real_spread(axes: Axes, input: Tensor, divisor: float, root: bool) -> Tensor:
    """Deviations are halved, which a quarter of the divisor makes up for."""
    mean = axes.fold("sum", input, "float64" if input.element_size() == 8 else "float32", axes.count)
    # The mean was rounded, which matters when the spread is of that size: a constant must give exactly zero.
    rest = axes.fold_row("sum", "half_deviation", (input, mean, 0), None, axes.count)
    spread = axes.fold_row("sum_of_squares", "half_deviation", (input, mean, rest), None, divisor / 4, root)
    if divisor and not is_sound(spread, root):
        spread = rescued(axes, _HALF_DEVIATION(input.detach(), mean, rest), spread, divisor / 4, root)

    def deviations(x: Tensor) -> Tensor:
        return _HALF_DEVIATION(x, widened(x).mean(axes.dims, True) if is_recording() else mean, rest)

    def of_variance(g: Tensor, x: Tensor) -> Tensor:
        return _SCALED_BY(deviations(x), axes.kept(g) / (divisor / 4), None, (), True)

    def of_root(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return _L2_GRADIENT(deviations(x), axes.kept(y), axes.kept(g) / (divisor / 2), (), True)

    return axes.finished(spread, input, of_root if root else of_variance)


def _spread(
    op: str, input: Tensor, dim: Dims, unbiased: bool | None, keepdim: bool, correction: float | None
) -> Tensor:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError(f"{op}: give either unbiased={unbiased} or correction={correction}")
    if correction is None:
        correction = 1 if unbiased is None or unbiased else 0
    axes = Axes(op, input, dim, keepdim)
    divisor = max(axes.count - correction, 0)
    if input.is_floating_point():
        return _real_spread(axes, input, divisor, op == "std").to(input.dtype)
    parts = view_as_real(as_inexact_operand(op, input)).unsqueeze(-2)
    each = Axes(op, parts, (*(axes.dims or range(input.ndim)), -2), True)
    spreads = _real_spread(each, parts, divisor, op == "std").squeeze(-2)
    return axes.finished(spreads.norm(2, -1) if op == "std" else spreads.sum(-1))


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
    return _spread("var", input, dim, unbiased, keepdim, correction)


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
    return _spread("std", input, dim, unbiased, keepdim, correction)


def _sum_of_numbers(axes: Axes, input: Tensor, dtype: DTypeLike) -> Tensor:
    total = axes.fold_row("sum", "zero_for_nan", (input,), dtype)
    return axes.finished(total, input, lambda g, x: where(x.isnan(), 0, axes.kept(g).to(x.dtype)))


@op(out=True, complex=True)
def nansum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """`sum`, in which a NaN counts as zero."""
    if not is_inexact(as_tensor_operand("nansum", input)):
        return input.sum(dim, keepdim, dtype=dtype)
    if input.is_complex() or dtype is not None:
        return where(input.isnan(), False, input).sum(dim, keepdim, dtype=dtype)
    return _sum_of_numbers(Axes("nansum", input, dim, keepdim), input, input.dtype)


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
    if input.is_complex():
        return (nansum(input, dim, keepdim, dtype="complex128") / input.eq(input).sum(dim, keepdim)).to(input.dtype)
    axes = Axes("nanmean", input, dim, keepdim)
    count = axes.finished(axes.fold_row("sum", "is_number", (input,)))
    return (_sum_of_numbers(axes, input, "float64") / count).to(input.dtype)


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


def _gram(rows: Tensor) -> Tensor:
    """rows @ rows.mH. It is symmetric, which saves a part of the product and half of the gradient."""
    # Only a product's own gradient keeps a NaN out of where the incoming one is zero.
    if len(rows) < 2 * _GRAM_BAND or rows.is_complex() or not all_finite(rows):
        return rows @ rows.mH
    x, result = rows.detach(), rows.new_empty(len(rows), len(rows))
    band = max(len(x) // (4 * _GRAM_BAND), 1) * _GRAM_BAND
    for start in range(0, len(x), band):
        part = x[start:] @ x[start : start + band].mT
        result[start : start + band, start:] = part.mT
        result[start:, start : start + band] = part
    return with_gradient("cov", result, rows, lambda g, x: (g + g.mT) @ x)


def _covariances(op: str, input: Tensor, correction: int, fweights: Tensor | None, aweights: Tensor | None) -> Tensor:
    """In float64, where no product of float32 values overflows."""
    if as_tensor_operand(op, input).ndim > 2:
        raise RuntimeError(f"{op}: expected at most two dimensions, got shape {tuple(input.shape)}")
    samples = in_double(input if input.ndim == 2 else input.reshape(1, input.numel()))
    if fweights is None and aweights is None:
        count = samples.size(1)
        samples = samples - samples.sum(1, True) / count
        return _gram(samples) / max(count - correction, 0)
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
    dtype = floated("cov", input.new_empty(0)).dtype
    return result.to(dtype if aweights is None else promote_types(input.dtype, aweights.dtype))


@op(complex=True)
def corrcoef(input: Tensor) -> Tensor:
    """The correlation coefficients of the rows."""
    covariances = _covariances("corrcoef", input, 1, None, None)
    spreads = covariances.diagonal().real.sqrt()
    ratios = (covariances / spreads / spreads.unsqueeze(1)).to(floated("corrcoef", input.new_empty(0)).dtype).squeeze()
    return view_as_complex(view_as_real(ratios).clamp(-1, 1)) if ratios.is_complex() else ratios.clamp(-1, 1)

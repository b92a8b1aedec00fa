"""What samples add up to: covariances, histograms and areas under curves."""

import math
import operator

from ...tensor import Tensor
from ..define import op
from ..define.checks import as_float_operand, as_tensor_operand, floated, require, widened
from ..index.gather import scatter_sum
from ..pointwise.arithmetic import where


def _weights(name: str, given: Tensor | None, samples: Tensor) -> Tensor:
    if given is None:
        return samples.new_ones(samples.size(1))
    if as_tensor_operand("cov", given).numel() != samples.size(1) or given.ndim > 1:
        raise RuntimeError(f"cov: {name} of shape {tuple(given.shape)} do not fit {samples.size(1)} observations")
    if given.is_floating_point() != (name == "aweights"):
        raise RuntimeError(f"cov: fweights are integers and aweights are floats, got {name} of {given.dtype.name}")
    require(given >= 0, RuntimeError, f"cov: {name} must not be negative")
    return given.reshape(-1).double()


def _covariances(op: str, input: Tensor, correction: int, fweights: Tensor | None, aweights: Tensor | None) -> Tensor:
    """In float64, where no product of float32 values overflows."""
    if as_tensor_operand(op, input).ndim > 2:
        raise RuntimeError(f"{op}: expected at most two dimensions, got shape {tuple(input.shape)}")
    samples = (input if input.ndim == 2 else input.reshape(1, input.numel())).double()
    importance = _weights("aweights", aweights, samples)
    weights = _weights("fweights", fweights, samples) * importance
    total = weights.sum()
    centred = samples - (samples * weights).sum(1, True) / total
    return (centred * weights) @ centred.mT / (total - correction * (weights * importance).sum() / total).clamp(0)


@op
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariances of the rows. `fweights` say how often each column occurs, `aweights` how much it matters."""
    return _covariances("cov", input, correction, fweights, aweights).squeeze().to(floated("cov", input).dtype)


@op
def corrcoef(input: Tensor) -> Tensor:
    """The correlation coefficients of the rows."""
    covariances = _covariances("corrcoef", input, 1, None, None)
    spreads = covariances.diagonal().sqrt()
    return (covariances / spreads / spreads.unsqueeze(1)).clamp(-1, 1).squeeze().to(floated("corrcoef", input).dtype)


@op(out=True)
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """How many elements lie in each of `bins` equal parts of [min, max]; if those are equal, of the data's range."""
    values = as_float_operand("histc", input).detach().reshape(-1).double()
    if operator.index(bins) <= 0 or not -math.inf < min <= max < math.inf:
        raise RuntimeError(f"histc: expected bins > 0 and finite min <= max, got {bins}, {min} and {max}")
    low, high = values.new_full((), min), values.new_full((), max)
    if min == max and len(values):
        low, high = values.min(), values.max()
        require((high - low).isfinite(), RuntimeError, "histc: the range of the data is not finite")
    low, high = where(low.eq(high), low - 1, low), where(low.eq(high), high + 1, high)
    inside = (values >= low) & (values <= high)
    slots = where(inside, (values - low) * bins / (high - low), 0).long().clamp_max(bins - 1)
    return scatter_sum("histc", inside.long(), 0, slots, bins).to(input.dtype)


def _trapezoids(op: str, y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> Tensor:
    """The area between each pair of neighbours, along the last dimension."""
    heights = widened(floated(op, y)).movedim(dim, -1)
    if x is not None and dx is not None:
        raise TypeError(f"{op}: give either x or dx={dx}")
    widths: Tensor | float = 1 if dx is None else dx
    if x is not None:
        points = widened(floated(op, x))
        if points.ndim != 1:
            points = points[(None,) * (y.ndim - x.ndim)].movedim(dim, -1)
        if points.shape[-1:] != heights.shape[-1:]:
            raise RuntimeError(f"{op}: x of shape {tuple(x.shape)} does not fit y of {tuple(y.shape)} at dim={dim}")
        widths = points.diff()
    return (heights[..., 1:] / 2 + heights[..., :-1] / 2) * widths


def _like_samples(areas: Tensor, y: Tensor, x: Tensor | None) -> Tensor:
    """Half types come back from float32."""
    halves = y.is_floating_point() and y.element_size() == 2 and (x is None or x.dtype is y.dtype)
    return areas.to(y.dtype) if halves else areas


@op(at="dyngraph", aliases="trapz")
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """The integral along a dimension by the trapezoidal rule, at the points `x` or at points `dx` apart."""
    return _like_samples(_trapezoids("trapezoid", y, x, dx, dim).sum(-1), y, x)


@op(at="dyngraph")
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """`trapezoid` up to each point but the first."""
    areas = _trapezoids("cumulative_trapezoid", y, x, dx, dim).cumsum(-1)
    return _like_samples(areas.movedim(-1, dim).contiguous(), y, x)

"""Statistics that are read off the sorted values: the k-th, medians, modes and quantiles."""

import operator
from collections.abc import Callable
from typing import Any

from ...layout import normalize_dim
from ...signatures import ValuesAndIndices
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_float_operand, as_tensor_operand, require
from ..index.gather import scatter_sum
from ..index.indices import run_starts, with_a_dimension
from ..pointwise.where import where
from ..reduce.slabs import in_slabs
from ..tape.function import with_gradient
from .order import sorted_positions
from .unique import counted, is_worth_counting

ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "round"}
INTERPOLATIONS = ("linear", "midpoint", *ROUNDINGS)


def _ranked(
    op: str, input: Tensor, dim: int, keepdim: bool, rank: Callable[[Tensor, int], Tensor] | int
) -> ValuesAndIndices[Tensor]:
    """The element at `rank`, or at `rank(ordered, axis)`, in each line's stable order."""
    axis = normalize_dim(op, dim, as_tensor_operand(op, input).ndim)
    if not isinstance(keepdim, bool):
        raise TypeError(f"{op}: keepdim must be True or False, got {keepdim!r}")
    lines = with_a_dimension(input)
    if lines.size(axis) == 0:
        raise IndexError(f"{op}: shape {tuple(input.shape)} has no elements along dim={dim} to choose from")
    if callable(rank):

        def position(slab: Tensor) -> Tensor:
            ordered, order = slab.sort(axis)
            return order.gather(axis, rank(ordered, axis))

        indices = in_slabs(position, lines.detach(), axis)
    elif 0 <= rank < lines.size(axis):
        indices = sorted_positions(op, lines, axis, False, rank + 1).narrow(axis, rank, 1).clone()
    else:
        raise RuntimeError(f"{op}: k={rank + 1} is out of range for a dimension of size {lines.size(axis)}")
    values = lines.gather(axis, indices)
    if keepdim and input.ndim:
        return ValuesAndIndices(values, indices)
    return ValuesAndIndices(values.squeeze(axis), indices.squeeze(axis))


@op(out=True)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices[Tensor]:
    """The k-th smallest value along a dimension, counting from 1, and its index."""
    return _ranked("kthvalue", input, dim, keepdim, operator.index(k) - 1)


def _median(op: str, input: Tensor, dim: int | None, keepdim: bool, skip_nan: bool) -> Any:
    def rank(ordered: Tensor, axis: int) -> Tensor:
        numbers = ordered.eq(ordered).sum(axis, True)
        middle = (numbers - 1).clamp_min(0) // 2
        return middle if skip_nan else where(numbers < ordered.size(axis), numbers, middle)

    def gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        ties = x.eq(y) | (x.isnan() & y.isnan())
        return where(ties, g / ties.sum(), 0)

    if dim is not None:
        return _ranked(op, input, dim, keepdim, rank)
    if is_worth_counting(as_tensor_operand(op, input)):
        values, counts = counted(input)
        value = values[(counts.cumsum(0) <= (input.numel() - 1) // 2).sum()]
    elif input.numel():
        value = _ranked(op, input.detach().reshape(-1), 0, False, rank).values
    elif input.is_floating_point():
        # Computed, so that `detect_anomaly` sees where this NaN begins.
        value = input.detach().mean()
    else:
        raise RuntimeError(f"{op}: an empty {input.dtype.name} tensor has no median")
    result = with_gradient(op, value, input, gradient)
    return result.reshape((1,) * input.ndim) if keepdim else result


@op(out=True)
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower median of all elements, whose ties share the gradient; or (values, indices) along a dimension."""
    return _median("median", input, dim, keepdim, False)


@op(out=True)
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """`median` of the elements that are not NaN."""
    return _median("nanmedian", input, dim, keepdim, True)


@op(out=True)
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices[Tensor]:
    """The smallest of the most frequent values along a dimension, and the index of its last occurrence."""

    def rank(ordered: Tensor, axis: int) -> Tensor:
        runs = run_starts(ordered, axis).cumsum(axis) - 1
        lengths = scatter_sum("mode", runs.new_ones(runs.shape), axis, runs, runs.size(axis))
        return lengths.cumsum(axis).gather(axis, lengths.argmax(axis, True)) - 1

    return _ranked("mode", input, dim, keepdim, rank)


def _fractions(op: str, q: Tensor | float, lines: Tensor) -> Tensor:
    """Checked, in a dtype that can count the line."""
    dtype = "float64" if lines.dtype.name == "float64" or lines.size(-1) > 2**24 else "float32"
    if not isinstance(q, Tensor):
        if q is None:
            raise TypeError(f"{op}: q must be a number or a tensor, got None")
        if not 0 <= q <= 1:
            raise RuntimeError(f"{op}: q must be between 0 and 1, got {q}")
        return lines.new_full((), q, dtype=dtype)
    if as_float_operand(op, q).ndim > 1:
        raise RuntimeError(f"{op}: q must be a number or a vector, got shape {tuple(q.shape)}")
    valid = (q >= 0) & (q <= 1)
    require(valid, RuntimeError, f"{op}: q must be between 0 and 1", q.tolist)
    # A GPU goes on until its next wait, so a bad fraction must not become a bad index.
    return where(valid, q, 0).to(lines.device, dtype)


def _quantile(
    op: str, input: Tensor, q: Tensor | float, dim: int | None, keepdim: bool, interpolation: str, skip_nan: bool
) -> Tensor:
    if interpolation not in INTERPOLATIONS:
        raise RuntimeError(f"{op}: interpolation must be one of {INTERPOLATIONS}, got {interpolation!r}")
    if as_float_operand(op, input).numel() == 0:
        raise RuntimeError(f"{op}: a tensor of shape {tuple(input.shape)} has no elements")
    axis = None if dim is None else normalize_dim(op, dim, input.ndim)
    lines = input.reshape(-1) if axis is None else with_a_dimension(input).movedim(axis, -1)
    fractions, ordered, last = _fractions(op, q, lines), lines.sort().values, lines.size(-1) - 1
    nans = ordered.isnan().sum(-1, True)
    ranks = fractions.reshape(-1) * (last - nans).clamp_min(0)
    if not skip_nan:
        ranks = where(nans > 0, last, ranks)

    def at(ranks: Tensor) -> Tensor:
        return ordered.gather(-1, ranks.long())

    if interpolation in ("linear", "midpoint"):
        below, above = at(ranks.floor()), at(ranks.ceil())
        between = below.lerp(above, ranks.frac().to(input.dtype) if interpolation == "linear" else 0.5)
        # Next to an infinity the answer is that infinity, where `lerp` would give NaN.
        result = where(below.isinf() | above.isinf(), (below + above).detach(), between)
    else:
        result = at(getattr(ranks, ROUNDINGS[interpolation])())
    kept = tuple(1 if axis in (None, each) else size for each, size in enumerate(input.shape))
    return result.movedim(-1, 0).contiguous().view(fractions.shape + (kept if keepdim else lines.shape[:-1]))


@op(out=True, autocast="float32 on cpu")
def quantile(
    input: Tensor, q: Tensor | float, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The value a fraction `q` of the way through the sorted elements. A vector `q` adds a first dimension."""
    return _quantile("quantile", input, q, dim, keepdim, interpolation, False)


@op(out=True, autocast="float32 on cpu")
def nanquantile(
    input: Tensor, q: Tensor | float, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _quantile("nanquantile", input, q, dim, keepdim, interpolation, True)

"""Counts of the elements in bins."""

import math
import operator
from collections.abc import Sequence

from ...signatures import Histogram
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_float_operand, check_same_dtype, require
from ..sort.counting import count_bins
from ..sort.order import searchsorted
from .axes import Axes


def _edges(op: str, values: Tensor, bins: Tensor | int, ends: Sequence[float] | None) -> Tensor:
    if isinstance(bins, Tensor):
        check_same_dtype(op, values, bins)
        if bins.ndim != 1 or len(bins) < 2:
            raise RuntimeError(f"{op}: expected a vector of at least two edges, got shape {tuple(bins.shape)}")
        if ends is not None:
            raise TypeError(f"{op}: give either the edges or range={ends}")
        require(bins.diff() >= 0, RuntimeError, f"{op}: the edges must not decrease")
        return bins.detach().clone()
    if operator.index(bins) <= 0:
        raise RuntimeError(f"{op}: the number of bins must be positive, got {bins}")
    if ends is None and len(values):
        axes = Axes(op, values, None, True)
        low, high = axes.fold("minimum", values, "float64"), axes.fold("maximum", values, "float64")
        require(low.isfinite() & high.isfinite(), RuntimeError, f"{op}: the range of the data is not finite")
    elif ends is None or -math.inf < ends[0] <= ends[1] < math.inf:
        low, high = (values.new_full((), end, dtype="float64") for end in ends or (0, 1))
    else:
        raise RuntimeError(f"{op}: expected a finite range from low to high, got {ends}")
    margin = low.eq(high) / 2
    return (low - margin).lerp(high + margin, count_up(op, bins + 1, values.device).double() / bins).to(values.dtype)


def _places(edges: Tensor, values: Tensor) -> Tensor:
    """How many edges each value has passed. One that lies on the last edge has not passed that, and a NaN has."""
    return searchsorted(edges[:-1], values, right=True).add_(~(values <= edges[-1]))


def _histogram(
    op: str,
    input: Tensor,
    bins: Sequence[Tensor | int],
    range: Sequence[float] | None,
    weight: Tensor | None,
    density: bool,
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The last dimension of the input has each point's coordinates."""
    columns = input.detach().reshape(math.prod(input.shape[:-1]), input.size(-1)).unbind(1)
    if not columns or len(bins) != len(columns) or (range is not None and len(range) != 2 * len(columns)):
        raise RuntimeError(f"{op}: {len(bins)} sets of bins and range={range} do not fit {len(columns)} coordinates")
    check_same_dtype(op, input, input if weight is None else weight)
    if weight is not None and weight.shape != input.shape[:-1]:
        raise RuntimeError(f"{op}: weights of shape {tuple(weight.shape)} do not fit {tuple(input.shape[:-1])} points")
    edges = tuple(
        _edges(op, column, bins[axis], None if range is None else range[2 * axis : 2 * axis + 2])
        for axis, column in enumerate(columns)
    )
    shape = [len(each) - 1 for each in edges]
    if math.prod(shape) >= 2**61:
        raise RuntimeError(f"{op}: {shape} bins are too many")
    # The first axis has a spare bin at either end, and what lies outside along another goes to the very first.
    slots = _places(edges[0], columns[0])
    for column, marks, count in zip(columns[1:], edges[1:], shape[1:], strict=True):
        places = _places(marks, column).sub_(1)
        slots.mul_(count).add_(places).mul_((places >= 0) & (places < count))
    weights, padded = None if weight is None else weight.reshape(-1), (shape[0] + 2, *shape[1:])
    counts = count_bins(op, slots, weights, 0, math.prod(padded)).view(padded)[1:-1].double()
    if density:
        counts = counts / counts.sum()
        for axis, marks in enumerate(edges):
            ends = marks.double()
            counts = counts / (ends[1:] - ends[:-1]).view(-1, *[1] * (len(edges) - 1 - axis))
    return counts.to(input.dtype), edges


@op(out=True)
def histogram(
    input: Tensor,
    bins: Tensor | int = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram[Tensor, Tensor]:
    """The count or weight of the elements in each bin, and the edges. Only the last bin includes its upper edge.

    `bins` is the edges, or a number of equal parts of `range`, which defaults to the data's. A `density` has area 1.
    """
    points = as_float_operand("histogram", input).unsqueeze(-1)
    counts, (edges,) = _histogram("histogram", points, [bins], range, weight, density)
    return Histogram(counts, edges)


@op(at="dyngraph")
def histogramdd(
    input: Tensor,
    bins: int | Sequence[Tensor | int],
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram[Tensor, tuple[Tensor, ...]]:
    """`histogram` of points whose coordinates lie along the last dimension. `range` has two numbers for each."""
    if as_float_operand("histogramdd", input).ndim < 2:
        raise RuntimeError(f"histogramdd: expected at least two dimensions, got shape {tuple(input.shape)}")
    each = bins if isinstance(bins, Sequence) else [bins] * input.size(-1)
    return Histogram(*_histogram("histogramdd", input, each, range, weight, density))

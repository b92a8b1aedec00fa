"""Where medians and modes lie, by sorting: for a back end without `find_rank`. The dimension is kept, with size 1."""

from ...tensor import Tensor
from ..index.gather import scatter_sum
from ..index.indices import run_starts
from ..pointwise.where import where


def median_positions(lines: Tensor, axis: int, skip_nan: bool) -> Tensor:
    numbers = lines.eq(lines).sum(axis, True)
    middle = (numbers - 1).clamp_min(0) // 2
    return lines.argsort(axis).gather(axis, middle if skip_nan else where(numbers < lines.size(axis), numbers, middle))


def mode_positions(lines: Tensor, axis: int) -> Tensor:
    ordered, order = lines.sort(axis)
    runs = run_starts(ordered, axis).cumsum(axis) - 1
    lengths = scatter_sum("mode", runs.new_ones(runs.shape), axis, runs, runs.size(axis))
    return order.gather(axis, lengths.cumsum(axis).gather(axis, lengths.argmax(axis, True)) - 1)

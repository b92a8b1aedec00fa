"""Counts of the elements in bins."""

import math
import operator

from ...tensor import Tensor
from ..define import op
from ..define.checks import as_float_operand, require
from ..index.gather import scatter_sum
from ..pointwise.where import where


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

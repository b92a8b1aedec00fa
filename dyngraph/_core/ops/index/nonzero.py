"""Counting the elements that are not zero, and coordinates that need no wait for a device."""

import operator

from ...signatures import Shape
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand, require
from ..pointwise.where import where
from ..sort.order import searchsorted
from .gather import checked_index
from .indices import coordinates


@op(out=True)
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """The first `size` rows of `nonzero`, with rows of `fill_value` for those that it lacks. No GPU is waited for."""
    if size < 0:
        raise RuntimeError(f"nonzero_static: size must not be negative, got {size}")
    seen = as_tensor_operand("nonzero_static", input).detach().bool().reshape(-1).cumsum(0)
    positions = searchsorted(seen, count_up("nonzero_static", size, input.device), right=True)
    return where((positions < len(seen)).unsqueeze(1), coordinates(positions, input.shape), operator.index(fill_value))


@op(at="dyngraph")
def unravel_index(indices: Tensor, shape: Shape) -> tuple[Tensor, ...]:
    """The coordinates of flat positions in a tensor of that shape: one tensor a dimension."""
    rest = checked_index("unravel_index", indices).long()
    found: list[Tensor] = []
    for size in reversed([shape] if isinstance(shape, int) else list(shape)):
        if size <= 0:
            raise ValueError(f"unravel_index: the sizes must be positive, got {shape}")
        found.insert(0, rest % size)
        rest = rest // size
    require(rest.eq(0), IndexError, f"unravel_index: an index is out of range for shape {shape}")
    return tuple(found)

"""Views of sliding windows."""

import operator
from collections.abc import Callable, Sequence

from ...layout import normalize_dim
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..index.gather import scatter_sum
from ..tape.function import with_gradient
from ..tape.history import adopt_layout
from .strided import as_strided


def strided_window(
    op: str, input: Tensor, shape: Sequence[int], strides: Sequence[int], gradient: Callable[[Tensor], Tensor]
) -> Tensor:
    """`as_strided`, but the gradient goes to the input itself, not past it to the memory that it shows."""
    view = input[...]
    adopt_layout(op, view, with_gradient(op, as_strided(input.detach(), shape, strides), input, gradient))
    return view


@op(at="Tensor")
def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of all windows of `size` along a dimension, `step` apart. A new last dimension runs through each."""
    axis = normalize_dim("unfold", dimension, self.ndim)
    length = self.size(axis) if self.ndim else 1
    if not 0 <= operator.index(size) <= length or operator.index(step) <= 0:
        raise RuntimeError(f"unfold: windows of size {size} and step {step} do not fit a dimension of size {length}")
    if self.ndim == 0:
        return self.unsqueeze(0)[:size]
    shape, strides = [*self.shape, size], [*self.stride(), self.stride(axis)]
    hop = min(operator.index(step), length + 1)
    shape[axis], strides[axis] = (length - size) // hop + 1, strides[axis] * hop

    def gradient(g: Tensor) -> Tensor:
        starts, within = (count_up("unfold", count, g.device) for count in (g.size(axis), g.size(-1)))
        positions = (starts.unsqueeze(1) * hop + within).view(-1)
        return scatter_sum("unfold", g.movedim(-1, axis + 1).flatten(axis, axis + 1), axis, positions, length)

    return strided_window("unfold", self, shape, strides, gradient)

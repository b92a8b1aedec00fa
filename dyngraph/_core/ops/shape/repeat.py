"""Copies that repeat elements."""

import operator

from ...layout import normalize_dim, normalize_shape
from ...signatures import Shape
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand, require
from ..index.gather import checked_index, guard_index, take_slices
from ..sort.order import searchsorted
from .cat import stack
from .views import reshaped_copy


@op(at="Tensor")
def repeat(self: Tensor, *sizes: Shape, repeats: Shape | None = None) -> Tensor:
    """A copy, tiled so many times along each dimension. Extra counts add leading dimensions."""
    counts = normalize_shape("repeat", sizes if repeats is None else (*sizes, repeats))
    if len(counts) < self.ndim:
        raise RuntimeError(f"repeat: {counts} has fewer counts than shape {tuple(self.shape)} has dimensions")
    sizes = (1,) * (len(counts) - self.ndim) + self.shape
    # Each count gets a dimension before the one that it repeats. Those of size 1 are left out, to stay within the rank.
    one, many, shape = [], [], []
    for count, size in zip(counts, sizes, strict=True):
        if count != 1:
            one.append(1)
            many.append(count)
        if size != 1:
            one.append(size)
            many.append(size)
        shape.append(count * size)
    return reshaped_copy(self.view(one).expand(many), shape)


@op
def tile(input: Tensor, *repeats: Shape, dims: Shape | None = None) -> Tensor:
    """`repeat`, but missing counts are 1 and belong to the leading dimensions."""
    counts = normalize_shape("tile", repeats if dims is None else (*repeats, dims))
    return as_tensor_operand("tile", input).repeat((1,) * (input.ndim - len(counts)) + counts)


def _owners(op: str, repeats: Tensor, output_size: int | None) -> Tensor:
    """Each index, as often as its count says."""
    ends = repeats.cumsum(0)
    total = ends[-1] if len(ends) else ends.sum()
    size = max(int(total), 0) if output_size is None else output_size
    valid = repeats.ge(0) if output_size is None else repeats.ge(0).all() & total.eq(size)
    rule = f"{op}: the repeats must not be negative, and output_size must be their sum"
    # Without `output_size` a GPU has been waited for anyway, so the error need not come late.
    require(valid.cpu() if output_size is None else valid, RuntimeError, rule, lambda: f"{repeats} to add up to {size}")
    return searchsorted(ends, count_up(op, size, repeats.device), right=True)


@op
def repeat_interleave(
    input: Tensor, repeats: Tensor | int | None = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each element, or slice along `dim`, so many times in a row. A lone vector of counts repeats 0, 1, 2 and so on.

    With a tensor of counts, `output_size`, their sum, saves a wait for the device.
    """
    op = "repeat_interleave"
    if repeats is None:
        if dim is not None:
            raise TypeError(f"{op}: dim={dim} needs repeats, got None")
        indices = count_up(op, checked_index(op, input).numel(), input.device).to(input.dtype)
        return repeat_interleave(indices, input, output_size=output_size)
    items = as_tensor_operand(op, input).reshape(-1) if dim is None else as_tensor_operand(op, input)
    axis = normalize_dim(op, dim or 0, items.ndim)
    size = items.size(axis)
    if isinstance(repeats, Tensor):
        if checked_index(op, repeats).shape not in ((), (1,), (size,)):
            raise RuntimeError(f"{op}: repeats of shape {tuple(repeats.shape)} do not fit a dimension of size {size}")
        owners = _owners(op, repeats.long().expand(size), output_size).to(input.device)
        return guard_index(op, take_slices(op, items, axis, owners), repeats)
    if operator.index(repeats) < 0 or output_size not in (None, size * repeats):
        raise RuntimeError(f"{op}: cannot repeat {size} items {repeats} times with output_size={output_size}")
    if 1 < repeats <= 4 and axis == items.ndim - 1:
        # A broadcast would copy, and sum the gradient, in runs of only `repeats` elements.
        return stack([items] * repeats, -1).flatten(-2)
    shape = (*items.shape[: axis + 1], repeats, *items.shape[axis + 1 :])
    return items.unsqueeze(axis + 1).expand(shape).clone().flatten(axis, axis + 1)
